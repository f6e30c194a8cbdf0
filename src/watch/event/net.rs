//! Many commits reduced to one change per row.

use serde::Serialize;

use super::change::{AnyChange, Change};
use crate::store::Record;

/// The net effect of some [`Changes`](crate::Changes): for each row, its first `old` and its last
/// `new`. Rows are listed by table name and then by key, and serialize as a list.
///
/// A row that was created and then removed is left out. A row that was removed and then created
/// again is [`Recreated`](crate::ChangeKind::Recreated), even if its contents are the same.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct NetChanges<'a>(Vec<AnyChange<'a>>);

impl<'a> NetChanges<'a> {
    pub(super) fn new(mut changes: Vec<AnyChange<'a>>) -> Self {
        let order = |a: &AnyChange<'_>, b: &AnyChange<'_>| {
            a.table.cmp(b.table).then_with(|| a.key.0.compare(b.key.0))
        };
        // The sort is stable, so each row's changes stay in the order of their commits.
        changes.sort_by(order);
        changes.dedup_by(|later, earlier| {
            let same_row = order(later, earlier).is_eq();
            if same_row {
                (earlier.new, earlier.revision) = (later.new, later.revision);
            }
            same_row
        });
        changes.retain(|change| change.old.is_some() || change.new.is_some());
        Self(changes)
    }

    /// The net changes to the table of `R`.
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'a, R>> {
        self.0.iter().filter_map(AnyChange::typed)
    }

    /// The net changes to every table.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'a>> {
        self.0.iter().copied()
    }

    /// Whether the commits cancel out.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
