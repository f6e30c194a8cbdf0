//! The contents of a `Changes` event, and their reuse from one watcher to the next.
//!
//! Taking and releasing even one reference count costs more than all the rest of a read, and
//! threads would fight over it. So a dropped event leaves its contents with the thread, and the
//! next watcher that is owed the same commit takes them over without any atomic operation.
//!
//! A thread thus keeps the rows of at most one segment of the log alive, until it next reads or drops
//! a watcher, drops a state, or ends.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use super::log::{Commits, SEGMENT_SIZE, Window};
use super::selection::Selection;
use super::topic::Topic;
use crate::store::{Batch, Position};

thread_local! {
    static SPARE: Cell<Option<Box<Contents>>> = const { Cell::new(None) };
}

/// Empty only once it is dropped. With no drop glue for the field, that is small enough to inline.
#[derive(Clone)]
pub(super) struct Delivery(ManuallyDrop<Option<Box<Contents>>>);

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// The id of the topic that it was made for.
    topic: u64,
    /// It is right for any cursor from `after` to just before the version `last`.
    after: u64,
    last: u64,
    pub(super) position: Position,
    pub(super) selection: Selection,
    /// How many commits it spans.
    pub(super) commits: u64,
    /// They are in a window, or else there is one small commit and these are its batches.
    window: Option<Arc<Window>>,
    /// A batch that is shown whole.
    pub(super) first_batch: Option<Batch>,
    other_batches: SmallVec<[Batch; 1]>,
}

impl Contents {
    /// The batches of the last `commits` commits.
    pub(super) fn batches(&self, commits: u64) -> impl Iterator<Item = &Batch> {
        let first = (self.last + 1).saturating_sub(commits);
        let logged = (self.window.as_ref()).map_or_else(Commits::default, |w| w.commits(first, self.last));
        let held = self.first_batch.iter().chain(&self.other_batches);
        held.chain(logged.flat_map(|commit| &commit.batches))
    }
}

impl Delivery {
    /// The versions `first` to `last` of `window`, for a watcher that has read up to `cursor`.
    /// It gives `None` if the window does not hold them all.
    pub(super) fn new(
        topic: &Topic,
        window: Arc<Window>,
        cursor: u64,
        (first, last): (u64, u64),
    ) -> Option<Self> {
        let commit = window.get(last).filter(|_| window.reaches_back_to(first))?;
        let mut contents = Box::new(Contents {
            topic: topic.id,
            after: cursor,
            last,
            position: commit.position,
            selection: topic.selection.clone(),
            commits: last - first + 1,
            ..Contents::default()
        });
        if first == last && commit.len() <= SEGMENT_SIZE {
            let selection = &topic.selection;
            let mut shown = (commit.batches.iter())
                .filter(|batch| selection.includes(batch.table, batch.page.is_private()))
                .cloned();
            if selection.filter().is_none() {
                contents.first_batch = shown.next();
            }
            contents.other_batches.extend(shown);
        } else {
            contents.window = Some(window);
        }
        Some(Self(ManuallyDrop::new(Some(contents))))
    }

    /// The thread's spare, if it is just what a watcher at `cursor` is owed.
    #[inline]
    pub(super) fn reuse(topic: u64, cursor: u64, last: u64) -> Option<Self> {
        let spare = SPARE.try_with(Cell::take).ok()??;
        let fits = spare.topic == topic && spare.last == last && spare.after <= cursor;
        if fits {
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
        if unwanted.as_ref().is_some_and(|contents| contents.window.is_none()) {
            let _thread_is_ending = SPARE.try_with(|spare| unwanted = spare.replace(unwanted.take()));
        }
        if let Some(contents) = unwanted {
            discard(contents);
        }
    }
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
