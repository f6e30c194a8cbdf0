//! Parses an expression into a tree of calls.

mod lexer;
mod parser;
mod tree;

pub(super) use lexer::unescape;
pub(super) use parser::parse;
pub(super) use tree::{Call, Form, Node};
