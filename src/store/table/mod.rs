//! How a table and its indexes are stored, and how a transaction's edits lie over them.

mod edits;
mod index_tree;
mod rows;
mod search;
mod sorting;
mod stored;
mod tree;

mod tree_diff;
mod tree_range;
mod unseen;

pub use rows::Found;

pub(crate) use edits::{Edit, Entries};
pub(crate) use rows::{Difference, TableRows};
pub(crate) use sorting::sort_by;

pub(super) use edits::{Layered, Reuse, RowTree};
pub(super) use index_tree::{AnyIndex, IndexTree};
pub(super) use rows::differences;
pub(super) use stored::{AnyTable, AnyTableDraft, KEPT_UNDO_CAPACITY, Table, TableDraft};
pub(super) use unseen::Unseen;
