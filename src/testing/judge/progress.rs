//! Checks a request as it converges on its template, reaches the template, and completes.

use smol_str::SmolStr;

use super::model::{Direction, Evaluation, Evaluator, Ledger, Listing, Object, Objects};
use super::model::{Reach, Role, Rosters, Traversal, is_keyed};
use super::state::TrackedStack;
use crate::stack::ActionStage;
use crate::testing::FindingKind::{Leak, LiveDeleted, Stuck, Unconverged};
use crate::testing::{Design, Finding};
use crate::{ActionKind, DeletionPolicy, Operation, Phase, Progress, StackId, View};

impl TrackedStack {
    pub(super) fn check_progress(
        &mut self,
        view: &View,
        stack: &StackId,
        ledger: &mut Ledger,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let phase = (view.stack(stack)).map_or(Phase::DELETE_COMPLETE, |stack| stack.state());
        let is_idle = self.listing.blockers.is_empty();
        Stuck.unless(!(phase.is_in_progress() && is_idle), || {
            format!("a request waits for nothing: stack {stack} is {phase}")
        })?;
        if self.target.is_none() || phase.operation == Operation::Check {
            return Ok(());
        }
        self.update_served_records(ledger, objects);
        let is_complete = phase.progress == Progress::Complete;
        if let Some(first_unserved) = &self.evaluation.first_unserved {
            return Unconverged.unless(!is_complete || self.reach == Reach::Complete, || {
                format!("a complete stack lacks a resource: nothing serves {first_unserved}")
            });
        }
        if self.reach < Reach::Surely {
            self.mark_possibly_reached(ledger);
            if is_complete || self.is_cleaning_up(ledger) {
                self.mark_reached(view, ledger, objects)?;
            }
        }
        if is_complete && self.reach < Reach::Complete {
            self.reach = Reach::Complete;
            self.check_complete(ledger, objects)?;
        }
        Ok(())
    }

    /// Gives each record that is on the current template that template's policy and uses, even if
    /// the record needed no action.
    fn update_served_records(&self, ledger: &mut Ledger, objects: &Objects) {
        let number = self.traversal.number;
        for (expected, record, id) in self.evaluation.served() {
            ledger.set_object_policy(&self.listing, id, expected.policy, number);
            let is_settled = (self.listing.record(record))
                .is_some_and(|record| record.state.progress == Progress::Complete);
            let holds_values = (ledger.trusted(id, objects))
                .is_some_and(|object| expected.mismatch(object).is_none());
            let reads_from = |path: &SmolStr| {
                let mut sources = expected
                    .reads
                    .iter()
                    .filter_map(|source| ledger.objects.get(source));
                sources.any(|source| source.made_at.as_ref() == Some(path))
            };
            let stale_from = (ledger.objects.get(id)).and_then(|facts| facts.stale_from.clone());
            let stale_from = stale_from.filter(reads_from);
            let facts = ledger.object(id);
            facts.stale_from = stale_from;
            if !expected.waits_for.is_subset(&facts.may_use) {
                facts.may_use.extend(expected.waits_for.iter().cloned());
            }
            if expected.is_ready && is_settled && holds_values {
                facts.uses.clone_from(&expected.uses);
                facts.reads.clone_from(&expected.reads);
            } else {
                // The judge cannot tell whether the engine has completed the record, so it keeps
                // only the uses that hold either way.
                facts.uses.retain(|used| expected.uses.contains(used));
                facts.reads.retain(|read| expected.reads.contains(read));
            }
        }
        for (owner, policy) in &self.evaluation.owners {
            let protection = &mut ledger.record(*owner).protection;
            protection.may_retain |= *policy == DeletionPolicy::Retain;
            if (self.listing.record(owner)).is_some_and(|record| record.is_current) {
                protection.converge_on(*policy, number);
            }
        }
    }

    fn mark_possibly_reached(&mut self, ledger: &mut Ledger) {
        if self.reach == Reach::NotYet {
            self.reached.extend(self.target.clone());
        }
        self.reach = Reach::Possibly;
        self.rosters.mark_possibly_reached(&self.evaluation);
        for record in &self.listing.records {
            ledger.record(record.id).has_gone |= !self.evaluation.owners.contains_key(&record.id);
        }
    }

    /// Whether this traversal has issued a delete that the host did not ask for.
    fn is_cleaning_up(&self, ledger: &Ledger) -> bool {
        self.listing.blockers.iter().any(|blocker| {
            let record = self.listing.record(&blocker.resource);
            let object = record.and_then(|record| ledger.objects.get(record.object.as_ref()?));
            let is_delete_first = object.is_some_and(|facts| self.must_delete_first(facts));
            blocker.kind == ActionKind::Delete
                && blocker.stage == ActionStage::Queued
                && !is_delete_first
        })
    }

