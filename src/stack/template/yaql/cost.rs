//! The cost of each kind of work, in bytes of the budget. Work that takes only time costs about one
//! byte for every two nanoseconds. Nothing is refunded, so the budget bounds both memory and time.

/// The cost of a call, and of each of its arguments.
pub(super) const CALL: usize = 32;
/// The cost of reading the next item of a collection.
pub(super) const PULL: usize = 16;
/// The cost of a list, a dictionary, a frame or a stream, excluding its contents.
pub(super) const OBJECT: usize = 128;
pub(super) const ITEM: usize = 32;
pub(super) const ENTRY: usize = 96;

/// The share of the depth limit that a call uses. `PULL_DEPTH` is the share for reading a lazy
/// collection.
pub(super) const CALL_DEPTH: usize = 2;
pub(super) const PULL_DEPTH: usize = 1;
