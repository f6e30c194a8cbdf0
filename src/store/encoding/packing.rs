//! Rows that are encoded with references in place of the parts that they share.

use crate::store::View;

/// How a table's rows are encoded when they share parts with the rows of a source table. In
/// memory a row holds the part itself, so no read follows a reference.
pub(crate) struct Packing<R> {
    /// The record with references in place of its shared parts, if it has any.
    pub(crate) pack: fn(&R) -> Option<R>,
    /// Reverses `pack`, using the rows decoded so far. Fails on a dangling reference.
    pub(crate) unpack: fn(&R, &View) -> Result<Option<R>, String>,
    /// Roughly how much memory is used by the shared parts that `pack` leaves out.
    pub(crate) shared_bytes: fn(&R) -> usize,
    /// Whether other rows refer to this table. A source table is encoded before the others, and its
    /// own rows may refer only to rows with lower keys.
    pub(crate) is_source: bool,
}

impl<R> Packing<R> {
    /// The packing for a table that shares nothing, but must be decoded before the other tables.
    pub(crate) fn first() -> Self {
        Self {
            is_source: true,
            ..Self::checking(|_, _| Ok(None))
        }
    }

    /// The packing for a table that shares nothing, but whose rows are checked as they are loaded.
    pub(crate) fn checking(check: fn(&R, &View) -> Result<Option<R>, String>) -> Self {
        Self {
            pack: |_| None,
            unpack: check,
            shared_bytes: |_| 0,
            is_source: false,
        }
    }
}

impl<R> Clone for Packing<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Packing<R> {}
