//! An event's only change, copied out of the log for the many watchers that will read it.
//!
//! Most events of a watcher that keeps up hold one change. Finding it on its page, through a
//! virtual call to check the page's type, would be over half the cost of a read.

use std::any::Any;
use std::sync::OnceLock;
use std::{hint, ptr};

use super::Change;
use super::delivery::Contents;
use super::rows::Rows;
use super::spare;
use crate::store::{Edit, Record, Revision};

pub(super) struct Lone<R: Record>(Revision, Edit<R::Key, R>);

type Erased = dyn Any + Send + Sync;

/// Where an event keeps the copy, or something of another type if there is none.
pub(super) struct LoneCell {
    adopted: Box<Erased>,
    /// A reader only borrows the event, so it leaves the copy here. Reading this takes an atomic
    /// load, which would stop the optimizer from keeping the event in registers.
    offered: OnceLock<Box<Erased>>,
    /// A copy does not pay for an event that only one watcher reads.
    is_reused: bool,
}

impl LoneCell {
    pub(super) fn new() -> Self {
        Self {
            adopted: Box::new(()),
            offered: OnceLock::new(),
            is_reused: false,
        }
    }

    /// Asks the next reader for a copy, or shows it the one that an earlier reader offered.
    pub(super) fn note_reuse(&mut self) {
        self.is_reused = true;
        if self.adopted.is::<()>()
            && let Some(offered) = self.offered.get_mut()
        {
            std::mem::swap(&mut self.adopted, offered);
        }
    }

    #[cold]
    #[inline(never)]
    fn offer(&self, copy: Box<Erased>) {
        let _another_thread_was_first = self.offered.set(copy);
        spare::search_next_time();
    }
}

impl<R: Record> Lone<R> {
    /// The event's only change to the table of `R`, if an earlier reader has copied it.
    ///
    /// Comparing vtables tells the optimizer the type, so the downcast compiles to nothing. Equal
    /// types can have different vtables in different parts of a program, which is why the copy
    /// gets its vtable here, inline. A mismatch costs only speed.
    #[inline(always)]
    pub(super) fn of(contents: &Contents) -> Option<&Self> {
        let adopted = &*contents.lone.adopted;
        let address = ptr::from_ref(adopted);
        if ptr::eq(address, address.cast::<Self>() as *const Erased) {
            return adopted.downcast_ref();
        }
        hint::cold_path();
        if contents.lone.is_reused
            && let Some(copy) = Self::copy(contents)
        {
            contents.lone.offer(copy);
        }
        None
    }

    #[inline(never)]
    fn copy(contents: &Contents) -> Option<Box<Self>> {
        if contents.lone.offered.get().is_some() {
            return None;
        }
        let mut changes = Rows::<R>::in_log(contents);
        let change = changes.next()?;
        if changes.next().is_some() {
            // So that no later reader tries again.
            contents.lone.offer(Box::new(()));
            return None;
        }
        let (key, old, new) = (change.key.clone(), change.old.cloned(), change.new.cloned());
        Some(Box::new(Self(change.revision, Edit { key, old, new })))
    }

    #[inline(always)]
    pub(super) fn change(&self) -> Change<'_, R> {
        Change::of(self.0, &self.1)
    }
}
