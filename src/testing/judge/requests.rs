//! Tracks the requests that the judge is told about, and the rollbacks that follow from them.

use super::model::{Direction, Evaluation, Evaluator, Health, Ledger, Listed, Listing, Objects};
use super::model::{Reach, is_keyed, requested_policy};
use super::state::{Judge, TrackedStack};
use crate::testing::FindingKind::Unconverged;
use crate::testing::design::FINGERPRINT;
use crate::testing::{Design, Finding};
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
    pub(crate) fn tell(
        &mut self,
        view: &View,
        stack: &StackId,
        request: Request,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let tracked = self.stacks.entry(*stack).or_default();
        if tracked.reached.is_empty() {
            tracked.reached.push(Design::default());
        }
        let design = match request {
            Request::Submit(design) => Some(design),
            Request::Delete => Some(Design::default()),
            Request::Repair => tracked.target.clone(),
            Request::Retry if tracked.phase != Some(Phase::ROLLBACK_FAILED) => {
                Some(tracked.requested.clone())
            }
            Request::Retry | Request::RollBack => None,
        };
        match design {
            Some(design) => tracked.begin_request(design, view, &mut self.ledger),
            None => tracked.begin_rollback(view, stack, &mut self.ledger)?,
        }
        self.observe(view, objects)
    }

    /// Whether the removal lists or the chains of a design give a stack a reason to refuse it, or to fail on it.
    pub(crate) fn may_refuse(&self, view: &View, stack: &StackId, design: &Design) -> bool {
        let Some(tracked) = self.stacks.get(stack) else {
            return false;
        };
        let (mut rosters, traversal) = (tracked.rosters.clone(), tracked.traversal.next_request());
        let evaluator = Evaluator {
            listing: &tracked.listing,
            trusted: &|_| None,
            rosters: &mut rosters,
            traversal,
            evaluation: Evaluation::default(),
        };
        let swapped = evaluator.evaluate(design).swapped_members;
        let is_shifted = |record: &&Listed| {
            let mut inside =
                (swapped.iter()).filter_map(|member| record.path.strip_prefix(&**member));
            inside.any(|rest| rest.starts_with('/'))
        };
        let may_be_kept = |record: &Listed| {
            let facts = self.ledger.records.get(&record.id);
            let mut protection = facts.map(|facts| facts.protection).unwrap_or_default();
            let requested = requested_policy(design, record, view, &tracked.listing);
            protection.strengthen(requested, traversal.number);
            protection.may_retain
                || protection.policy != DeletionPolicy::Delete
                || facts.is_some_and(|facts| facts.is_external)
        };
        let mut shifted = tracked.listing.records.iter().filter(is_shifted);
        shifted.any(may_be_kept) || rosters.may_fail(traversal)
    }
}

impl TrackedStack {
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
        let is_forward = self.traversal.direction == Direction::Forward && self.target.is_some();
        let starts_rollback = is_forward && phase.operation == Operation::Rollback;
        // Begin the rollback before reading the listing, so that its policies also cover the
        // records that the same commit has dropped.
        if starts_rollback {
            self.begin_rollback(view, stack, ledger)?;
        }
        self.listing = Listing::read(view, stack);
        if starts_rollback {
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
            evaluation: Evaluation::default(),
        };
        self.evaluation = evaluator.evaluate(target);
        self.rosters.note_aliases(&self.listing);
    }

    fn begin_request(&mut self, design: Design, view: &View, ledger: &mut Ledger) {
        self.requested = design.clone();
        self.fallbacks = self.reached.clone();
        self.rosters.begin_request();
        self.traversal = self.traversal.next_request();
        self.begin_traversal(design, view, ledger);
    }

    fn begin_rollback(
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
        self.traversal.direction = match (self.traversal.direction, self.reach) {
            (Direction::Forward, Reach::NotYet) if self.fallbacks.len() == 1 => Direction::Back,
            (Direction::Forward, _) => Direction::BackFromReached,
            (direction, _) => direction,
        };
        if self.traversal.direction == Direction::BackFromReached {
            self.rosters.undo_request();
        }
        self.begin_traversal(design, view, ledger);
        Ok(())
    }

    fn begin_traversal(&mut self, design: Design, view: &View, ledger: &mut Ledger) {
        // A policy of the last target may read an attribute that has gone since then and will never
        // be stored. The engine may then retain the object.
        if let Some(last) = self.target.as_ref().filter(|_| self.reach < Reach::Surely) {
            for record in &self.listing.records {
                let requested = requested_policy(last, record, view, &self.listing);
                ledger.record(record.id).protection.may_retain |= requested.is_unreadable;
            }
        }
        self.target = Some(design);
        self.reach = Reach::NotYet;
        self.health = Health::of(&self.listing);
        self.strengthen_policies(view, ledger);
        // An action that is still in flight may change an object with a key after this traversal
        // has completed that object under another name.
        let late = ledger.open_claims().filter(|claim| claim.writes());
        let late = Vec::from_iter(late.filter_map(|claim| claim.object.clone()));
        for id in late.iter().filter(|id| is_keyed(id)) {
            ledger.object(id).is_contested = true;
        }
    }

    /// Strengthens the policy of every listed record with the target's policy for that record.
    pub(super) fn strengthen_policies(&self, view: &View, ledger: &mut Ledger) {
        let Some(design) = &self.target else {
            return;
        };
        for record in &self.listing.records {
            let mut requested = requested_policy(design, record, view, &self.listing);
            // The rules do not say whether a rollback's template protects what its own request has
            // made.
            let is_undone = self.traversal.direction != Direction::Forward
                && ledger.record(record.id).request == self.traversal.request;
            if is_undone || record.state == Phase::INIT_COMPLETE {
                requested.policy = DeletionPolicy::Delete;
            }
            (ledger.record(record.id).protection).strengthen(requested, self.traversal.number);
        }
    }
}
