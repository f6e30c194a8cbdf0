//! Finding physical ids among values, as strings, whole numbers or keys.

use std::collections::HashMap;

use rustc_hash::FxHashMap;
use smol_str::{SmolStr, ToSmolStr};

use super::tree::{Data, LargeId};

/// The ids that a search found in some values.
#[derive(Clone, Default)]
pub(crate) struct Found {
    /// The indexes of the ids, as returned by [`IdSearch::add`].
    pub(crate) ids: Vec<usize>,
    /// The large values that contain further ids, as indexes into [`IdSearch::parts`].
    pub(crate) parts: Vec<usize>,
}

/// A search that reads each large value once, however many objects share it.
#[derive(Default)]
pub(crate) struct IdSearch {
    sought: HashMap<SmolStr, usize>,
    /// The matches in each large value. A value comes after the large values inside it.
    pub(crate) parts: Vec<Found>,
    searched: FxHashMap<LargeId, Option<usize>>,
}

impl IdSearch {
    /// Adds an id to search for, and returns its index.
    pub(crate) fn add(&mut self, id: &SmolStr) -> usize {
        let next = self.sought.len();
        *self.sought.entry(id.clone()).or_insert(next)
    }

    pub(crate) fn index_of(&self, id: &str) -> Option<usize> {
        self.sought.get(id).copied()
    }

    pub(crate) fn search<'v>(&mut self, values: impl IntoIterator<Item = &'v Data>) -> Found {
        let mut found = Found::default();
        values
            .into_iter()
            .for_each(|value| self.scan(value, &mut found));
        found
    }

    fn scan(&mut self, value: &Data, found: &mut Found) {
        match value {
            Data::Text(text) => found.ids.extend(self.index_of(text)),
            Data::Unsigned(number) => found.ids.extend(self.index_of(&number.to_smolstr())),
            Data::List(items) => items.iter().for_each(|item| self.scan(item, found)),
            Data::Map(entries) => {
                for (key, item) in entries.iter() {
                    found.ids.extend(self.index_of(key));
                    self.scan(item, found);
                }
            }
            _ => (found.parts).extend(value.large_id().and_then(|id| self.part(id, value.plain()))),
        }
    }

    fn part(&mut self, id: LargeId, value: &Data) -> Option<usize> {
        if let Some(index) = self.searched.get(&id) {
            return *index;
        }
        let found = self.search([value]);
        let index = (!found.ids.is_empty() || !found.parts.is_empty()).then_some(self.parts.len());
        self.parts.extend(index.map(|_| found));
        self.searched.insert(id, index);
        index
    }
}

/// Whether a physical id could as well be a port, a count or a member's name.
pub(crate) fn is_small_number(id: &str) -> bool {
    id.parse::<u32>().is_ok_and(|number| number < 100_000)
}
