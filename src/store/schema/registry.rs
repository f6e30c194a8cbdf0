//! Which tables a state has, and the settings of the layers above.

use std::any::{Any, TypeId};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Record, TableId};
use crate::store::StoreError;
use crate::store::encoding::{AnyCodec, Codec, Packing};
use crate::store::table::{AnyTable, Table};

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
    pub(in crate::store) empty: Vec<Arc<dyn AnyTable>>,
    codecs: Vec<Box<dyn AnyCodec>>,
    ids: FxHashMap<TypeId, TableId>,
    /// The record types whose changes a transaction lists as it goes.
    tracked: FxHashSet<TypeId>,
    settings: FxHashMap<TypeId, Box<dyn Any + Send + Sync>>,
    /// Whether built-in tables may be missing, as in a client's copy. Those read as empty.
    pub(in crate::store) is_partial: bool,
}

impl Schema {
    /// Adds a table, unless it has it already.
    pub(crate) fn add<R: Record>(&mut self, packing: Option<Packing<R>>) -> &mut Self {
        if self.id::<R>().is_none() {
            let at = self.empty.partition_point(|table| table.name() < R::TABLE);
            self.empty.insert(at, Arc::new(Table::<R>::new()));
            self.codecs.insert(at, Box::new(Codec(packing)));
            for later in self.ids.values_mut().filter(|id| id.0 >= at) {
                later.0 += 1;
            }
            self.ids.insert(TypeId::of::<R>(), TableId(at));
        }
        self
    }

    /// Stores the one setting of type `T`, for [`View::setting`](crate::View::setting).
    pub(crate) fn set<T: Any + Send + Sync>(&mut self, setting: T) {
        self.settings.insert(TypeId::of::<T>(), Box::new(setting));
    }

    pub(crate) fn has<R: Record>(&self) -> bool {
        self.id::<R>().is_some()
    }

    /// Has transactions list their [unseen](crate::Transaction::take_unseen) changes to a table.
    pub(crate) fn track<R: Record>(&mut self) {
        self.tracked.insert(TypeId::of::<R>());
    }

    #[inline]
    pub(in crate::store) fn tracks<R: Record>(&self) -> bool {
        self.tracks_any() && self.tracked.contains(&TypeId::of::<R>())
    }

    #[inline]
    pub(in crate::store) fn tracks_any(&self) -> bool {
        !self.tracked.is_empty()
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
    pub(in crate::store) fn id<R: Record>(&self) -> Option<TableId> {
        self.ids.get(&TypeId::of::<R>()).copied()
    }

    pub(in crate::store) fn codec_named(&self, name: &str) -> Option<&dyn AnyCodec> {
        let found = self.empty.binary_search_by(|table| table.name().cmp(name));
        Some(&**self.codecs.get(found.ok()?)?)
    }

    /// The codecs of some tables, in the order in which those are encoded.
    pub(in crate::store) fn codecs(
        &self,
        ids: impl Iterator<Item = TableId> + Clone,
    ) -> impl Iterator<Item = (TableId, &dyn AnyCodec)> {
        let codecs = ids.filter_map(|id| Some((id, &**self.codecs.get(id.0)?)));
        let others = codecs.clone().filter(|(_, codec)| !codec.is_source());
        codecs.filter(|(_, codec)| codec.is_source()).chain(others)
    }

    pub(in crate::store) fn setting<T: Any>(&self) -> Option<&T> {
        self.settings.get(&TypeId::of::<T>())?.downcast_ref()
    }
}

fn repeated(mut names: Vec<&'static str>) -> Option<&'static str> {
    names.sort_unstable();
    let mut neighbours = names.iter().zip(names.iter().skip(1));
    neighbours.find(|(a, b)| a == b).map(|(name, _)| *name)
}
