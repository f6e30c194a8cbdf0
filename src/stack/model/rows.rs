//! Reading a row that another refers to.

use crate::Error;
use crate::store::{Record, Row, StoreError, View};

/// Reads a row that another row refers to. Fails only if the state is damaged.
pub(crate) fn referred<R: Record>(view: &View, key: &R::Key) -> Result<Row<R>, Error> {
    view.get(key).ok_or_else(|| {
        let (table, key) = (R::TABLE, format!("{key:?}"));
        StoreError::RowNotFound { table, key }.into()
    })
}
