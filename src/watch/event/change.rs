//! One row's change, with or without its type.

use std::fmt;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::pairs::Pairs;
use crate::store::{Difference, DynDifference, DynKey, DynRow, Record, Revision, Row};

/// What happened to one row of the table of `R`, as far as the watcher's selection goes: a row
/// that enters the selection has no `old`, and one that leaves it has no `new`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Change<'a, R: Record> {
    /// The revision that made the change.
    pub revision: Revision,
    /// The row's key.
    pub key: &'a R::Key,
    /// The row before.
    pub old: Option<&'a Row<R>>,
    /// The row after.
    pub new: Option<&'a Row<R>>,
}

impl<'a, R: Record> Change<'a, R> {
    #[inline]
    pub(super) fn of(revision: Revision, (key, old, new): Difference<'a, R>) -> Self {
        Self {
            revision,
            key,
            old,
            new,
        }
    }

    /// What sort of change it is.
    #[must_use]
    pub fn kind(&self) -> ChangeKind {
        let created = Row::created_revision;
        ChangeKind::of(self.old.map(created), self.new.map(created))
    }
}

impl<R: Record> Clone for Change<'_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R: Record> Copy for Change<'_, R> {}

/// The sorts of [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// The row was created, or entered the selection.
    Added,
    /// The same row has new contents.
    Updated,
    /// The row was removed, or left the selection.
    Removed,
    /// The row was removed, and a new one was created with its key.
    Recreated,
}

impl ChangeKind {
    fn of(old_created: Option<Revision>, new_created: Option<Revision>) -> Self {
        match (old_created, new_created) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            (old, new) if old == new => Self::Updated,
            _ => Self::Recreated,
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Removed => "removed",
            Self::Recreated => "recreated",
        })
    }
}

/// A [`Change`] to any table. It serializes as these fields plus `kind`, `created` and `modified`.
/// The last two are the revisions of the new row, or of the old row if there is no new one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AnyChange<'a> {
    /// The revision that made the change.
    pub revision: Revision,
    /// The table's name.
    pub table: &'static str,
    /// The row's key.
    pub key: AnyKey<'a>,
    /// The row before.
    pub old: Option<AnyRow<'a>>,
    /// The row after.
    pub new: Option<AnyRow<'a>>,
}

impl<'a> AnyChange<'a> {
    pub(super) fn of(
        revision: Revision,
        table: &'static str,
        (key, old, new): DynDifference<'a>,
    ) -> Self {
        Self {
            revision,
            table,
            key: AnyKey(key),
            old: old.map(AnyRow),
            new: new.map(AnyRow),
        }
    }

    /// What sort of change it is.
    #[must_use]
    pub fn kind(&self) -> ChangeKind {
        let created = AnyRow::created_revision;
        ChangeKind::of(self.old.map(created), self.new.map(created))
    }

    /// Returns the typed change, if this change is to the table of `R`.
    #[must_use]
    pub fn typed<R: Record>(&self) -> Option<Change<'a, R>> {
        self.old.or(self.new)?.0.typed::<R>()?;
        Some(Change {
            revision: self.revision,
            key: self.key.0.typed()?,
            old: self.old.and_then(|row| row.0.typed()),
            new: self.new.and_then(|row| row.0.typed()),
        })
    }
}

impl Serialize for AnyChange<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rows = [self.old, self.new].map(|row| row.map(|row| row.0));
        let has_pairs = serializer.is_human_readable()
            && (self.key.0.measure().has_compound_keys
                || (rows.iter().flatten()).any(|row| row.measure().has_compound_keys));
        let [old, new] = rows.map(|row| row.map(|value| Pairs { value, has_pairs }));
        let value = self.key.0;
        let mut fields = serializer.serialize_struct("Change", 8 + usize::from(has_pairs))?;
        fields.serialize_field("revision", &self.revision)?;
        fields.serialize_field("kind", &self.kind())?;
        fields.serialize_field("table", self.table)?;
        fields.serialize_field("key", &Pairs { value, has_pairs })?;
        let row = self.new.or(self.old);
        fields.serialize_field(
            "created",
            &row.map_or(self.revision, AnyRow::created_revision),
        )?;
        fields.serialize_field(
            "modified",
            &row.map_or(self.revision, AnyRow::modified_revision),
        )?;
        fields.serialize_field("old", &old)?;
        fields.serialize_field("new", &new)?;
        if has_pairs {
            fields.serialize_field("pairs", &true)?;
        }
        fields.end()
    }
}

/// The key of an [`AnyChange`], to print or serialize.
#[derive(Clone, Copy)]
pub struct AnyKey<'a>(pub(super) &'a dyn DynKey);

impl fmt::Debug for AnyKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for AnyKey<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_pairs = serializer.is_human_readable() && self.0.measure().has_compound_keys;
        let value = self.0;
        Pairs { value, has_pairs }.serialize(serializer)
    }
}

/// A [`Row`] of an [`AnyChange`], to print or serialize.
#[derive(Clone, Copy)]
pub struct AnyRow<'a>(pub(super) &'a dyn DynRow);

impl AnyRow<'_> {
    /// The revision that created the row.
    #[must_use]
    pub fn created_revision(self) -> Revision {
        self.0.created()
    }

    /// The revision that last changed the row.
    #[must_use]
    pub fn modified_revision(self) -> Revision {
        self.0.modified()
    }
}

impl fmt::Debug for AnyRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for AnyRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_pairs = serializer.is_human_readable() && self.0.measure().has_compound_keys;
        let value = self.0;
        Pairs { value, has_pairs }.serialize(serializer)
    }
}