    fn mark_reached(
        &mut self,
        view: &View,
        ledger: &mut Ledger,
        objects: &Objects,
    ) -> Result<(), Finding> {
        for group in self
            .evaluation
            .groups
            .iter()
            .filter(|group| group.is_wanted)
        {
            if let Some(entry) = self.rosters.of(group).and_then(|roster| roster.stray()) {
                let path = &group.path;
                let detail = format!("a group shrinks by guess: {entry} is no member of {path}");
                return Err(LiveDeleted.found(detail));
            }
        }
        check_values(&self.evaluation, |id| ledger.trusted(id, objects))?;
        self.check_readers_updated(ledger)?;
        self.reach = Reach::Surely;
        self.reached = Vec::from_iter(self.target.clone());
        self.rosters.mark_reached(&self.evaluation);
        // Every attribute that a policy reads is stored by now.
        self.strengthen_policies(view, ledger);
        let mut policies = self.evaluation.owners.clone();
        for (expected, record, id) in self.evaluation.served() {
            policies.insert(*record, expected.policy);
            if !is_keyed(id) {
                let given_ids = objects.get(id.as_str()).into_iter();
                let given_ids = given_ids.flat_map(|object| object.uses.iter().map(SmolStr::from));
                ledger.object(id).may_use = given_ids.chain(expected.waits_for.clone()).collect();
            }
        }
        for (record, policy) in policies {
            let facts = ledger.record(record);
            facts.protection.may_retain = policy == DeletionPolicy::Retain;
            facts.protection.converge_on(policy, self.traversal.number);
        }
        Ok(())
    }

    /// Checks that the readers of an object that was deleted first got an update, because that
    /// delete may have broken them.
    fn check_readers_updated(&self, ledger: &mut Ledger) -> Result<(), Finding> {
        for (expected, _, id) in self.evaluation.served() {
            let Some(path) = ledger.object(id).stale_from.take() else {
                continue;
            };
            let is_made_again = |source: &SmolStr| {
                let last = (ledger.claims.values().rev()).find(|claim| {
                    claim.path == path
                        && (claim.is_delete_first || claim.kind == ActionKind::Create)
                });
                last.is_some_and(|claim| {
                    !claim.is_delete_first && claim.object.as_ref() == Some(source)
                })
            };
            Unconverged.unless(!expected.reads.iter().any(is_made_again), || {
                format!("a reader gets no update after a delete-first: {id} read from {path}")
            })?;
        }
        Ok(())
    }

    fn check_complete(&self, ledger: &Ledger, objects: &Objects) -> Result<(), Finding> {
        let facts = |id: &str| ledger.objects.get(id);
        for (_, _, id) in self.evaluation.served() {
            let is_lost = facts(id).is_some_and(|facts| facts.is_lost);
            LiveDeleted.unless(is_lost || objects.contains_key(id.as_str()), || {
                format!("a complete stack lacks an object: {id} is gone")
            })?;
        }
        // A rollback may leave objects to a later request.
        if self.traversal.direction != Direction::Forward {
            return Ok(());
        }
        // An object may stay if another stack has adopted it, or if a late create was answered with
        // its id.
        let stays = |id: &&str| {
            facts(id).is_some_and(|facts| facts.was_adopted || (facts.is_contested && is_keyed(id)))
        };
        let listed = (self.listing.records.iter()).filter_map(|record| record.object.as_deref());
        let mut held = ledger.may_be_used_by(listed.clone().filter(stays));
        held.extend(listed.filter(stays));
        for record in (self.listing.records.iter()).filter(|record| record.role == Role::Object) {
            let serves = self
                .evaluation
                .served()
                .any(|(_, own, _)| *own == record.id);
            let is_held = (record.object.as_deref()).is_some_and(|id| held.contains(id));
            let (path, id) = (&record.path, record.id);
            Leak.unless(serves || is_held, || {
                format!("a complete stack keeps a leftover: {path} (record {id})")
            })?;
        }
        Ok(())
    }
}

fn check_values<'a>(
    evaluation: &Evaluation,
    trusted: impl Fn(&str) -> Option<&'a Object>,
) -> Result<(), Finding> {
    for (expected, _, id) in evaluation.served() {
        if let Some(mismatch) = trusted(id).and_then(|object| expected.mismatch(object)) {
            let detail = format!("an object has the wrong values: in {id}, {mismatch}");
            return Err(Unconverged.found(detail));
        }
    }
    Ok(())
}

/// Checks a complete stack against a design that has no removal lists. This needs no knowledge of
/// earlier requests.
pub(crate) fn check_converged(
    design: &Design,
    view: &View,
    stack: &StackId,
    objects: &Objects,
) -> Result<(), Finding> {
    let phase = view.stack(stack).map(|stack| stack.state());
    let phase = phase.map_err(|error| Unconverged.found(error.to_string()))?;
    let listing = Listing::read(view, stack);
    let evaluator = Evaluator {
        listing: &listing,
        trusted: &|id| objects.get(id),
        rosters: &mut Rosters::default(),
        traversal: Traversal::default(),
        evaluation: Evaluation::default(),
    };
    let evaluation = evaluator.evaluate(design);
    let listed = (listing.records.iter()).filter(|record| {
        record.role == Role::Object && (record.is_current || phase != Phase::ROLLBACK_COMPLETE)
    });
    let existing = (evaluation.served()).filter(|(_, _, id)| objects.contains_key(id.as_str()));
    let is_whole = evaluation.first_unserved.is_none()
        && existing.count() == evaluation.expected_objects.len();
    Unconverged.unless(
        is_whole && listed.clone().count() == evaluation.expected_objects.len(),
        || {
            let paths = Vec::from_iter(listed.map(|record| &record.path));
            format!("a complete stack has other resources: {design:?} is listed as {paths:?}")
        },
    )?;
    check_values(&evaluation, |id| objects.get(id))
}
