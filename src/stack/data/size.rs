//! How deep a value nests, and how much memory it takes as a [`serde_json::Value`].

/// No value nests deeper, whatever the limits say. That bounds every recursion over values, and
/// leaves room for the row around one within the 256 levels that an encoded row may have.
pub(crate) const MAX_DEPTH: usize = 200;

/// Not `size_of`, which serde_json's features change. Refusals and stored bytes depend on it.
const VALUE_BYTES: usize = 32;

/// What the smallest map with an entry takes, since a B-tree's node has room for eleven.
pub(crate) const MAP_BYTES: usize = 11 * (24 + VALUE_BYTES);

/// What a string takes besides its text, with the allocator's own share.
pub(crate) const TEXT_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Size {
    /// 0 for a scalar.
    pub(crate) depth: usize,
    pub(crate) bytes: usize,
}

impl Size {
    pub(super) const SCALAR: Self = Self::new(0, 0);
    pub(super) const EMPTY_LIST: Self = Self::new(1, 0);
    pub(super) const EMPTY_MAP: Self = Self::new(1, MAP_BYTES);

    const fn new(depth: usize, heap: usize) -> Self {
        let bytes = VALUE_BYTES + heap;
        Self { depth, bytes }
    }

    pub(super) fn of_text(text: &str) -> Self {
        Self::new(0, TEXT_BYTES + text.len())
    }

    /// The size of this list or map with one more item.
    pub(super) fn with(self, item: Self) -> Self {
        Self {
            depth: self.depth.max(item.depth + 1),
            bytes: self.bytes.saturating_add(item.bytes),
        }
    }
}
