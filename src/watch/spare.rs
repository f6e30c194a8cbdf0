//! The events that a thread keeps for the next watcher that is owed the same commits.
//!
//! Taking and releasing even one reference count costs more than all the rest of a read, and
//! threads would fight over it. So a dropped event goes back to the thread that read it, and the
//! next watcher takes it over with no atomic operation.
//!
//! All the spares of a thread lie in the same two small segments of a log. No other thread can
//! free them, since taking one would then need an atomic operation after all.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};

use super::delivery::{Contents, Due};

/// How many selections can take turns on a thread, beside the one in front.
const SHELVED: usize = 7;

thread_local! {
    /// It has no destructor, so using it needs no check that it is alive. [`SHELF`] empties it.
    static FRONT: Front = const {
        Front {
            due: Cell::new(Due::NOTHING),
            awaited: Cell::new(Tag::NOBODY),
            contents: Cell::new(ManuallyDrop::new(None)),
        }
    };
    static SHELF: Shelf = const { Shelf(RefCell::new(Vec::new())) };
}

/// Tells the contents of one event from all others in the process, as their address would not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tag(u64);

impl Tag {
    const NOBODY: Self = Self(0);
    /// Of contents that no thread wants back.
    pub(super) const SINGLE_USE: Self = Self(1);

    pub(super) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(2);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The event that this thread read last, if it is back and was read for just the same.
#[inline(always)]
pub(super) fn take_latest(due: Due) -> Option<Box<Contents>> {
    FRONT.with(|front| (front.due.get() == due).then(|| front.take())?)
}

/// Any spare that holds what is due.
#[inline]
pub(super) fn take(due: Due) -> Option<Box<Contents>> {
    take_latest(due).or_else(|| take_earlier(due))
}

fn take_earlier(due: Due) -> Option<Box<Contents>> {
    let search = |shelf: &Shelf| {
        let mut spares = shelf.0.try_borrow_mut().ok()?;
        if let Some(latest) = await_instead(Tag::NOBODY, Due::NOTHING) {
            spares.push(latest);
        }
        let at = spares.iter().position(|spare| spare.holds(due))?;
        let mut found = spares.swap_remove(at);
        found.lone.note_reuse();
        await_instead(found.tag, due);
        Some(found)
    };
    SHELF.try_with(search).ok()?
}

/// Makes this thread's next read look its spares over, instead of taking the latest as it is.
pub(super) fn search_next_time() {
    FRONT.with(|front| front.due.set(Due::NOTHING));
}

/// Asks for new contents to come back to this thread, and lets go of the spares that they outdate.
/// Their first reuse is by a search, which tells them that they are in demand.
pub(super) fn expect(new: &Contents) {
    let _thread_is_ending = SHELF.try_with(|shelf| {
        let mut spares = shelf.0.take();
        spares.extend(await_instead(new.tag, Due::NOTHING));
        spares.retain(|spare| spare.keeps_well_beside(new));
        spares.drain(..spares.len().saturating_sub(SHELVED));
        shelf.0.replace(spares);
    });
}

/// Keeps the contents of a dropped event if this thread expects them, and frees them otherwise.
#[inline(always)]
pub(super) fn give_back(contents: Box<Contents>) {
    if FRONT.with(|front| front.awaited.get()) == contents.tag {
        FRONT.with(|front| front.contents.set(ManuallyDrop::new(Some(contents))));
    } else {
        discard(contents);
    }
}

/// Out of line, to keep its callers small enough to inline.
#[cold]
#[inline(never)]
fn discard(contents: Box<Contents>) {
    drop(contents);
}

/// Lets go of all this thread's spares.
pub(super) fn forget() {
    await_instead(Tag::NOBODY, Due::NOTHING);
    let _thread_is_ending = SHELF.try_with(|shelf| shelf.0.take());
}

/// Clears the front for another event, and returns the one that was there.
fn await_instead(tag: Tag, due: Due) -> Option<Box<Contents>> {
    FRONT.with(|front| {
        front.awaited.set(tag);
        front.due.set(due);
        front.take()
    })
}

/// The place of the event that was read last.
struct Front {
    due: Cell<Due>,
    awaited: Cell<Tag>,
    /// Only the awaited event is ever put here, so this is empty while that one is out.
    contents: Cell<ManuallyDrop<Option<Box<Contents>>>>,
}

impl Front {
    #[inline(always)]
    fn take(&self) -> Option<Box<Contents>> {
        ManuallyDrop::into_inner(self.contents.take())
    }
}

/// Earlier events. Dropping one runs a host's code, which may read a watcher, so the list is never
/// borrowed for that.
#[expect(clippy::vec_box, reason = "events are handed out as these boxes")]
struct Shelf(RefCell<Vec<Box<Contents>>>);

impl Drop for Shelf {
    fn drop(&mut self) {
        await_instead(Tag::NOBODY, Due::NOTHING);
    }
}
