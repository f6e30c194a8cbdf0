//! A commit as it is remembered: its old and new rows, table by table.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{DynKey, DynRow, Edit, Position, Record, TableId};

#[derive(Clone)]
pub(crate) struct Commit {
    pub(crate) parent: Position,
    pub(crate) position: Position,
    /// In table order.
    pub(crate) batches: SmallVec<[(TableId, Arc<dyn AnyBatch>); 1]>,
}

impl Commit {
    /// How many rows it changed.
    pub(crate) fn len(&self) -> usize {
        self.batches.iter().map(|(_, batch)| batch.len()).sum()
    }
}

/// One commit's edits to one table, in key order.
pub(super) struct Batch<R: Record>(pub(super) SmallVec<[Edit<R::Key, R>; 1]>);

pub(crate) type DynEdit<'a> = (
    &'a dyn DynKey,
    Option<&'a dyn DynRow>,
    Option<&'a dyn DynRow>,
);

/// A [`Batch`] of any table.
pub(crate) trait AnyBatch: Any + Send + Sync {
    fn table(&self) -> &'static str;
    fn is_private(&self) -> bool;
    fn len(&self) -> usize;
    /// The key, old row and new row of one edit.
    fn edit(&self, at: usize) -> Option<DynEdit<'_>>;
}

impl dyn AnyBatch {
    #[inline]
    pub(crate) fn typed<R: Record>(&self) -> Option<&[Edit<R::Key, R>]> {
        let batch = (self as &dyn Any).downcast_ref::<Batch<R>>()?;
        Some(&batch.0)
    }
}

impl<R: Record> AnyBatch for Batch<R> {
    fn table(&self) -> &'static str {
        R::TABLE
    }

    fn is_private(&self) -> bool {
        R::PRIVATE
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn edit(&self, at: usize) -> Option<DynEdit<'_>> {
        let Edit { key, old, new } = self.0.get(at)?;
        let (old, new) = (old.as_ref(), new.as_ref());
        Some((key, old.map(|row| row as _), new.map(|row| row as _)))
    }
}
