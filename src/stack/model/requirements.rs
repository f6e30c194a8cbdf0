//! Which records a record's object may be using, and which must therefore outlive it.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stack::id::ResourceId;
use crate::stack::model::rows::is_default;
use crate::store::{Index, Indexes, Record, Transaction, View};

/// A record that requires nothing has no row, and nor has a deleted one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Requirements {
    pub(crate) resource: ResourceId,
    /// The records that served its dependencies, and those of its owners.
    pub(crate) settled: Vec<ResourceId>,
    /// What `settled` becomes once the action in flight succeeds.
    pub(crate) pending: Vec<ResourceId>,
    /// The other records whose physical ids are among its values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) held: Vec<ResourceId>,
    /// What `held` becomes once the action in flight succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pending_held: Vec<ResourceId>,
    /// The records that served its nested stack, so that its users go before those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) inside: Vec<ResourceId>,
}

impl Requirements {
    const BY_REQUIRED: Index<Self, ResourceId> = Index::multi("required", Self::all);

    /// All that a record requires, sorted.
    pub(crate) fn of(view: &View, resource: &ResourceId) -> Vec<ResourceId> {
        view.peek::<Self>(resource)
            .map(|row| row.all())
            .unwrap_or_default()
    }

    /// The live records that require one.
    pub(crate) fn users<'a>(
        view: &'a View,
        resource: &ResourceId,
    ) -> impl Iterator<Item = ResourceId> + use<'a> {
        view.lookup(Self::BY_REQUIRED, resource)
            .map(|row| row.resource)
    }

    pub(crate) fn change(
        tx: &mut Transaction<'_>,
        resource: ResourceId,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let none = Self {
            resource,
            settled: Vec::new(),
            pending: Vec::new(),
            held: Vec::new(),
            pending_held: Vec::new(),
            inside: Vec::new(),
        };
        let mut row = tx.peek(&resource).map_or(none, |row| Self::clone(row));
        change(&mut row);
        for list in row.lists() {
            list.retain(|id| *id != resource);
            list.sort_unstable();
            list.dedup();
        }
        match row.lists().iter().all(|list| list.is_empty()) {
            true => tx.erase::<Self>(&resource).map(drop),
            false => tx.write(row),
        }
    }

    pub(crate) fn lists(&mut self) -> [&mut Vec<ResourceId>; 5] {
        let (settled, pending) = (&mut self.settled, &mut self.pending);
        [
            settled,
            pending,
            &mut self.held,
            &mut self.pending_held,
            &mut self.inside,
        ]
    }

    pub(crate) fn all(&self) -> Vec<ResourceId> {
        let lists = [
            &self.settled,
            &self.pending,
            &self.held,
            &self.pending_held,
            &self.inside,
        ];
        let mut all = lists.map(Vec::as_slice).concat();
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl Record for Requirements {
    const TABLE: &'static str = "resource_requirements";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.resource
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_REQUIRED);
    }
}
