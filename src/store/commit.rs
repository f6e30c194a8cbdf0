//! A commit as it is remembered: its old and new rows, table by table.
//!
//! Consecutive commits to one table write their edits side by side on a shared page. A reader of
//! many commits then learns the page's type once, and runs through it as through an array.

use std::any::Any;
use std::iter;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use smallvec::SmallVec;

use super::memo::Memo;
use super::{DynKey, DynRow, Edit, Position, Record, Revision, Row, TableId};

const READ_AHEAD: usize = 16;

pub(crate) struct Commit {
    pub(crate) parent: Position,
    pub(crate) position: Position,
    /// In table order.
    pub(crate) batches: SmallVec<[Batch; 1]>,
}

impl Commit {
    /// How many rows it changed.
    pub(crate) fn len(&self) -> usize {
        self.batches.iter().map(|batch| batch.slots.len()).sum()
    }
}

/// One commit's edits to one table, in key order.
#[derive(Clone)]
pub(crate) struct Batch {
    pub(crate) table: TableId,
    pub(crate) page: Arc<dyn AnyPage>,
    /// Where they are on the page.
    pub(crate) slots: Range<usize>,
}

/// Empty until its edit is made. A page fills from the front, in the order of revisions.
pub(crate) type Slot<R> = OnceLock<(Revision, Edit<<R as Record>::Key, R>)>;

struct Page<R: Record>(Vec<Slot<R>>, Memo);

pub(crate) type DynEdit<'a> = (
    Revision,
    &'a dyn DynKey,
    Option<&'a dyn DynRow>,
    Option<&'a dyn DynRow>,
);

/// A [`Page`] of any table.
pub(crate) trait AnyPage: Any + Send + Sync {
    fn table(&self) -> &'static str;
    fn is_private(&self) -> bool;
    fn memo(&self) -> &Memo;
    /// The revision, key, old row and new row of one edit.
    fn edit(&self, slot: usize) -> Option<DynEdit<'_>>;
    /// Drops as many slots as `budget` pays for, and tells how many are left.
    fn shed(&mut self, budget: &mut usize) -> usize;
}

impl dyn AnyPage {
    #[inline]
    pub(crate) fn typed<R: Record>(&self) -> Option<&[Slot<R>]> {
        let page = (self as &dyn Any).downcast_ref::<Page<R>>()?;
        Some(&page.0)
    }
}

impl<R: Record> AnyPage for Page<R> {
    fn table(&self) -> &'static str {
        R::TABLE
    }

    fn is_private(&self) -> bool {
        R::PRIVATE
    }

    fn memo(&self) -> &Memo {
        &self.1
    }

    fn edit(&self, slot: usize) -> Option<DynEdit<'_>> {
        let (revision, Edit { key, old, new }) = self.0.get(slot)?.get()?;
        let (old, new) = (old.as_ref(), new.as_ref());
        Some((
            *revision,
            key,
            old.map(|row| row as _),
            new.map(|row| row as _),
        ))
    }

    fn shed(&mut self, budget: &mut usize) -> usize {
        let count = self.0.len().min(*budget);
        *budget -= count;
        self.0.truncate(self.0.len() - count);
        // These rows are long out of the cache. Read together, their misses overlap.
        if self.0.len().is_multiple_of(READ_AHEAD) {
            let next = self
                .0
                .iter()
                .rev()
                .take(READ_AHEAD)
                .filter_map(OnceLock::get);
            let rows = next.flat_map(|(_, edit)| edit.old.iter().chain(&edit.new));
            rows.for_each(Row::read_ahead);
        }
        self.0.len()
    }
}

/// Where a commit is to be remembered.
#[derive(Clone, Copy)]
pub(crate) struct Space {
    /// The commits of one group are forgotten together, so only they may share a page.
    pub(crate) group: u64,
    /// How many more edits the group may get, this commit's included.
    pub(crate) room: usize,
}

/// Where a table's next edits go. It keeps no page alive.
pub(super) struct Pen<R: Record> {
    page: Weak<Page<R>>,
    used: usize,
    group: u64,
    /// How many edits the table has in that group, which is the guess at how many will follow.
    written: usize,
}

impl<R: Record> Pen<R> {
    pub(super) fn new() -> Self {
        Self {
            page: Weak::new(),
            used: 0,
            group: 0,
            written: 0,
        }
    }

    /// Writes all of `edits` on one page.
    pub(super) fn write(
        &mut self,
        table: TableId,
        revision: Revision,
        edits: impl ExactSizeIterator<Item = Edit<R::Key, R>>,
        space: Space,
    ) -> Batch {
        let (count, expected) = (edits.len(), self.written.min(space.room));
        if self.group != space.group {
            *self = Self {
                group: space.group,
                ..Self::new()
            };
        }
        let current = self.page.upgrade();
        let roomy = current.filter(|page| self.used + count <= page.0.len());
        let page = roomy.unwrap_or_else(|| {
            let slots = iter::repeat_with(OnceLock::new).take(count.max(expected));
            let page = Arc::new(Page(slots.collect(), Memo::default()));
            (self.page, self.used) = (Arc::downgrade(&page), 0);
            page
        });
        let slots = self.used..self.used + count;
        (self.used, self.written) = (slots.end, self.written + count);
        for (slot, edit) in page.0.iter().skip(slots.start).zip(edits) {
            slot.get_or_init(|| (revision, edit));
        }
        Batch { table, page, slots }
    }
}
