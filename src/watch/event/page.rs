//! A large snapshot, a part at a time.

use std::collections::VecDeque;
use std::fmt;

use serde::{Serialize, Serializer};

use super::baseline::Baseline;
use super::change::{AnyChange, Change};
use super::changes::{Rows, any_changes};
use super::kinds::serialize_event;
use crate::store::{Position, Record};
use crate::watch::log::{Part, Parts};
use crate::watch::route::Pager;

impl Baseline {
    /// Splits the baseline into pages of at most `rows` rows, so that no single message has to hold
    /// them all. There is always at least one page. A size of 0 counts as 1.
    ///
    /// ```
    /// # #[cfg(feature = "fleet")] {
    /// use orchstate::{Event, MachineSpec, State};
    ///
    /// let state = State::new();
    /// for _ in 0..5 {
    ///     state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
    /// }
    /// let Event::Snapshot(baseline) = state.watch_all().recv()? else { unreachable!() };
    /// let pages: Vec<_> = baseline.pages(2).collect();
    /// assert!(pages.iter().map(|page| page.iter().count()).eq([2, 2, 1]));
    /// assert!(pages[2].is_last() && pages[2].position() == baseline.position());
    /// # }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    pub fn pages(&self, rows: usize) -> Pages {
        let pagers = self.selection.iter().cloned();
        let mut pages = Pages {
            pagers: pagers
                .map(|selector| selector.pager(self.snapshot().clone()))
                .collect(),
            rows: rows.max(1),
            position: self.position(),
            next: None,
            is_first: true,
        };
        pages.next = Some(pages.fill());
        pages
    }
}

/// An iterator over the pages of a [`Baseline`]. It is owned, so you can keep it and send pages as
/// a slow client takes them. It holds the snapshot until the last page is made.
#[must_use = "pages are made as they are asked for"]
pub struct Pages {
    /// The pagers of the tables that may have rows left.
    pagers: VecDeque<Pager>,
    rows: usize,
    position: Position,
    /// The next page, built in advance to learn whether the current page is the last.
    next: Option<Parts>,
    is_first: bool,
}

impl Pages {
    fn fill(&mut self) -> Parts {
        let (mut parts, mut room) = (Parts::new(), self.rows);
        while room > 0
            && let Some(pager) = self.pagers.front_mut()
        {
            let more = pager(room);
            if more.is_empty() {
                self.pagers.pop_front();
            }
            room = room.saturating_sub(more.iter().map(Part::len).sum());
            parts.extend(more);
        }
        parts
    }
}

impl Iterator for Pages {
    type Item = Page;

    fn next(&mut self) -> Option<Page> {
        let parts = self.next.take()?;
        self.next = Some(self.fill()).filter(|next| !next.is_empty());
        Some(Page {
            parts,
            is_first: std::mem::take(&mut self.is_first),
            is_last: self.next.is_none(),
            snapshot: self.position,
        })
    }
}

impl fmt::Debug for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pages")
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

/// Some rows of a snapshot, all as added.
///
/// A page serializes as an [`Event`](crate::Event): the first page as a snapshot, and the others as
/// changes. A client that mirrors events therefore needs no extra code for pages. The field `more`
/// says whether another page follows.
#[derive(Clone)]
pub struct Page {
    parts: Parts,
    is_first: bool,
    is_last: bool,
    snapshot: Position,
}

impl Page {
    /// Whether this is the first page, which replaces all earlier events.
    #[must_use]
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether this page completes the snapshot.
    #[must_use]
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Where to [resume](crate::Watcher::resume). Resuming from any page but the last restarts the
    /// snapshot, so a client that is cut off halfway misses no row.
    #[must_use]
    pub fn position(&self) -> Position {
        match self.is_last {
            true => self.snapshot,
            false => Position::unknown(self.snapshot.revision()),
        }
    }

    /// The page's rows from the table of `R`.
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        Rows::new(&self.parts)
    }

    /// The page's rows from every table, by table name and then by key.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        any_changes(&self.parts)
    }
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = if self.is_first { "snapshot" } else { "changes" };
        serialize_event(
            serializer,
            kind,
            self.position(),
            Some(!self.is_last()),
            self.iter(),
        )
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = fmt::from_fn(|f| f.debug_list().entries(self.iter()).finish());
        f.debug_struct("Page")
            .field("is_first", &self.is_first)
            .field("is_last", &self.is_last())
            .field("rows", &rows)
            .finish()
    }
}
