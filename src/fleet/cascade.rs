//! How an operation's consequences follow in the same transaction.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use super::{Entity, MachineId};
use crate::Error;
use crate::store::{Record, Row, Transaction};

/// A transaction that remembers what an operation has touched, and looks at each of those once
/// when it ends: a unit may have gained or lost a hook, and anything Dying may be free to go.
pub(super) struct Cascade<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    touched: BTreeSet<Entity>,
    /// The machines whose locks have been taken, or have lost a unit that held them or had them on offer.
    locks: Vec<MachineId>,
}

impl<'a> Transaction<'a> {
    /// Runs an operation and all that follows from it, atomically.
    pub(super) fn cascade<T>(
        &mut self,
        operation: impl FnOnce(&mut Cascade<'_, 'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.atomically(|tx| {
            let (touched, locks) = (BTreeSet::new(), Vec::new());
            let mut cascade = Cascade { tx, touched, locks };
            cascade.upgrade_old_rows()?;
            let value = operation(&mut cascade)?;
            cascade.finish()?;
            Ok(value)
        })
    }
}

impl Cascade<'_, '_> {
    pub(super) fn touch(&mut self, entity: impl Into<Entity>) {
        self.touched.insert(entity.into());
    }

    pub(super) fn touch_lock(&mut self, machine: MachineId) {
        self.locks.push(machine);
    }

    /// Only entering, leaving and removal touch anything more, so this ends. Units sort before the
    /// relations and applications that wait for them, which are therefore looked at once.
    fn finish(&mut self) -> Result<(), Error> {
        while let Some(entity) = self.touched.pop_first() {
            match entity {
                Entity::Machine(machine) => self.destroy_machine_if_vacated(&machine)?,
                Entity::Unit(unit) => {
                    self.move_without_hooks(&unit)?;
                    self.update_due(&unit)?;
                    self.remove_unit_if_done(&unit)?;
                }
                Entity::Relation(relation) => self.remove_relation_if_done(relation)?,
                Entity::Application(name) => {
                    self.derive_status(&name)?;
                    self.remove_application_if_done(&name)?;
                }
            }
        }
        let mut locks = std::mem::take(&mut self.locks);
        locks.sort_unstable();
        locks.dedup();
        (locks.iter()).try_for_each(|machine| self.review_lock(machine))
    }
}

impl<'a> Deref for Cascade<'_, 'a> {
    type Target = Transaction<'a>;

    fn deref(&self) -> &Self::Target {
        self.tx
    }
}

impl DerefMut for Cascade<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.tx
    }
}

/// Takes handles to rows, so that their table can be written while they are gone through.
pub(super) fn cloned_rows<'a, R: Record>(rows: impl Iterator<Item = &'a Row<R>>) -> Vec<Row<R>> {
    rows.cloned().collect()
}
