//! Tracks the requests that the judge is told about, and the rollbacks that follow from them.

use super::listing::Listing;
use super::rolling::Health;
use super::wiring::{Evaluator, Wiring};
use super::{Case, Course, Judge, Ledger, Objects, Reach, Traversal, policy};
use crate::testing::FindingKind::Unconverged;
use crate::testing::design::FINGERPRINT;
use crate::testing::{Cloud, Design, Finding};
use crate::{DeletionPolicy, Operation, Phase, StackId, View};

/// A request that a stack has accepted, to [tell](crate::testing::Cloud::tell) a cloud about. The
/// cloud need not be told about a cancel, a timeout, a drift check or an automatic rollback.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// `create_stack` or `update_stack`, with the [`spec`](Design::spec) of this design.
    Submit(Design),
    /// `roll_back_stack`.
    RollBack,
    /// `retry_stack`.
    Retry,
    /// `repair_stack`.
    Repair,
    /// `delete_stack` or `delete_stack_within`.
    Delete,
}

impl Judge {
    pub(in crate::testing) fn tell(
        &mut self,
        view: &View,
        stack: &StackId,
        request: Request,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let case = self.stacks.entry(*stack).or_default();
        if case.reached.is_empty() {
            case.reached.push(Design::default());
        }
        let design = match request {
            Request::Submit(design) => Some(design),
            Request::Delete => Some(Design::default()),
            Request::Repair => case.target.clone(),
            Request::Retry if case.phase != Some(Phase::ROLLBACK_FAILED) => {
                Some(case.requested.clone())
            }
            Request::Retry | Request::RollBack => None,
        };
        match design {
            Some(design) => case.go_forward(design, view, &mut self.ledger),
            None => case.go_back(view, stack, &mut self.ledger)?,
        }
        self.observe(view, objects)
    }

    /// Whether the removal lists of a design give a stack a reason to refuse it, or to fail on it.
    pub(in crate::testing) fn may_refuse(&self, stack: &StackId, design: &Design) -> bool {
        let Some(case) = self.stacks.get(stack) else {
            return false;
        };
        let (mut rosters, traversal) = (case.rosters.clone(), case.traversal.next_request());
        let evaluator = Evaluator {
            listing: &case.listing,
            trusted: &|_| None,
            rosters: &mut rosters,
            traversal,
            wiring: Wiring::default(),
        };
        evaluator.evaluate(design);
        rosters.may_fail(traversal)
    }
}

impl Case {
    /// Reads the stack's state and listing, and notices an automatic rollback.
    pub(super) fn read(
        &mut self,
        view: &View,
        stack: &StackId,
        ledger: &mut Ledger,
    ) -> Result<(), Finding> {
        let phase = (view.stack(stack)).map_or(Phase::DELETE_COMPLETE, |stack| stack.state());
        if phase.operation != Operation::Check {
            self.phase = Some(phase);
        }
        let is_forward = self.traversal.course == Course::Forward && self.target.is_some();
        let turns_back = is_forward && phase.operation == Operation::Rollback;
        // Begin the rollback before reading the listing, so that its policies also cover the
        // records that the same commit has dropped.
        if turns_back {
            self.go_back(view, stack, ledger)?;
        }
        self.listing = Listing::read(view, stack);
        if turns_back {
            self.health = Health::of(&self.listing);
        }
        Ok(())
    }

    /// Evaluates the target design against the current listing.
    pub(super) fn evaluate(&mut self, ledger: &Ledger, objects: &Objects) {
        let Some(target) = &self.target else {
            return;
        };
        let evaluator = Evaluator {
            listing: &self.listing,
            trusted: &|id| ledger.trusted(id, objects),
            rosters: &mut self.rosters,
            traversal: self.traversal,
            wiring: Wiring::default(),
        };
        self.wiring = evaluator.evaluate(target);
        self.rosters.note_aliases(&self.listing);
    }

    fn go_forward(&mut self, design: Design, view: &View, ledger: &mut Ledger) {
        self.requested = design.clone();
        self.fallbacks = self.reached.clone();
        self.rosters.begin_request();
        self.traversal = self.traversal.next_request();
        self.begin(design, view, ledger);
    }

    fn go_back(
        &mut self,
        view: &View,
        stack: &StackId,
        ledger: &mut Ledger,
    ) -> Result<(), Finding> {
        let shown = view.stack_parameter(stack, FINGERPRINT).ok();
        let is_shown = |design: &&Design| match &shown {
            Some(fingerprint) => *fingerprint == design.fingerprint(),
            None => design.root.elements.is_empty(),
        };
        let Some(design) = self.fallbacks.iter().find(is_shown).cloned() else {
            let detail = format!(
                "a rollback goes to another template: not {:?}",
                self.fallbacks
            );
            return Err(Unconverged.found(detail));
        };
        // The engine may count a template as reached again as soon as it starts to roll back to it.
        if !self.reached.contains(&design) {
            self.reached.push(design.clone());
        }
        self.traversal.number += 1;
        self.traversal.course = match (self.traversal.course, self.reach) {
            (Course::Forward, Reach::NotYet) if self.fallbacks.len() == 1 => Course::Back,
            (Course::Forward, _) => Course::BackFromReached,
            (course, _) => course,
        };
        if self.traversal.course == Course::BackFromReached {
            self.rosters.undo_request();
        }
        self.begin(design, view, ledger);
        Ok(())
    }

    fn begin(&mut self, design: Design, view: &View, ledger: &mut Ledger) {
        // A policy of the last target may read an attribute that has gone since then and will never
        // be stored. The engine may then retain the object.
        if let Some(last) = self.target.as_ref().filter(|_| self.reach < Reach::Surely) {
            for record in &self.listing.records {
                let cover = policy::cover(last, record, view, &self.listing);
                ledger.record(record.id).protection.may_retain |= cover.is_unreadable;
            }
        }
        self.target = Some(design);
        self.reach = Reach::NotYet;
        self.health = Health::of(&self.listing);
        self.impose_policies(view, ledger);
        // An action that is still in flight may change an object with a key after this traversal
        // has completed that object under another name.
        let late = ledger.open_claims().filter(|claim| claim.writes());
        let late = Vec::from_iter(late.filter_map(|claim| claim.object.clone()));
        for id in late.iter().filter(|id| Cloud::is_keyed(id)) {
            ledger.object(id).is_contested = true;
        }
    }

    /// Strengthens the policy of every listed record with the target's policy for that record.
    pub(super) fn impose_policies(&self, view: &View, ledger: &mut Ledger) {
        let Some(design) = &self.target else {
            return;
        };
        for record in &self.listing.records {
            let mut cover = policy::cover(design, record, view, &self.listing);
            // The rules do not say whether a rollback's template protects what its own request has
            // made.
            let is_undone = self.traversal.course != Course::Forward
                && ledger.record(record.id).request == self.traversal.request;
            if is_undone || record.state == Phase::INIT_COMPLETE {
                cover.policy = DeletionPolicy::Delete;
            }
            (ledger.record(record.id).protection).impose(cover, self.traversal.number);
        }
    }
}

impl Traversal {
    fn next_request(self) -> Self {
        Self {
            number: self.number + 1,
            request: self.request + 1,
            course: Course::Forward,
        }
    }
}
