//! The contents of a `Changes` event, and their reuse from one watcher to the next.
//!
//! Taking and releasing even one reference count costs more than all the rest of a read, and
//! threads would fight over it. So a dropped event leaves its contents with the thread, and the
//! next watcher that is owed the same commit takes them over without any atomic operation.
//!
//! A thread thus keeps at most one small commit alive, until it next reads or drops a watcher,
//! drops a state, or ends.

use std::cell::Cell;
use std::sync::Arc;

use super::log::{Commits, Window};
use super::selection::Selection;
use super::topic::Topic;
use crate::store::Commit;

/// The most row changes that a thread keeps alive.
const SMALL_COMMIT: usize = 32;

thread_local! {
    static SPARE: Cell<Option<Box<Contents>>> = const { Cell::new(None) };
}

/// Empty only while it is being dropped.
#[derive(Clone)]
pub(super) struct Delivery(Option<Box<Contents>>);

#[derive(Clone)]
struct Contents {
    /// The id of the topic that it was made for.
    topic: u64,
    /// It is right for any cursor from `after` to just before `last`.
    after: u64,
    last: u64,
    selection: Selection,
    span: Span,
}

#[derive(Clone)]
enum Span {
    Small(Commit),
    /// The window holds every version from `first` to the last.
    Window { window: Arc<Window>, first: u64 },
}

impl Delivery {
    /// The versions `first` to `last` of `window`, for a watcher that has read up to `cursor`.
    pub(super) fn new(topic: &Topic, window: Arc<Window>, cursor: u64, first: u64, last: u64) -> Self {
        let only = (first == last).then(|| window.get(last)).flatten();
        let span = match only.filter(|commit| commit.len() <= SMALL_COMMIT) {
            Some(commit) => Span::Small(commit.clone()),
            None => Span::Window { window, first },
        };
        Self(Some(Box::new(Contents {
            topic: topic.id,
            after: cursor,
            last,
            selection: topic.selection.clone(),
            span,
        })))
    }

    /// The thread's spare, if it is just what a watcher at `cursor` is owed.
    #[inline]
    pub(super) fn reuse(topic: u64, cursor: u64, last: u64) -> Option<Self> {
        if last <= cursor {
            return None;
        }
        let spare = SPARE.try_with(Cell::take).ok()??;
        let fits = spare.topic == topic && spare.last == last && spare.after <= cursor;
        fits.then(|| Self(Some(spare)))
    }

    /// The selection, and the commits as either one or many.
    #[inline]
    pub(super) fn parts(&self) -> (&Selection, Option<&Commit>, Commits<'_>) {
        let Some(contents) = &self.0 else {
            return (&Selection::Nothing, None, Commits::default());
        };
        match &contents.span {
            Span::Small(commit) => (&contents.selection, Some(commit), Commits::default()),
            Span::Window { window, first } => {
                let commits = window.commits(*first, contents.last);
                (&contents.selection, None, commits)
            }
        }
    }

    pub(super) fn last_commit(&self) -> Option<&Commit> {
        let contents = self.0.as_ref()?;
        match &contents.span {
            Span::Small(commit) => Some(commit),
            Span::Window { window, .. } => window.get(contents.last),
        }
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        let contents = self.0.take();
        if contents.as_ref().is_some_and(|c| matches!(c.span, Span::Small(_))) {
            let _replaced = SPARE.try_with(|spare| spare.replace(contents));
        }
    }
}

pub(super) fn forget_spare() {
    let _forgotten = SPARE.try_with(Cell::take);
}
