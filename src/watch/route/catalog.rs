//! The watchers' operations on a table that need the type of its rows.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use smallvec::SmallVec;

use super::filter::WholeTable;
use super::hits::Hits;
use super::selector::{Selector, selector};
use crate::store::{Draft, Edit, Packing, Position, Record, Row, TableId, View, weigh};
use crate::watch::log::{Link, Shown, Sides, Slot, TableLog, Weight};

/// The tables of a state that is being built.
#[derive(Default)]
pub(crate) struct Catalog(Vec<Opener>);

/// Builds a table's entry. This is deferred because table ids are known only once all tables are
/// registered.
type Opener = Box<dyn FnOnce(&View) -> Option<Box<dyn LoggedTable>> + Send>;

impl Catalog {
    /// Adds a table. If `is_bookkeeping` is set, the table has no log until something watches it.
    pub(crate) fn add<R: Record>(&mut self, packing: Option<Packing<R>>, is_bookkeeping: bool) {
        self.push(packing, is_bookkeeping, !R::PRIVATE);
    }

    /// A retired table may share its name with another, so only its record type selects it.
    pub(crate) fn add_retired<R: Record>(&mut self) {
        self.push::<R>(None, true, false);
    }

    fn push<R: Record>(
        &mut self,
        packing: Option<Packing<R>>,
        is_bookkeeping: bool,
        is_public: bool,
    ) {
        self.0.push(Box::new(move |view| {
            Some(Box::new(TypedTable {
                id: view.table_id::<R>().ok()?,
                packing,
                is_bookkeeping,
                is_public,
            }))
        }));
    }

    /// Builds the entries, in order of table id.
    pub(in crate::watch) fn open(self, view: &View) -> Box<[Box<dyn LoggedTable>]> {
        let mut tables: Vec<_> = self.0.into_iter().filter_map(|open| open(view)).collect();
        tables.sort_by_key(|table| table.id());
        tables.dedup_by_key(|table| table.id());
        tables.into()
    }
}

pub(crate) trait LoggedTable: Send + Sync {
    fn id(&self) -> TableId;
    fn is_bookkeeping(&self) -> bool;
    /// The selector of all the table's rows, or `None` if the table is private.
    fn public(&self) -> Option<Arc<dyn Selector>>;
    /// Appends to `sizes`, for each of a draft's edits, roughly how many bytes the log would keep
    /// alive.
    fn weigh(&self, draft: &Draft, sizes: &mut SmallVec<[Weight; 8]>);
    /// Moves a draft's edits to the log, linked to the topics that they touch.
    fn append(&self, draft: &mut Draft, commit: Appended<'_, '_>, log: &mut TableLog);
}

pub(crate) struct Appended<'a, 'r> {
    pub(crate) position: Position,
    pub(crate) sizes: &'a [Weight],
    pub(crate) hits: &'a Hits<'r>,
}

struct TypedTable<R> {
    id: TableId,
    packing: Option<Packing<R>>,
    is_bookkeeping: bool,
    is_public: bool,
}

impl<R: Record> TypedTable<R> {
    fn weight(&self, Edit { key, old, new }: &Edit<R::Key, R>) -> Weight {
        let bytes = |row: &Option<Row<R>>| row.as_deref().map_or(0, |row| self.bytes(row));
        Weight {
            own: bytes(old).saturating_add(weigh(key)),
            shared: bytes(new),
        }
    }

    fn bytes(&self, row: &R) -> usize {
        if let Some(stated) = row.heap_bytes() {
            return size_of::<R>().saturating_add(stated);
        }
        let packed = (self.packing).and_then(|p| Some(((p.pack)(row)?, (p.shared_bytes)(row))));
        let (row, shared) = (packed.as_ref()).map_or((row, 0), |(row, shared)| (row, *shared));
        (size_of::<R>() + weigh(row)).saturating_add(shared)
    }
}

impl<R: Record> LoggedTable for TypedTable<R> {
    fn id(&self) -> TableId {
        self.id
    }

    fn is_bookkeeping(&self) -> bool {
        self.is_bookkeeping
    }

    fn public(&self) -> Option<Arc<dyn Selector>> {
        self.is_public.then(|| selector::<R>(self.id, WholeTable))
    }

    fn weigh(&self, draft: &Draft, sizes: &mut SmallVec<[Weight; 8]>) {
        // The commit may already be in the journal, so a panic in the host's `Serialize` must not
        // stop it.
        let weight = |edit| panic::catch_unwind(AssertUnwindSafe(|| self.weight(edit)));
        sizes.extend(
            draft
                .row_edits::<R>(self.id)
                .iter()
                .map(|edit| weight(edit).unwrap_or_default()),
        );
    }

    fn append(&self, draft: &mut Draft, commit: Appended<'_, '_>, log: &mut TableLog) {
        let (point, hits) = (commit.position.point(), commit.hits);
        let mut filtered = &hits.filtered[..];
        let edits = draft.take_edits::<R>(self.id).enumerate();
        let changes = edits.map(|(number, edit)| {
            let count = filtered.iter().take_while(|hit| hit.0 == number).count();
            let own = filtered.split_off(..count).unwrap_or_default();
            let mut weight = commit.sizes.get(number).copied().unwrap_or_default();
            weight.own = weight.own.saturating_add(own.len() * size_of::<Link>());
            (weight, (edit, own))
        });
        let (mut run, run_bytes) = (Shown::default(), hits.whole.len() * size_of::<Link>());
        log.append(changes, run_bytes, |(edit, own), address, ends_run| {
            run.add(address.slot(), Sides::BOTH);
            let (whole, touches) = match ends_run {
                true => (&hits.whole[..], std::mem::take(&mut run)),
                false => Default::default(),
            };
            let filtered = own.iter().map(|(_, topic, sides)| {
                let mut touch = Shown::default();
                touch.add(address.slot(), *sides);
                topic.link(address, touch)
            });
            let whole = whole.iter().map(|topic| topic.link(address, touches));
            let links = by_topic(whole.chain(filtered).collect());
            Slot::<R> { point, edit, links }
        });
    }
}

/// This function is not generic, so its sort is compiled only once.
fn by_topic(mut links: Box<[Link]>) -> Box<[Link]> {
    links.sort_unstable_by_key(|link| link.topic);
    links
}
