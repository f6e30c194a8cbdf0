//! Rows that are encoded with references in place of the parts that they share.

use crate::store::View;

/// How a table's rows are encoded when they share parts with the rows of a source table. In
/// memory a row holds the part itself, so no read follows a reference.
pub(crate) struct Packing<R> {
    /// The record with references in place of its shared parts, if it has any.
    pub(crate) pack: fn(&R) -> Option<R>,
    /// The reverse, given the rows decoded so far. It fails on a reference that leads nowhere.
    pub(crate) unpack: fn(&R, &View) -> Result<Option<R>, String>,
    /// Roughly how much memory the parts take that `pack` leaves out.
    pub(crate) shared_bytes: fn(&R) -> usize,
    /// Whether references lead to this table, which is then encoded before the others. Its own
    /// rows may refer only to those with lower keys.
    pub(crate) is_source: bool,
}

impl<R> Packing<R> {
    /// For rows that share nothing, but are needed to decode other tables.
    pub(crate) fn first() -> Self {
        Self {
            is_source: true,
            ..Self::checking(|_, _| Ok(None))
        }
    }

    /// For rows that share nothing, but must fit the state that loads them.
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
