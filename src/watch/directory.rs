//! Where each value of an index is in a large commit. Without it, every watcher of one value
//! would scan the whole commit, and a commit that touches them all would cost the square.

use crate::store::{Batch, Index, Key, Record};

/// A batch of at most this many edits is quicker to scan.
const SMALL: usize = 64;

/// Each value that an old or a new row is listed under, beside that edit's slot, in order.
struct Directory<V> {
    values: Vec<V>,
    slots: Vec<usize>,
}

/// The slots of a batch whose old or new row is listed under `value`, unless the batch is small.
/// The first watcher to ask sorts the batch out for all the others.
pub(super) fn slots_under<'a, R: Record, V: Key>(
    batch: &'a Batch,
    index: Index<R, V>,
    value: &V,
) -> Option<&'a [usize]> {
    if batch.slots.len() <= SMALL {
        return None;
    }
    let key = (batch.slots.start, index.name());
    let directory = (batch.page.memo()).recall(key, || Directory::of(batch, index))?;
    let start = directory.values.partition_point(|other| other < value);
    let end = directory.values.partition_point(|other| other <= value);
    directory.slots.get(start..end)
}

impl<V: Key> Directory<V> {
    fn of<R: Record>(batch: &Batch, index: Index<R, V>) -> Self {
        let page = batch.page.typed::<R>().unwrap_or_default();
        let edits =
            (batch.slots.clone()).filter_map(|slot| Some((slot, &page.get(slot)?.get()?.1)));
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for (slot, edit) in edits {
            for row in [&edit.old, &edit.new] {
                index.extract(row.as_deref(), &mut values);
                entries.extend(values.drain(..).map(|value| (value, slot)));
            }
        }
        entries.sort_unstable();
        entries.dedup();
        let (values, slots) = entries.into_iter().unzip();
        Self { values, slots }
    }
}
