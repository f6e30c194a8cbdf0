//! The contents of a state at one moment.

use std::sync::Arc;

use super::Position;
use crate::store::table::{AnyTable, Table};
use crate::store::time::Timekeeper;
use crate::store::{Record, Schema, TableId};

/// Every table at one position.
#[derive(Clone)]
pub(in crate::store) struct Tables {
    pub(in crate::store) schema: Arc<Schema>,
    pub(in crate::store) position: Position,
    pub(in crate::store) tables: Vec<Arc<dyn AnyTable>>,
    pub(in crate::store) time: Arc<Timekeeper>,
}

impl Tables {
    pub(in crate::store) fn empty(schema: Arc<Schema>) -> Self {
        Self {
            tables: schema.empty.clone(),
            position: Position::default(),
            time: Arc::default(),
            schema,
        }
    }

    #[inline]
    pub(in crate::store) fn typed<R: Record>(&self) -> Option<(TableId, &Table<R>)> {
        let id = self.schema.id::<R>()?;
        Some((id, self.any(id)?.typed()?))
    }

    /// The tables that no migration retires, in the order of their names.
    pub(in crate::store) fn current(&self) -> impl Iterator<Item = &dyn AnyTable> {
        let ids = self.schema.ids().filter(|id| !self.schema.is_retired(*id));
        ids.filter_map(|id| self.any(id))
    }

    #[inline]
    pub(in crate::store) fn any(&self, id: TableId) -> Option<&dyn AnyTable> {
        self.tables.get(id.0).map(|table| &**table)
    }
}
