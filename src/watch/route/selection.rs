//! All that one watcher follows.

use std::ops::Deref;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::selector::Selector;
use crate::store::{SelectionId, StoreError};

/// One selector for each table, in the order of the tables.
#[derive(Clone)]
pub(crate) struct Selection {
    selectors: SmallVec<[Arc<dyn Selector>; 1]>,
    pub(crate) id: SelectionId,
}

impl Selection {
    /// The rows that any of these select.
    pub(crate) fn union<'a>(parts: impl Iterator<Item = &'a Self>) -> Result<Self, StoreError> {
        let mut selectors = Vec::from_iter(parts.flat_map(|part| &part.selectors));
        selectors.sort_by_key(|selector| selector.table());
        let tables = selectors.chunk_by(|a, b| a.table() == b.table());
        let of_table = |selectors: &[&Arc<dyn Selector>]| match selectors {
            [] => None,
            [only] => Some(Ok(Arc::clone(only))),
            [first, ..] => Some(first.union(selectors)),
        };
        tables.filter_map(of_table).collect()
    }
}

/// The id comes from the names of tables and indexes and from how keys and values print, so it is
/// the same in every process.
impl FromIterator<Arc<dyn Selector>> for Selection {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Selector>>>(selectors: I) -> Self {
        let (selectors, mut hasher) = (SmallVec::<[_; 1]>::from_iter(selectors), Sha256::new());
        for selector in &selectors {
            for part in [selector.name(), &selector.describe()] {
                hasher.update((part.len() as u64).to_le_bytes());
                hasher.update(part);
            }
        }
        let hash = hasher.finalize().first_chunk().copied().unwrap_or_default();
        let id = SelectionId::new(u64::from_le_bytes(hash));
        Self { selectors, id }
    }
}

impl Deref for Selection {
    type Target = [Arc<dyn Selector>];

    fn deref(&self) -> &Self::Target {
        &self.selectors
    }
}
