//! The contents of a `Changes` event.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::lone::LoneCell;
use super::selection::Selection;
use super::spare::{self, Tag};
use super::topic::{Topic, TopicId};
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
        self.0.as_deref().unwrap_or_else(|| Contents::empty())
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
        Contents::new(contents.selection.clone(), contents.window.clone()).into()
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
    /// The commits of `window`, which are what is `due`.
    pub(super) fn for_topic(topic: &Topic, window: Window, due: Due) -> Box<Self> {
        let mut contents = Self::new(topic.selection.clone(), window);
        // A resumed watcher's backlog is no other's.
        let is_common = due.cursor < contents.window.first() && topic.is_crowded();
        if is_common && contents.window.is_small() {
            contents.tag = Tag::unique();
            (contents.topic, contents.cursors) = (topic.id, due.cursor..contents.window.first());
            spare::expect(&contents);
        }
        contents
    }

    fn new(selection: Selection, window: Window) -> Box<Self> {
        let ends = (window.commit(window.first())).zip(window.commit(window.last()));
        Box::new(Self {
            tag: Tag::SINGLE_USE,
            topic: TopicId::NONE,
            cursors: 0..0,
            position: ends.map(|(_, newest)| newest.position).unwrap_or_default(),
            run: ends.and_then(|(oldest, newest)| one_run(&selection, oldest, newest)),
            lone: LoneCell::new(),
            selection,
            window,
        })
    }

    #[cold]
    #[inline(never)]
    fn empty() -> &'static Self {
        static EMPTY: LazyLock<Box<Contents>> =
            LazyLock::new(|| Contents::new(Selection::Nothing, Window::default()));
        &EMPTY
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
