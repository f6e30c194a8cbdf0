//! Which tables a state has, and the settings of the layers above.

use std::any::{Any, TypeId};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::table::{AnyTable, Table};
use super::{Packing, Record, StoreError};

/// A table's place in its state. Tables are numbered in the order of their names, so the order
/// of registration shows nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableId(pub(super) usize);

impl TableId {
    /// Tables are numbered from 0, with no gaps.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// Takes the tables of a state that is being built. Layers above the store hear of them this way.
pub(crate) trait Registry {
    fn add<R: Record>(&mut self, packing: Option<Packing<R>>) -> &mut Self;

    fn register<R: Record>(&mut self) -> &mut Self {
        self.add::<R>(None)
    }

    /// Adds a table whose rows share parts.
    fn register_packed<R: Record>(&mut self, packing: Packing<R>) -> &mut Self {
        self.add(Some(packing))
    }
}

#[derive(Default)]
pub(crate) struct Schema {
    /// An empty table of each record type, sorted by name.
    pub(super) empty: Vec<Arc<dyn AnyTable>>,
    ids: FxHashMap<TypeId, TableId>,
    settings: FxHashMap<TypeId, Box<dyn Any + Send + Sync>>,
}

impl Schema {
    /// Adds a table, unless it has it already.
    pub(crate) fn add<R: Record>(&mut self, packing: Option<Packing<R>>) -> &mut Self {
        if self.id::<R>().is_none() {
            let at = self.empty.partition_point(|table| table.name() < R::TABLE);
            self.empty.insert(at, Arc::new(Table::new(packing)));
            for later in self.ids.values_mut().filter(|id| id.0 >= at) {
                later.0 += 1;
            }
            self.ids.insert(TypeId::of::<R>(), TableId(at));
        }
        self
    }

    /// Stores the one setting of type `T`, for [`View::setting`](super::View::setting).
    pub(crate) fn set<T: Any + Send + Sync>(&mut self, setting: T) {
        self.settings.insert(TypeId::of::<T>(), Box::new(setting));
    }

    pub(crate) fn check_names(&self) -> Result<(), StoreError> {
        if let Some(table) = repeated(self.empty.iter().map(|table| table.name()).collect()) {
            return Err(StoreError::DuplicateTable { table });
        }
        self.empty.iter().try_for_each(|table| {
            repeated(table.index_names()).map_or(Ok(()), |index| {
                let table = table.name();
                Err(StoreError::DuplicateIndex { table, index })
            })
        })
    }

    #[inline]
    pub(super) fn id<R: Record>(&self) -> Option<TableId> {
        self.ids.get(&TypeId::of::<R>()).copied()
    }

    pub(super) fn id_named(&self, name: &str) -> Option<TableId> {
        let found = self.empty.binary_search_by(|table| table.name().cmp(name));
        found.ok().map(TableId)
    }

    /// Some tables in the order in which they are encoded.
    pub(super) fn sources_first(
        &self,
        ids: impl Iterator<Item = TableId> + Clone,
    ) -> impl Iterator<Item = TableId> {
        let is_source = |id: &TableId| self.empty.get(id.0).is_some_and(|t| t.is_source());
        let others = ids.clone().filter(move |id| !is_source(id));
        ids.filter(is_source).chain(others)
    }

    pub(super) fn setting<T: Any>(&self) -> Option<&T> {
        self.settings.get(&TypeId::of::<T>())?.downcast_ref()
    }
}

fn repeated(mut names: Vec<&'static str>) -> Option<&'static str> {
    names.sort_unstable();
    let mut neighbours = names.iter().zip(names.iter().skip(1));
    neighbours.find(|(a, b)| a == b).map(|(name, _)| *name)
}
