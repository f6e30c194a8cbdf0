//! The tree's own source files, which need nothing else of the crate. The public API does not
//! expose the shape that these tests check.
#![allow(dead_code, clippy::module_inception)]

#[path = "../../../src/store/table/search.rs"]
mod search;
#[path = "../../../src/store/table/tree.rs"]
mod tree;
#[path = "../../../src/store/table/tree_range.rs"]
mod tree_range;

mod shape;
