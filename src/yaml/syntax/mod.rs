//! Parses YAML text.
//!
//! `parser` reads the structure with a `cursor`. It leaves the text of scalars to `styles`, and
//! anchors and tags to `properties`. `tree` builds nodes from the parser's output, and gives each
//! scalar its type with `scalar` or `tagged`.

mod cursor;
mod parser;
mod properties;
mod scalar;
mod styles;
mod tagged;
mod tree;

pub(super) use parser::documents;
