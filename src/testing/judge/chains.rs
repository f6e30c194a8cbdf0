//! Checks that a chain gets only the members that it lists, each after the one before.
//!
//! The order of deletes needs no check here. A member uses the one before it, and no object may be
//! deleted while it is in use.

use super::model::{Ledger, Objects, is_within};
use super::state::TrackedStack;
use crate::Action;
use crate::testing::Finding;
use crate::testing::FindingKind::{Needless, OutOfOrder};

impl TrackedStack {
    /// Judges a create or an update by each chain that its resource is in.
    pub(super) fn check_chains(
        &self,
        action: &Action,
        ledger: &Ledger,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let path = action.path();
        let chains = self.evaluation.chains.iter();
        for chain in chains.filter(|chain| is_within(path, &chain.path)) {
            let (expected, found) = (
                self.evaluation.expected_objects.get(path),
                action.resource_type(),
            );
            let is_listed =
                expected.is_some_and(|expected| expected.traits.resource_type() == found);
            Needless.unless(is_listed, || {
                format!("a chain gets the wrong member: {path}, of the type {found}")
            })?;
            if chain.is_concurrent {
                continue;
            }
            let earlier = (chain.members.iter()).take_while(|(member, _)| !is_within(path, member));
            for (member, is_in_place) in earlier {
                let is_complete = *is_in_place && self.has_its_values(member, ledger, objects);
                OutOfOrder.unless(is_complete, || {
                    format!("a member of a chain does not wait: {path} comes before {member}")
                })?;
            }
        }
        Ok(())
    }

    /// Whether every object in a member has the values that the design gives it.
    fn has_its_values(&self, member: &str, ledger: &Ledger, objects: &Objects) -> bool {
        let expected_objects = self.evaluation.expected_objects.iter();
        let mut inside = expected_objects
            .filter(|(path, expected)| expected.is_wanted && is_within(path, member));
        inside.all(|(_, expected)| {
            let object =
                (expected.served_by.as_ref()).and_then(|(_, id)| ledger.trusted(id, objects));
            object.is_none_or(|object| expected.mismatch(object).is_none())
        })
    }
}
