//! Checks that an object may be deleted.

use super::model::{Direction, Ledger, Object, Objects};
use super::state::TrackedStack;
use crate::testing::Finding;
use crate::testing::FindingKind::LiveDeleted;
use crate::{Action, DeletionPolicy};

impl TrackedStack {
    pub(super) fn check_delete(
        &self,
        action: &Action,
        ledger: &Ledger,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let Some((id, object)) = objects
            .iter()
            .find(|(id, object)| object.is_deleted_by(id, action))
        else {
            return Ok(());
        };
        let harm = |what: &str| Err(LiveDeleted.found(format!("{what}: {id}")));
        let Some(facts) = ledger
            .objects
            .get(id.as_str())
            .filter(|_| object.record.is_some())
        else {
            return harm("no stack made the object");
        };
        let mut adopters = ledger.adopted.iter();
        if adopters.any(|(adopted, stack)| adopted == id && stack != action.stack()) {
            return harm("another stack has adopted the object");
        }
        let is_delete_first = self.must_delete_first(facts);
        match (
            self.policy_of(id, action, is_delete_first, ledger),
            action.deletion_policy(),
        ) {
            (DeletionPolicy::Retain, _) | (_, DeletionPolicy::Retain) => {
                return harm("the object is retained");
            }
            (DeletionPolicy::Snapshot, DeletionPolicy::Delete) => {
                return harm("the object needs a snapshot");
            }
            _ => {}
        }
        let is_rollback = self.traversal.direction != Direction::Forward;
        if is_rollback && facts.request < self.traversal.request {
            return harm("a rollback deletes an older object");
        }
        if self.evaluation.serves(id) {
            return harm("the object serves a name");
        }
        if is_delete_first {
            return Ok(());
        }
        if let Some(first_unserved) = &self.evaluation.first_unserved {
            let detail = format!(
                "the template is not reached: {id} goes, and nothing serves {first_unserved}"
            );
            return Err(LiveDeleted.found(detail));
        }
        match self.user_of(id, ledger, objects) {
            Some(user) => Err(LiveDeleted.found(format!("the object is in use: {id}, by {user}"))),
            None => Ok(()),
        }
    }

    /// The strongest policy among an object's records and those of their owners that are being
    /// removed.
    fn policy_of(
        &self,
        id: &str,
        action: &Action,
        is_delete_first: bool,
        ledger: &Ledger,
    ) -> DeletionPolicy {
        let records = self.listing.of_object(id).map(|record| &record.id);
        let mut policies = Vec::new();
        for record in records.chain([action.resource()]) {
            let owners = ledger.owners_of(record).filter(|(owner, _)| {
                !is_delete_first
                    && self.target.is_some()
                    && !self.evaluation.owners.contains_key(owner)
            });
            let all = owners
                .map(|(_, facts)| facts)
                .chain(ledger.records.get(record));
            policies.extend(all.map(|facts| facts.protection.policy));
        }
        let mut by_strength = [DeletionPolicy::Retain, DeletionPolicy::Snapshot].into_iter();
        (by_strength.find(|policy| policies.contains(policy))).unwrap_or_default()
    }

    /// Finds a listed object, or an action in flight, that uses an object. A use is ignored if it
    /// may be part of a cycle among leftovers.
    fn user_of<'a>(&'a self, id: &str, ledger: &'a Ledger, objects: &Objects) -> Option<&'a str> {
        let uses = |user: &&str| {
            let has_read = (ledger.objects.get(*user)).is_some_and(|facts| facts.uses.contains(id));
            (objects.get(*user)).is_some_and(|object: &Object| has_read || object.uses.contains(id))
        };
        let listed = (self.listing.records.iter())
            .filter(|record| (ledger.records.get(&record.id)).is_some_and(|facts| facts.has_create))
            .filter_map(|record| record.object.as_deref());
        let coming = (ledger.open_claims())
            .filter(|claim| claim.writes() && claim.uses.contains(id))
            .filter(|claim| self.listing.record(&claim.record).is_some())
            .filter_map(|claim| claim.object.as_deref());
        let used = ledger.may_be_used_by([id]);
        let mut users = listed.filter(uses).chain(coming);
        users.find(|user| *user != id && (self.evaluation.serves(user) || !used.contains(user)))
    }
}
