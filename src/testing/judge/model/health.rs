//! Which objects were out of service when a traversal began.

use super::listing::{Listing, Role};
use super::object::Ids;
use crate::{Operation, Phase, Progress};

/// The condition of a stack's objects at the start of a traversal.
#[derive(Clone, Debug, Default)]
pub(crate) struct Health {
    /// The paths whose only record has a failed update.
    pub(crate) broken: Ids,
    /// The paths with a record that an engine may count as out of service.
    pub(crate) doubtful: Ids,
    /// The paths of all records.
    pub(crate) listed: Ids,
}

impl Health {
    pub(crate) fn of(listing: &Listing) -> Self {
        let mut health = Self::default();
        for record in &listing.records {
            let (state, is_only) = (record.state, listing.at(&record.path).count() == 1);
            if state == Phase::UPDATE_FAILED && record.role == Role::Object && is_only {
                health.broken.insert(record.path.clone());
            }
            let is_made =
                state.progress == Progress::Complete && state.operation != Operation::Init;
            if !is_made || record.is_given_up || !is_only {
                health.doubtful.insert(record.path.clone());
            }
            health.listed.insert(record.path.clone());
        }
        health
    }
}
