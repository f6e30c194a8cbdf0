//! A parsed expression.

use smol_str::SmolStr;

pub(super) enum Node {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(SmolStr),
    /// A bare word. It is text, and can also name an argument.
    Word(SmolStr),
    /// `$1`, `$2` and so on, counted from 0. `$` is the first.
    Positional(usize),
    /// `$name`.
    Named(SmolStr),
    Call(Box<Call>),
}

/// A call of a function, a method or an operator.
pub(super) struct Call {
    /// The byte offset of the call's name in the expression.
    pub(super) offset: usize,
    pub(super) name: SmolStr,
    pub(super) form: Form,
    /// A method's receiver comes first. `None` is an argument that is skipped, as in `f(a,,c)`.
    pub(super) positional: Vec<Option<Node>>,
    /// The arguments that are written as `key => value`.
    pub(super) pairs: Vec<(Node, Node)>,
    /// Whether a first argument that is null makes the result null, as after `?.`.
    pub(super) passes_null: bool,
    /// The depth of the call tree, including this call.
    pub(super) depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Function,
    Method,
}

impl Node {
    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Call(call) => call.depth,
            _ => 0,
        }
    }
}
