//! Comparing two snapshots.

use super::change::{AnyChange, Change};
use crate::store::{Record, Snapshot};

impl Snapshot {
    /// Lists the changes from `earlier` to this snapshot in the table of `R`. There is one change
    /// for each row that differs, in key order, and each has this snapshot's revision.
    ///
    /// Snapshots of one state share their unchanged tree nodes, which the comparison skips. The
    /// cost therefore depends on the number of differences, and not on the size of the table.
    ///
    /// ```
    /// # #[cfg(feature = "fleet")] {
    /// use orchstate::{ChangeKind, Machine, MachineSpec, State};
    ///
    /// let state = State::new();
    /// let add = || state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")));
    /// add()?;
    /// let before = state.snapshot();
    /// let id = add()?;
    ///
    /// let after = state.snapshot();
    /// let changes = after.changes_since::<Machine>(&before);
    /// assert!(changes.map(|change| (change.key, change.kind())).eq([(&id, ChangeKind::Added)]));
    /// # }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    pub fn changes_since<'a, R: Record>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = Change<'a, R>> {
        (self.differences::<R>(earlier)).map(|difference| Change::of(self.revision(), difference))
    }

    /// [`changes_since`](Self::changes_since) for every table of this snapshot that is not
    /// [private](Record::PRIVATE), by table name.
    pub fn all_changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = AnyChange<'a>> {
        let public = self.tables().filter(|table| !table.is_private());
        public.flat_map(move |table| {
            let change = move |difference| AnyChange::of(self.revision(), table.name(), difference);
            table.differences(earlier).map(change)
        })
    }
}
