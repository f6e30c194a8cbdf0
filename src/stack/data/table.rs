//! The table of large values. Each is stored once, and removed with the last row that holds it.
//!
//! Rows that hold values must be written with [`write()`] and [`erase`], which count the uses.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::holder::Holder;
use super::tree::{Data, Form, Large, LargeId};
use crate::Error;
use crate::store::{Audit, Packing, Record, Registry, Row, Transaction, View};

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct LargeValue(Data);

/// The reference count of a large value. It has its own row, so that a change of count does not
/// encode the value again.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct RefCount {
    id: LargeId,
    uses: u64,
}

pub(crate) fn register(schema: &mut impl Registry) {
    schema.register::<RefCount>().register_packed(Packing {
        pack: |row: &LargeValue| {
            row.with_parts(
                |value| {
                    value.pack();
                    Some(())
                },
                Form::Inline,
            )
        },
        unpack: |row, view| {
            let whole = row.with_parts(|value| unpack(value, view).ok(), Form::Stored);
            whole.map(Some).ok_or_else(|| DANGLING.into())
        },
        shared_bytes: |_| 0,
        is_source: true,
    });
}

/// How the rows of a table that holds values are encoded.
pub(crate) fn packing<R: Holder + Clone>() -> Packing<R> {
    Packing {
        pack: |row| {
            let mut row = has_large(row).then(|| row.clone())?;
            row.visit_mut(&mut Data::pack);
            Some(row)
        },
        unpack: |row, view| {
            let Some(mut row) = has_large(row).then(|| row.clone()) else {
                return Ok(None);
            };
            try_each(&mut row, |value| unpack(value, view))?;
            Ok(Some(row))
        },
        shared_bytes: |row| {
            let mut bytes = 0_usize;
            row.visit(&mut |value| {
                value.for_each_large(&mut |large| bytes = bytes.saturating_add(large.bytes));
            });
            bytes
        },
        is_source: false,
    }
}

/// Stores a row that holds values.
pub(crate) fn write<R: Record + Holder>(tx: &mut Transaction<'_>, mut row: R) -> Result<(), Error> {
    let old = tx.get::<R>(&row.key());
    if has_large(&row) {
        // Writing an equal row is a no-op, and the old row may hold its values inline. Counting
        // uses here would then leak them.
        if old.as_deref() == Some(&row) {
            return Ok(());
        }
        try_each(&mut row, |value| {
            value.replace_large(&mut |large| acquire(tx, large))
        })?;
    }
    tx.write(row)?;
    old.map_or(Ok(()), |old| release(tx, &*old))
}

/// Removes a row that holds values.
pub(crate) fn erase<R: Record + Holder>(
    tx: &mut Transaction<'_>,
    key: &R::Key,
) -> Result<Option<Row<R>>, Error> {
    let old = tx.erase::<R>(key)?;
    old.iter().try_for_each(|old| release(tx, &**old))?;
    Ok(old)
}

/// Increments a large value's reference count, and returns the stored copy.
fn acquire(tx: &mut Transaction<'_>, large: &Arc<Large>) -> Result<Arc<Large>, Error> {
    let id = large.id;
    let uses = tx.peek::<RefCount>(&id).map_or(0, |row| row.uses);
    let uses = uses.saturating_add(1);
    tx.write(RefCount { id, uses })?;
    if let Some(stored) = stored(tx, id) {
        return Ok(stored);
    }
    let mut value = large.value.clone();
    value.replace_large(&mut |part| acquire(tx, part))?;
    let stored = Large::new(id, Form::Stored, value);
    tx.write(LargeValue(Data::Large(Arc::clone(&stored))))?;
    Ok(stored)
}

/// Decrements the reference counts of an erased row's large values, and removes those that reach
/// zero.
pub(crate) fn release(tx: &mut Transaction<'_>, holder: &impl Holder) -> Result<(), Error> {
    let mut ids = stored_ids(holder);
    while let Some(id) = ids.pop() {
        match tx.peek::<RefCount>(&id).map(|row| row.uses) {
            Some(uses @ 2..) => tx.write(RefCount { id, uses: uses - 1 })?,
            _ => {
                tx.erase::<RefCount>(&id)?;
                let gone = tx.erase::<LargeValue>(&id)?;
                ids.extend(gone.iter().flat_map(|row| stored_ids(row.0.unsealed())));
            }
        }
    }
    Ok(())
}

