//! Reading and removing rows by the stack that they belong to.

use crate::Error;
use crate::store::{Record, Row, StoreError, Transaction, View};

/// A row that another one refers to. Only a damaged image can lack it.
pub(crate) fn referred<R: Record>(view: &View, key: &R::Key) -> Result<Row<R>, Error> {
    view.get(key).ok_or_else(|| {
        let (table, key) = (R::TABLE, format!("{key:?}"));
        StoreError::RowNotFound { table, key }.into()
    })
}

/// The rows whose keys start with `owner`.
pub(crate) fn owned_by<'a, R: Record<Key = (O, K)>, O: Ord, K>(
    view: &'a View,
    owner: &O,
) -> impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, O, K> {
    view.prefixed::<R, O>(|key| &key.0, owner)
}

/// Removes the rows whose keys start with `owner`.
pub(crate) fn erase_owned<R: Record<Key = (O, K)>, O: Ord, K>(
    tx: &mut Transaction<'_>,
    owner: &O,
) -> Result<(), Error> {
    erase_all(tx, owned_by::<R, O, K>(tx, owner).cloned().collect())
}

pub(crate) fn erase_all<R: Record>(
    tx: &mut Transaction<'_>,
    rows: Vec<Row<R>>,
) -> Result<(), Error> {
    (rows.iter()).try_for_each(|row| tx.erase::<R>(&row.key()).map(drop))
}

/// For a field that is left out of an encoded row while it has its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares private tables, each with its key and its indexes. Their rows print as their keys.
macro_rules! tables {
    ($($row:ident in $table:literal by $key:ty = |$this:ident| $of:expr $(, $index:ident)*;)*) => {$(
        impl $crate::store::Record for $row {
            const TABLE: &'static str = $table;
            const PRIVATE: bool = true;
            type Key = $key;

            fn key(&self) -> $key {
                let $this = self;
                $of
            }

            fn indexes(_indexes: &mut $crate::store::Indexes<Self>) {
                $(_indexes.add(Self::$index);)*
            }
        }

        impl std::fmt::Debug for $row {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let key = $crate::store::Record::key(self);
                f.debug_tuple(stringify!($row)).field(&key).finish_non_exhaustive()
            }
        }
    )*};
}

pub(crate) use tables;
