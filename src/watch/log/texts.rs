//! The JSON of a segment's changes, kept so that each is encoded once however many clients get it.
#![cfg_attr(not(feature = "json"), allow(dead_code, reason = "nothing encodes"))]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::address::{SLOTS, Sides};

/// How a log's bytes are shared between its rows, which the writer adds, and their texts, which
/// readers add.
pub(super) struct Budget {
    limit: usize,
    rows: AtomicUsize,
    texts: AtomicUsize,
    is_wanted: AtomicBool,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            rows: 0.into(),
            texts: 0.into(),
            is_wanted: false.into(),
        }
    }

    pub(super) fn set_rows(&self, bytes: usize) {
        self.rows.store(bytes, Relaxed);
    }

    pub(super) fn texts(&self) -> usize {
        self.texts.load(Relaxed)
    }

    /// Whether a log with `rows` bytes of rows should evict some. Once a reader has encoded any
    /// change, a quarter of the budget is kept free for the texts of new changes.
    pub(super) fn is_crowded(&self, rows: usize) -> bool {
        self.is_wanted.load(Relaxed)
            && rows.saturating_add(self.texts()) > self.limit - self.limit / 4
    }

    fn try_charge(&self, bytes: usize) -> bool {
        self.is_wanted.store(true, Relaxed);
        let room = self.limit.saturating_sub(self.rows.load(Relaxed));
        let add = |texts: usize| texts.checked_add(bytes).filter(|texts| *texts <= room);
        self.texts.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

/// A change has one text with its old row alone, one with its new row, and one with both.
type TextCells = [[OnceLock<Box<[u8]>>; 3]; SLOTS];

#[derive(Default)]
pub(crate) struct Texts {
    table: OnceLock<Box<TextCells>>,
    /// The log's budget and the bytes charged to it. `None` when the segment is not in a log.
    charge: Mutex<Option<(Arc<Budget>, usize)>>,
}

impl Texts {
    pub(super) fn within(budget: &Arc<Budget>) -> Self {
        Self {
            table: OnceLock::new(),
            charge: Mutex::new(Some((Arc::clone(budget), 0))),
        }
    }

    #[inline]
    pub(crate) fn get(&self, slot: usize, sides: Sides) -> Option<&[u8]> {
        Some(cell(self.table.get()?, slot, sides)?.get()?)
    }

    /// Caches a text, if the segment is in a log that has room for it.
    pub(crate) fn offer(&self, slot: usize, sides: Sides, text: &[u8]) {
        let mut charge = self.charge.lock();
        let bytes = text.len() + self.table.get().map_or(size_of::<TextCells>(), |_| 0);
        if let Some((budget, taken)) = &mut *charge
            && self.get(slot, sides).is_none()
            && budget.try_charge(bytes)
        {
            *taken += bytes;
            let cell = cell(self.table.get_or_init(Box::default), slot, sides);
            cell.map(|cell| cell.get_or_init(|| text.into()));
        }
    }

    /// Refunds the charged bytes to the budget. Call this when the segment is evicted.
    pub(super) fn leave(&self) {
        if let Some((budget, taken)) = self.charge.lock().take() {
            budget.texts.fetch_sub(taken, Relaxed);
        }
    }
}

#[inline]
fn cell(table: &TextCells, slot: usize, sides: Sides) -> Option<&OnceLock<Box<[u8]>>> {
    let shown = usize::from(sides.old) + 2 * usize::from(sides.new);
    table.get(slot)?.get(shown.checked_sub(1)?)
}
