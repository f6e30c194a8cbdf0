//! Which tables a state has, and the settings of the layers above.

use std::any::{Any, TypeId};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Record, SchemaVersion, TableId};
use crate::store::StoreError;
use crate::store::encoding::{AnyCodec, Codec, Packing};
use crate::store::table::{AnyTable, Table};

/// Collects the tables of a state that is being built. The built-in layers register their tables
/// through this trait.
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
    origins: Vec<Origin>,
    ids: FxHashMap<TypeId, TableId>,
    /// The version of the first migration that converts rows to a record type.
    introduced: FxHashMap<TypeId, SchemaVersion>,
    /// The record types whose changes a transaction tracks for `on_change`.
    tracked: FxHashSet<TypeId>,
    settings: FxHashMap<TypeId, Box<dyn Any + Send + Sync>>,
    /// Whether built-in tables may be missing, as in a client's copy. A missing table reads as
    /// empty.
    pub(in crate::store) is_partial: bool,
    /// The version that the program's first migration starts from.
    pub(crate) oldest_version: SchemaVersion,
    /// The version that the program's last migration leads to.
    pub(crate) program_version: SchemaVersion,
}

/// Why a state has a table.
#[derive(Clone, Copy)]
enum Origin {
    BuiltIn,
    Host,
    /// The table has rows only in data older than this version.
    Retired(SchemaVersion),
}

impl Schema {
    /// Adds a built-in table, unless it is already registered.
    pub(crate) fn add<R: Record>(&mut self, packing: Option<Packing<R>>) -> &mut Self {
        self.insert(packing, Origin::BuiltIn)
    }

    pub(crate) fn add_host_table<R: Record>(&mut self) {
        self.insert::<R>(None, Origin::Host);
    }

    /// Adds a table that the migration to `version` retires.
    pub(crate) fn add_retired<R: Record>(&mut self, version: SchemaVersion) {
        self.insert::<R>(None, Origin::Retired(version));
    }

    /// Notes that the migration to `version` converts rows to `R`. Call this in order of version.
    pub(crate) fn introduce<R: Record>(&mut self, version: SchemaVersion) {
        self.introduced.entry(TypeId::of::<R>()).or_insert(version);
    }

    fn insert<R: Record>(&mut self, packing: Option<Packing<R>>, origin: Origin) -> &mut Self {
        if self.id::<R>().is_none() {
            let at = self.empty.partition_point(|table| table.name() < R::TABLE);
            self.empty.insert(at, Arc::new(Table::<R>::new()));
            self.codecs.insert(at, Box::new(Codec(packing)));
            self.origins.insert(at, origin);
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

    /// Whether `R` is the record type of its table in data of `version`.
    pub(crate) fn has_at<R: Record>(&self, version: SchemaVersion) -> bool {
        (self.introduced.get(&TypeId::of::<R>())).is_none_or(|first| *first <= version)
            && (self.id::<R>()).is_some_and(|id| self.id_at(R::TABLE, version) == Some(id))
    }

    #[inline]
    pub(in crate::store) fn is_retired(&self, id: TableId) -> bool {
        self.retired_by(id).is_some()
    }

    pub(in crate::store) fn is_host_table(&self, id: TableId) -> bool {
        matches!(self.origins.get(id.0), Some(Origin::Host))
    }

    /// The codecs of the tables that are retired at `version` or earlier.
    pub(in crate::store) fn retired_at(
        &self,
        version: SchemaVersion,
    ) -> impl Iterator<Item = &dyn AnyCodec> {
        let is_gone = move |id: &TableId| self.retired_by(*id).is_some_and(|end| end <= version);
        (self.codecs(self.ids().filter(is_gone))).map(|(_, codec)| codec)
    }

    /// Makes transactions track their [unseen](crate::Transaction::take_unseen) changes to the
    /// table of `R`.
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
        let names = self.empty.iter().map(|table| table.name());
        let ends = self.ids().map(|id| self.retired_by(id));
        if let Some((table, _)) = repeated(names.zip(ends).collect()) {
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

    pub(in crate::store) fn ids(&self) -> impl Iterator<Item = TableId> + Clone + use<> {
        (0..self.empty.len()).map(TableId)
    }

    /// The codec that reads the table with this name in data of `version`.
    pub(in crate::store) fn codec_at(
        &self,
        name: &str,
        version: SchemaVersion,
    ) -> Option<&dyn AnyCodec> {
        Some(&**self.codecs.get(self.id_at(name, version)?.0)?)
    }

    /// The codec of the table with this name, if it is the same in data of every version.
    pub(in crate::store) fn sole_codec(&self, name: &str) -> Option<&dyn AnyCodec> {
        let has_one_type = self.ids_named(name).all(|id| !self.is_retired(id));
        (self.codec_at(name, self.program_version)).filter(|_| has_one_type)
    }

    /// The codecs of the given tables, in encoding order: source tables first.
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

    /// Finds the table that `name` means in data of `version`. If several record types share the
    /// name, it is the first to be retired after `version`, or else the current type.
    fn id_at(&self, name: &str, version: SchemaVersion) -> Option<TableId> {
        let ends = self.ids_named(name).map(|id| (self.retired_by(id), id));
        let left = ends.filter(|(end, _)| end.is_none_or(|end| version < end));
        (left.min_by_key(|(end, _)| (end.is_none(), *end))).map(|(_, id)| id)
    }

    fn ids_named(&self, name: &str) -> impl Iterator<Item = TableId> {
        let first = self.empty.partition_point(|table| table.name() < name);
        let tables = self.empty.iter().enumerate().skip(first);
        (tables.take_while(move |(_, table)| table.name() == name)).map(|(at, _)| TableId(at))
    }

    #[inline]
    fn retired_by(&self, id: TableId) -> Option<SchemaVersion> {
        match self.origins.get(id.0)? {
            Origin::Retired(version) => Some(*version),
            Origin::BuiltIn | Origin::Host => None,
        }
    }
}

fn repeated<T: Copy + Ord>(mut names: Vec<T>) -> Option<T> {
    names.sort_unstable();
    let mut neighbours = names.iter().zip(names.iter().skip(1));
    neighbours.find(|(a, b)| a == b).map(|(name, _)| *name)
}
