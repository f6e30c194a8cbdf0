//! Sorting for code that is generic over a record or a key.
//!
//! The standard library compiles several kilobytes of sorting code for each type of item and each
//! comparison. The built-in tables would need hundreds of copies, which would take a sixth of the
//! crate's build. So this module sorts positions with one copy, and then moves the items.

use std::cmp::Ordering;

use smallvec::SmallVec;

/// Sorts `items`, and keeps equal ones in their order.
pub(crate) fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    if items.len() < 2 {
        return;
    }
    let mut sources = sorted_positions(items.len(), &|a, b| compare(&items[a], &items[b]));
    // Follow each cycle of the permutation. A position that is done is its own source.
    for start in 0..items.len() {
        let mut at = start;
        loop {
            let source = std::mem::replace(&mut sources[at], at);
            if source == start {
                break;
            }
            items.swap(at, source);
            at = source;
        }
    }
}

#[inline(never)]
fn sorted_positions(
    count: usize,
    compare: &dyn Fn(usize, usize) -> Ordering,
) -> SmallVec<[usize; 16]> {
    let mut positions = SmallVec::from_iter(0..count);
    positions.sort_by(|a, b| compare(*a, *b));
    positions
}
