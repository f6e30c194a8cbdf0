//! The contents of a `Changes` event, and their reuse from one watcher to the next.
//!
//! Taking and releasing even one reference count costs as much as all the rest of a read, and
//! threads would fight over it. So a dropped event leaves its contents with the thread, and the
//! next watcher that is owed the same commits takes them over without any atomic operation.
//!
//! A thread thus keeps at most two small segments of the log alive, until it next reads or drops
//! a watcher, drops a state, or ends.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::selection::Selection;
use super::topic::Topic;
use super::window::Window;
use crate::store::{Batch, Commit, Position};

thread_local! {
    static SPARE: Cell<Option<Box<Contents>>> = const { Cell::new(None) };
}

/// Empty only once it is dropped. With no drop glue for the field, that is small enough to inline.
#[derive(Clone)]
pub(super) struct Delivery(ManuallyDrop<Option<Box<Contents>>>);

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// The id of the topic that it was made for, and the cursors that it is right for.
    topic: u64,
    cursors: Range<u64>,
    small: bool,
    pub(super) window: Window,
    pub(super) position: Position,
    pub(super) selection: Selection,
    /// All that it shows of one table, if that lies side by side on a page.
    pub(super) run: Option<Batch>,
}

impl Delivery {
    /// The commits of `window`, for a watcher that has read up to `cursor`.
    pub(super) fn new(topic: &Topic, window: Window, cursor: u64) -> Self {
        let ends = window.commits().next().zip(window.newest(1).next());
        Self(ManuallyDrop::new(Some(Box::new(Contents {
            topic: topic.id,
            cursors: cursor..window.first,
            small: window.is_small(),
            position: ends.map(|(_, newest)| newest.position).unwrap_or_default(),
            selection: topic.selection.clone(),
            run: ends.and_then(|(oldest, newest)| one_run(&topic.selection, oldest, newest)),
            window,
        }))))
    }

    /// The thread's spare, if it is just what a watcher at `cursor` is owed.
    #[inline]
    pub(super) fn reuse(topic: u64, cursor: u64, last: u64) -> Option<Self> {
        let spare = SPARE.try_with(Cell::take).ok()??;
        if spare.topic == topic && spare.window.last == last && spare.cursors.contains(&cursor) {
            return Some(Self(ManuallyDrop::new(Some(spare))));
        }
        discard(spare);
        None
    }

    #[inline]
    pub(super) fn contents(&self) -> &Contents {
        static NOTHING: LazyLock<Contents> = LazyLock::new(Contents::default);
        self.0.as_deref().unwrap_or_else(|| &NOTHING)
    }
}

impl Drop for Delivery {
    #[inline(always)]
    fn drop(&mut self) {
        let mut unwanted = self.0.take();
        if unwanted.as_ref().is_some_and(|contents| contents.small) {
            let _thread_is_ending =
                SPARE.try_with(|spare| unwanted = spare.replace(unwanted.take()));
        }
        if let Some(contents) = unwanted {
            discard(contents);
        }
    }
}

fn one_run(selection: &Selection, oldest: &Commit, newest: &Commit) -> Option<Batch> {
    if selection.filter().is_some() {
        return None;
    }
    let shown = |batch: &&Batch| selection.includes(batch.table, batch.page.is_private());
    let start = oldest.batches.iter().find(shown)?;
    let end = (newest.batches.iter()).find(|end| Arc::ptr_eq(&end.page, &start.page))?;
    let slots = start.slots.start..end.slots.end;
    Some(Batch {
        slots,
        ..start.clone()
    })
}

/// Out of line, to keep its callers small enough to inline.
#[cold]
#[inline(never)]
fn discard(contents: Box<Contents>) {
    drop(contents);
}

pub(super) fn forget_spare() {
    let _forgotten = SPARE.try_with(Cell::take);
}
