//! The typed changes of an event: the inner loop of every watcher.

use std::slice;

use super::Change;
use super::delivery::Contents;
use crate::store::{Edit, Record, Slot};

/// It runs through slots that are shown whole with no call, and leaves all else to [`Rest`].
pub(super) struct Rows<'a, R: Record> {
    run: slice::Iter<'a, Slot<R>>,
    rest: Option<Rest<'a, R>>,
}

impl<'a, R: Record> Rows<'a, R> {
    #[inline]
    pub(super) fn new(contents: &'a Contents) -> Self {
        let run = (contents.run.as_ref())
            .and_then(|batch| batch.page.typed::<R>()?.get(batch.slots.clone()));
        Self {
            run: run.unwrap_or_default().iter(),
            rest: run.is_none().then_some(Rest {
                contents,
                candidates: &[],
                picked: None,
                commits: contents.window.len(),
            }),
        }
    }
}

impl<'a, R: Record> Iterator for Rows<'a, R> {
    type Item = Change<'a, R>;

    #[inline(always)]
    fn next(&mut self) -> Option<Change<'a, R>> {
        if let Some(slot) = self.run.next() {
            return whole(slot);
        }
        // Moved out and back, so that the call does not force `run` into memory.
        let mut rest = self.rest.take()?;
        let (change, run) = rest.advance()?;
        (self.run, self.rest) = (run.iter(), Some(rest));
        Some(change)
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, start: B, mut step: F) -> B {
        let mut folded = self.run.map_while(whole).fold(start, &mut step);
        if let Some(mut rest) = self.rest {
            while let Some((change, run)) = rest.advance() {
                folded = step(folded, change);
                folded = run.iter().map_while(whole).fold(folded, &mut step);
            }
        }
        folded
    }
}

#[inline]
fn whole<R: Record>(slot: &Slot<R>) -> Option<Change<'_, R>> {
    let (revision, Edit { key, old, new }) = slot.get()?;
    Some(Change {
        revision: *revision,
        key,
        old: old.as_ref(),
        new: new.as_ref(),
    })
}

struct Rest<'a, R: Record> {
    contents: &'a Contents,
    /// Slots of the current commit that a filter has yet to be asked about.
    candidates: &'a [Slot<R>],
    /// Or the places of those slots on their page, if they do not lie side by side.
    picked: Option<(&'a [usize], &'a [Slot<R>])>,
    /// How many commits are not yet opened.
    commits: u64,
}

impl<'a, R: Record> Rest<'a, R> {
    /// The next change, and the slots after it that are shown whole.
    #[inline(never)]
    fn advance(&mut self) -> Option<(Change<'a, R>, &'a [Slot<R>])> {
        let selection = &self.contents.selection;
        loop {
            let Some(slot) = (self.candidates.split_off_first()).or_else(|| self.next_picked())
            else {
                self.candidates = self.open()?;
                continue;
            };
            let mut change = whole(slot)?;
            if selection.filter().is_none() {
                return Some((change, std::mem::take(&mut self.candidates)));
            }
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
        let (batch, page) = self
            .contents
            .window
            .newest(self.commits)
            .find_map(|commit| {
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
        self.commits = last.get().checked_sub(newest.get()?.0.get())?;
        Some(candidates)
    }
}