/// The uses of each large value, counted afresh from the rows that hold them.
#[derive(Default)]
pub(crate) struct RefCountAudit(BTreeMap<LargeId, u64>);

impl RefCountAudit {
    pub(crate) fn add<R: Record + Holder>(mut self, view: &View) -> Self {
        view.rows::<R>().for_each(|row| self.add_ids(&**row));
        self
    }

    pub(crate) fn audit(mut self, view: &View, audit: &mut Audit) {
        for value in view.rows::<LargeValue>() {
            self.add_ids(value.0.unsealed());
            let is_counted = view.peek::<RefCount>(&value.key()).is_some();
            audit.require::<LargeValue>(value, is_counted, "some row holds it");
        }
        for uses in view.rows::<RefCount>() {
            let is_right =
                self.0.remove(&uses.id) == Some(uses.uses) && stored(view, uses.id).is_some();
            audit.require::<RefCount>(
                uses,
                is_right,
                "it counts the rows that hold a stored value",
            );
        }
        for id in self.0.keys() {
            audit.note(
                RefCount::TABLE,
                id,
                "a value that a row holds is counted".into(),
            );
        }
    }

    fn add_ids(&mut self, holder: &impl Holder) {
        (stored_ids(holder).into_iter()).for_each(|id| *self.0.entry(id).or_default() += 1);
    }
}

const DANGLING: &str = "it refers to a large value that is not stored";

fn unpack(value: &mut Data, view: &View) -> Result<(), &'static str> {
    value.replace_large(&mut |large| match large.form {
        Form::Reference => stored(view, large.id).ok_or(DANGLING),
        Form::Inline | Form::Stored => Ok(Arc::clone(large)),
    })
}

fn stored(view: &View, id: LargeId) -> Option<Arc<Large>> {
    match &view.peek::<LargeValue>(&id)?.0 {
        Data::Large(large) => Some(Arc::clone(large)),
        _ => None,
    }
}

fn stored_ids(holder: &impl Holder) -> Vec<LargeId> {
    let mut ids = Vec::new();
    holder.visit(&mut |value| {
        value.for_each_large(&mut |large| {
            ids.extend((large.form == Form::Stored).then_some(large.id))
        });
    });
    ids
}

fn has_large(holder: &impl Holder) -> bool {
    let mut found = false;
    holder.visit(&mut |value| value.for_each_large(&mut |_| found = true));
    found
}

fn try_each<E>(
    holder: &mut impl Holder,
    mut change: impl FnMut(&mut Data) -> Result<(), E>,
) -> Result<(), E> {
    let mut result = Ok(());
    holder.visit_mut(&mut |value| {
        if result.is_ok() {
            result = change(value);
        }
    });
    result
}

impl LargeValue {
    /// Returns the same value in `form`, after applying `change` to its contents.
    fn with_parts(&self, change: impl FnOnce(&mut Data) -> Option<()>, form: Form) -> Option<Self> {
        let (id, mut value) = (self.0.large_id()?, self.0.unsealed().clone());
        change(&mut value)?;
        Some(Self(Data::Large(Large::new(id, form, value))))
    }
}

impl Record for LargeValue {
    const TABLE: &'static str = "orchstate.large_values";
    const PRIVATE: bool = true;
    type Key = LargeId;

    fn key(&self) -> LargeId {
        self.0.large_id().unwrap_or(LargeId([0; 33]))
    }
}

impl fmt::Debug for LargeValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LargeValue(..)")
    }
}

impl Record for RefCount {
    const TABLE: &'static str = "orchstate.large_value_uses";
    const PRIVATE: bool = true;
    type Key = LargeId;

    fn key(&self) -> LargeId {
        self.id
    }
}
