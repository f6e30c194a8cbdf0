//! How tables are numbered.

/// A table's number in its state. Tables are numbered by name, so the order of registration has no
/// visible effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableId(pub(in crate::store) usize);

impl TableId {
    /// Tables are numbered from 0, with no gaps.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0
    }
}
