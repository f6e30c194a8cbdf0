//! Running an operation together with its consequences, in one transaction.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use super::{Entity, MachineId};
use crate::Error;
use crate::store::{Record, Row, Transaction};

/// A transaction that records which entities an operation touches, and reviews each of them when
/// the operation ends. A unit may have gained or lost a hook, and a Dying entity may be ready for
/// removal.
pub(super) struct Cascade<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    touched: BTreeSet<Entity>,
    /// The machines whose locks need review: the lock was taken, or a unit that held it or was
    /// offered it no longer wants it.
    locks: Vec<MachineId>,
}

impl<'a> Transaction<'a> {
    /// Runs an operation and all its consequences, atomically.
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

    /// Reviews the touched entities, and then the locks.
    ///
    /// The loop ends, because a review touches more entities only when a unit enters or leaves a
    /// relation or something is removed. Units sort before the relations and applications that wait
    /// for them, so those are usually reviewed once.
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

/// Collects handles to rows, so that the caller can write to their table while it iterates.
pub(super) fn cloned_rows<'a, R: Record>(rows: impl Iterator<Item = &'a Row<R>>) -> Vec<Row<R>> {
    rows.cloned().collect()
}
