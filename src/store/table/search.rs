//! Searching the short, sorted slices of tree nodes and edit lists.
//!
//! Each function chooses its method by the key type `K`. A key that owns memory, such as a string,
//! is expensive to compare, so it gets a binary search. Other keys get a linear search, in strides
//! of four and then in single steps. The loads of a linear search are independent, so their cache
//! misses overlap.

use std::cmp::Ordering;
use std::mem;

/// Returns the index of `key` in `items`, or the index at which it would be inserted.
#[inline]
pub(super) fn find<K: Ord, T>(
    items: &[T],
    key_of: impl Fn(&T) -> &K,
    key: &K,
) -> Result<usize, usize> {
    if mem::needs_drop::<K>() || items.len() > MAX_LINEAR_SEARCH {
        return bisect(items, |item| key_of(item).cmp(key));
    }
    let at = stride(items, |item| key_of(item) < key);
    match items.get(at) {
        Some(item) if key_of(item) == key => Ok(at),
        _ => Err(at),
    }
}

/// Counts the leading items for which `before` is true.
#[inline]
pub(super) fn count_while<K, T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    if !mem::needs_drop::<K>() && items.len() <= MAX_LINEAR_SEARCH {
        return stride(items, before);
    }
    let order = |item: &T| match before(item) {
        true => Ordering::Less,
        false => Ordering::Greater,
    };
    let (Ok(at) | Err(at)) = bisect(items, order);
    at
}

/// Like [`count_while`], but faster for small counts. It finds the end of a range from its start,
/// and most ranges have at most one entry.
#[inline]
pub(super) fn count_few_while<K, T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    const FEW: usize = 2;
    let few = (items.iter().take(FEW)).take_while(|item| before(item));
    match few.count() {
        FEW => FEW + count_while::<K, T>(items.get(FEW..).unwrap_or_default(), before),
        count => count,
    }
}

/// A longer slice is bisected, whatever its keys.
const MAX_LINEAR_SEARCH: usize = 32;

#[inline]
fn stride<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut at = 0;
    while items.get(at + 3).is_some_and(&before) {
        at += 4;
    }
    while items.get(at).is_some_and(&before) {
        at += 1;
    }
    at
}

/// Unlike `binary_search_by`, this stops at an equal item, and compares no item twice.
#[inline]
fn bisect<T>(items: &[T], order: impl Fn(&T) -> Ordering) -> Result<usize, usize> {
    let (mut start, mut end) = (0, items.len());
    while start < end {
        let middle = (start + end) / 2;
        match items.get(middle).map_or(Ordering::Greater, &order) {
            Ordering::Less => start = middle + 1,
            Ordering::Equal => return Ok(middle),
            Ordering::Greater => end = middle,
        }
    }
    Err(start)
}
