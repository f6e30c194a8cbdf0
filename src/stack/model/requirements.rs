//! Which records a record's object may be using, and which must therefore outlive it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use super::values::ResourceValues;
use crate::Error;
use crate::stack::data::{Data, LargeId};
use crate::stack::id::{ResourceId, StackId};
use crate::stack::rows::is_default;
use crate::stack::template::Inputs;
use crate::store::{Index, Indexes, Record, Transaction, View};

/// A record that requires nothing has no row, and nor has a deleted one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Requirements {
    pub(crate) resource: ResourceId,
    /// The records that served its dependencies.
    pub(crate) settled: Vec<ResourceId>,
    /// What `settled` becomes once the action in flight succeeds.
    pub(crate) pending: Vec<ResourceId>,
    /// The other records whose physical ids are among its values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) held: Vec<ResourceId>,
    /// What `held` becomes once the action in flight succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pending_held: Vec<ResourceId>,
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

    pub(crate) fn lists(&mut self) -> [&mut Vec<ResourceId>; 4] {
        let (settled, pending) = (&mut self.settled, &mut self.pending);
        [settled, pending, &mut self.held, &mut self.pending_held]
    }

    pub(crate) fn all(&self) -> Vec<ResourceId> {
        let lists = [&self.settled, &self.pending, &self.held, &self.pending_held];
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

/// Finds the records whose physical ids are among values, as strings, whole numbers or keys.
#[derive(Default)]
pub(crate) struct IdSearch {
    /// What each large value holds, since many resources may share it.
    searched: HashMap<(StackId, LargeId), Vec<ResourceId>>,
}

impl IdSearch {
    /// The records that `inputs` name, sorted, but for those in `known`, which is sorted too.
    pub(crate) fn held_in(
        &mut self,
        view: &View,
        stack: StackId,
        inputs: &Inputs,
        known: &[ResourceId],
    ) -> Vec<ResourceId> {
        let mut found = Vec::new();
        // A property's name is the type's own word, and never an id.
        let sections = [&inputs.properties, &inputs.metadata];
        for (_, value) in sections.into_iter().flat_map(|section| section.entries()) {
            self.search(view, stack, value, &mut found);
        }
        found.retain(|id| known.binary_search(id).is_err());
        found.sort_unstable();
        found.dedup();
        found
    }

    fn search(&mut self, view: &View, stack: StackId, value: &Data, found: &mut Vec<ResourceId>) {
        if let Some(key) = value.large_id().map(|id| (stack, id)) {
            if !self.searched.contains_key(&key) {
                let mut inside = Vec::new();
                self.search(view, stack, value.plain(), &mut inside);
                inside.sort_unstable();
                inside.dedup();
                self.searched.insert(key, inside);
            }
            return found.extend(self.searched.get(&key).into_iter().flatten());
        }
        match value {
            Data::Text(text) => found.extend(named(view, stack, text)),
            Data::Unsigned(number) => found.extend(named(view, stack, &number.to_smolstr())),
            Data::List(items) => items
                .iter()
                .for_each(|v| self.search(view, stack, v, found)),
            Data::Map(entries) => {
                for (key, value) in entries.iter() {
                    found.extend(named(view, stack, key));
                    self.search(view, stack, value, found);
                }
            }
            _ => {}
        }
    }
}

fn named(view: &View, stack: StackId, id: &SmolStr) -> impl Iterator<Item = ResourceId> {
    /// An id that more records than this have tells none of them apart, and an edge to each from
    /// each would be quadratic.
    const MOST: usize = 16;
    let named = ResourceValues::with_physical_id(view, stack, id);
    named.rev().take(MOST).map(|values| values.resource)
}
