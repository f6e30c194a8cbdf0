//! The typed changes of an event: the inner loop of every watcher.

use std::{hint, slice};

use super::Change;
use super::delivery::Contents;
use super::lone::Lone;
use crate::store::{Record, Slot};

/// It runs through slots that are shown whole with no call, and leaves all else to [`Rest`].
pub(super) struct Rows<'a, R: Record> {
    /// If there is this, there is nothing else.
    lone: Option<&'a Lone<R>>,
    run: slice::Iter<'a, Slot<R>>,
    rest: Option<Rest<'a, R>>,
}

impl<'a, R: Record> Rows<'a, R> {
    #[inline(always)]
    pub(super) fn new(contents: &'a Contents) -> Self {
        match Lone::of(contents) {
            None => Self::in_log(contents),
            lone => Self {
                lone,
                ..Self::none()
            },
        }
    }

    #[inline(always)]
    pub(super) fn none() -> Self {
        Self {
            lone: None,
            run: [].iter(),
            rest: None,
        }
    }

    #[inline]
    pub(super) fn in_log(contents: &'a Contents) -> Self {
        Self {
            rest: Some(Rest {
                contents,
                candidates: &[],
                picked: None,
                opened: 0,
            }),
            ..Self::none()
        }
    }
}

impl<'a, R: Record> Iterator for Rows<'a, R> {
    type Item = Change<'a, R>;

    #[inline(always)]
    fn next(&mut self) -> Option<Change<'a, R>> {
        if let Some(lone) = self.lone.take() {
            return Some(lone.change());
        }
        if let Some(slot) = self.run.next() {
            return whole(slot);
        }
        // Moved out and back, so that the call does not force `run` into memory.
        let mut rest = self.rest.take()?;
        hint::cold_path();
        let (change, run) = rest.advance()?;
        (self.run, self.rest) = (run.iter(), Some(rest));
        Some(change)
    }

    #[inline(always)]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, start: B, mut step: F) -> B {
        if let Some(lone) = self.lone {
            return step(start, lone.change());
        }
        match self.rest {
            Some(rest) => rest.fold(self.run.as_slice(), start, step),
            None => start,
        }
    }
}

#[inline]
fn whole<R: Record>(slot: &Slot<R>) -> Option<Change<'_, R>> {
    let (revision, edit) = slot.get()?;
    Some(Change::of(*revision, edit))
}

struct Rest<'a, R: Record> {
    contents: &'a Contents,
    /// Slots of the current commit that a filter has yet to be asked about.
    candidates: &'a [Slot<R>],
    /// Or the places of those slots on their page, if they do not lie side by side.
    picked: Option<(&'a [usize], &'a [Slot<R>])>,
    /// The version of the last commit that was opened.
    opened: u64,
}

impl<'a, R: Record> Rest<'a, R> {
    /// Folds `run`, and then all that is left.
    #[inline(never)]
    fn fold<B>(
        mut self,
        mut run: &'a [Slot<R>],
        mut folded: B,
        mut step: impl FnMut(B, Change<'a, R>) -> B,
    ) -> B {
        loop {
            folded = run.iter().map_while(whole).fold(folded, &mut step);
            let Some((change, next_run)) = self.advance() else {
                return folded;
            };
            (folded, run) = (step(folded, change), next_run);
        }
    }

    /// The next change, and the slots after it that are shown whole.
    #[inline(never)]
    fn advance(&mut self) -> Option<(Change<'a, R>, &'a [Slot<R>])> {
        let selection = &self.contents.selection;
        if selection.filter().is_none() {
            let (slot, run) = self.open()?.split_first()?;
            return Some((whole(slot)?, run));
        }
        loop {
            let Some(slot) = (self.candidates.split_off_first()).or_else(|| self.next_picked())
            else {
                self.candidates = self.open()?;
                continue;
            };
            let mut change = whole(slot)?;
            if let Some(shown) = selection.sides(change.old, change.new, |row| row) {
                (change.old, change.new) = shown;
                return Some((change, &[]));
            }
        }
    }

    fn next_picked(&mut self) -> Option<&'a Slot<R>> {
        let (places, page) = self.picked.as_mut()?;
        page.get(*places.split_off_first()?)
    }

    /// The candidates of the next commit to the table and, with no filter to narrow them, those
    /// of the later commits on its page.
    fn open(&mut self) -> Option<&'a [Slot<R>]> {
        let (selection, last) = (&self.contents.selection, self.contents.position.revision());
        let window = &self.contents.window;
        if self.opened == window.last() {
            return None;
        }
        if let Some(run) = &self.contents.run
            && let Some(page) = run.page.typed::<R>()
        {
            self.opened = window.last();
            return page.get(run.slots.clone());
        }
        let (batch, page) = window.commits_after(self.opened).find_map(|commit| {
            (commit
                .batches
                .iter()
                .filter(|batch| selection.includes(batch.table, R::PRIVATE)))
            .find_map(|batch| Some((batch, batch.page.typed::<R>()?)))
        })?;
        let later = page.get(batch.slots.start..)?;
        let (candidates, newest) = match selection.filter() {
            Some(filter) => {
                let (run, picked) = filter.candidates(batch);
                self.picked = Some((picked, page));
                (page.get(run)?, later.first()?)
            }
            None => {
                let is_due = |slot: &Slot<R>| slot.get().is_some_and(|(at, _)| *at <= last);
                let due = match later.last() {
                    Some(slot) if is_due(slot) => later,
                    _ => later.get(..later.partition_point(is_due))?,
                };
                (due, due.last()?)
            }
        };
        // Within a window, versions and revisions keep step.
        let unopened = last.get().checked_sub(newest.get()?.0.get())?;
        self.opened = window.last().checked_sub(unopened)?;
        Some(candidates)
    }
}
