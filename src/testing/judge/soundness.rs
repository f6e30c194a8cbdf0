//! Checks what must always hold of a stack: each record's object exists, and each object has a
//! record.

use super::model::is_keyed;
use super::model::{Answer, Ledger, Listed, Listing, ObjectFacts, Objects, Role};
use super::state::{Judge, TrackedStack};
use crate::testing::Finding;
use crate::testing::FindingKind::{Leak, LiveDeleted, Unconverged};
use crate::{Operation, Phase, ResourceId, StackId, View};

impl Ledger {
    pub(super) fn apply_listing(
        &mut self,
        stack: &StackId,
        tracked: &TrackedStack,
        objects: &Objects,
    ) -> Result<(), Finding> {
        self.close_claims(stack, &tracked.listing);
        for record in &tracked.listing.records {
            let is_new = !self.records.contains_key(&record.id);
            let facts = self.record(record.id);
            if is_new || record.state == Phase::INIT_COMPLETE {
                facts.request = tracked.traversal.request;
            }
            facts.owner = record.owner.or(facts.owner);
            facts.was_created |= record.state == Phase::CREATE_COMPLETE;
            facts.is_given_up |= record.is_given_up;
            facts.is_external |= !facts.has_create && record.state == Phase::CHECK_COMPLETE;
            let is_adopting = !facts.has_create && record.state.operation != Operation::Create;
            match (&record.object, facts.is_external) {
                (Some(id), true) => {
                    self.object(id).was_adopted = true;
                    self.adopted.insert((id.clone(), *stack));
                }
                (Some(id), false) if !is_adopting => self.check_object(record, id, objects)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn check_object(
        &mut self,
        record: &Listed,
        id: &str,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let path = &record.path;
        let is_made = self.was_made(id);
        let facts = self.object(id);
        Unconverged.unless(is_made && facts.records.contains(&record.id), || {
            format!("{id} was not made for {path}")
        })?;
        facts.is_released = false;
        // A delete under one name and a create under another may race for an object with a key.
        let may_be_gone =
            record.state.operation == Operation::Delete || is_keyed(id) || facts.is_lost;
        LiveDeleted.unless(may_be_gone || objects.contains_key(id), || {
            format!("a record has lost its object: {path} had {id}")
        })
    }

    /// Ends the claims that a stack no longer waits for.
    fn close_claims(&mut self, stack: &StackId, listing: &Listing) {
        let claims = self.claims.iter_mut();
        for (id, claim) in claims.filter(|(_, claim)| claim.is_open && claim.stack == *stack) {
            claim.is_open = listing.actions().any(|blocker| blocker.action == *id);
            let is_heard = !claim.is_open && listing.record(&claim.record).is_none();
            let is_done = is_heard && claim.answer == Some(Answer::Done);
            let Some(deleted) = claim.object.as_ref().filter(|_| is_done) else {
                continue;
            };
            for user in self.objects.values_mut().filter(|_| !claim.writes()) {
                user.uses.remove(deleted);
                if user.reads.remove(deleted) && claim.is_delete_first {
                    user.stale_from = Some(claim.path.clone());
                }
            }
        }
    }
}

impl Judge {
    pub(super) fn check_leaks(&mut self, view: &View, objects: &Objects) -> Result<(), Finding> {
        for (id, object) in objects {
            let (Some(maker), Some(facts)) = (object.record, self.ledger.objects.get(id.as_str()))
            else {
                continue;
            };
            let records = self
                .stacks
                .values()
                .flat_map(|tracked| &tracked.listing.records);
            let mut records = records.filter(|record| record.role == Role::Object);
            let has_it = |record: &Listed| {
                let has_id = || record.object.as_deref() == Some(id);
                record.id == maker || (has_id() && facts.records.contains(&record.id))
            };
            if facts.is_released || records.any(has_it) {
                continue;
            }
            Leak.unless(self.may_release(view, &maker, facts), || {
                format!("no stack lists the object {id}")
            })?;
            self.ledger.object(id).is_released = true;
        }
        Ok(())
    }

    fn may_release(&self, view: &View, maker: &ResourceId, object: &ObjectFacts) -> bool {
        let ledger = &self.ledger;
        let claim = ledger.claims.values().find(|claim| claim.record == *maker);
        let Some((stack, tracked)) =
            claim.and_then(|claim| self.stacks.get_key_value(&claim.stack))
        else {
            return false;
        };
        if tracked.target.is_none() {
            return !was_reported_deleted(view, stack, maker);
        }
        object.records.iter().any(|record| {
            let own = ledger.records.get(record);
            own.is_some_and(|facts| facts.protection.may_retain)
                || ledger.owners_of(record).any(|(owner, facts)| {
                    let goes = facts.has_gone || !tracked.evaluation.owners.contains_key(&owner);
                    goes && facts.protection.may_retain
                })
        })
    }
}

/// Whether a record ended with a delete that the host reported. Any other record that left its
/// object behind was retained. The judge accepts that if it was not told about the stack's
/// requests.
fn was_reported_deleted(view: &View, stack: &StackId, record: &ResourceId) -> bool {
    let events = view.stack_events(stack).into_iter().flatten().rev();
    let own = events.filter(|event| event.resource() == Some(record));
    let mut states = own.map(|event| event.state());
    states.find(|state| *state != Phase::DELETE_COMPLETE) == Some(Phase::DELETE_IN_PROGRESS)
}
