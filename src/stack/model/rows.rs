//! Reading a row that another refers to.

use crate::Error;
use crate::store::{Record, Row, StoreError, View};

/// A row that another one refers to. Only a damaged image can lack it.
pub(crate) fn referred<R: Record>(view: &View, key: &R::Key) -> Result<Row<R>, Error> {
    view.get(key).ok_or_else(|| {
        let (table, key) = (R::TABLE, format!("{key:?}"));
        StoreError::RowNotFound { table, key }.into()
    })
}
