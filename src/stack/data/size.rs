//! How deep a value nests, and how much memory it takes as a [`serde_json::Value`].

/// The most that a value can nest, whatever the limits say. This bounds every recursion over
/// values, and leaves room for the enclosing row within the 256 levels that an encoded row may
/// have.
pub(crate) const MAX_DEPTH: usize = 200;

/// The size of one value. This is not `size_of`, which varies with serde_json's features, because
/// errors and stored bytes depend on the number.
const VALUE_BYTES: usize = 32;

/// The size of the smallest non-empty map. A B-tree node has room for eleven entries.
pub(crate) const MAP_BYTES: usize = 11 * (24 + VALUE_BYTES);

/// The size of a string apart from its text, including allocator overhead.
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
