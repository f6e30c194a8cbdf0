//! The contents of a `Changes` event.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::lone::LoneCell;
use super::selection::Selection;
use super::spare::{self, Tag};
use super::topic::TopicId;
use super::window::Window;
use crate::store::{Batch, Commit, Position};

/// What a watcher is owed: the touches of a topic after `cursor`, up to `last`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Due {
    pub(super) topic: TopicId,
    pub(super) cursor: u64,
    pub(super) last: u64,
}

impl Due {
    /// No watcher is ever owed this.
    pub(super) const NOTHING: Self = Self {
        topic: TopicId::NONE,
        cursor: u64::MAX,
        last: 0,
    };
}

/// Empty only once it is dropped. With no drop glue for the field, that is small enough to inline.
pub(super) struct Delivery(ManuallyDrop<Option<Box<Contents>>>);

pub(super) struct Contents {
    pub(super) tag: Tag,
    /// The topic that it was made for, and the cursors that it is right for.
    topic: TopicId,
    cursors: Range<u64>,
    pub(super) window: Window,
    pub(super) position: Position,
    pub(super) selection: Selection,
    /// All that it shows of one table, if that lies side by side on a page.
    pub(super) run: Option<Batch>,
    pub(super) lone: LoneCell,
}

impl Delivery {
    #[inline]
    pub(super) fn contents(&self) -> &Contents {
        self.0.as_deref().unwrap_or_else(|| Contents::nothing())
    }
}

impl From<Box<Contents>> for Delivery {
    #[inline(always)]
    fn from(contents: Box<Contents>) -> Self {
        Self(ManuallyDrop::new(Some(contents)))
    }
}

impl Clone for Delivery {
    fn clone(&self) -> Self {
        let contents = self.contents();
        let mut copy = Contents::empty(contents.selection.clone());
        copy.window.clone_from(&contents.window);
        copy.complete();
        copy.into()
    }
}

impl Drop for Delivery {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(contents) = self.0.take() {
            spare::give_back(contents);
        }
    }
}

impl Contents {
    /// The window is filled in place, as moving it would be a fifth of a read. Then call
    /// [`complete`](Self::complete).
    #[inline]
    pub(super) fn empty(selection: Selection) -> Box<Self> {
        Box::new(Self {
            tag: Tag::SINGLE_USE,
            topic: TopicId::NONE,
            cursors: 0..0,
            window: Window::default(),
            position: Position::default(),
            selection,
            run: None,
            lone: LoneCell::new(),
        })
    }

    /// Works out what follows from the window.
    pub(super) fn complete(&mut self) {
        let ends = [self.window.first(), self.window.last()].map(|end| self.window.commit(end));
        if let [Some(oldest), Some(newest)] = ends {
            self.position = newest.position;
            self.run = one_run(&self.selection, oldest, newest);
        }
    }

    /// Has it kept, once it is dropped, for the next watcher that is owed what was `due`.
    pub(super) fn share(&mut self, due: Due) {
        if self.window.is_small() {
            self.tag = Tag::unique();
            (self.topic, self.cursors) = (due.topic, due.cursor..self.window.first());
            spare::expect(self);
        }
    }

    #[cold]
    #[inline(never)]
    fn nothing() -> &'static Self {
        static NOTHING: LazyLock<Box<Contents>> =
            LazyLock::new(|| Contents::empty(Selection::Nothing));
        &NOTHING
    }

    pub(super) fn holds(&self, due: Due) -> bool {
        self.topic == due.topic
            && self.window.last() == due.last
            && self.cursors.contains(&due.cursor)
    }

    /// Whether it may still be of use, and keeps no more of a log alive than `newer` does.
    pub(super) fn keeps_well_beside(&self, newer: &Self) -> bool {
        (self.topic != newer.topic || self.window.last() == newer.window.last())
            && self.window.lies_in_segments_of(&newer.window)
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
