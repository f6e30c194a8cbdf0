//! A parsed expression.

use smol_str::SmolStr;

pub(in crate::stack::template::yaql) enum Node {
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
pub(in crate::stack::template::yaql) struct Call {
    /// The byte offset of the call's name in the expression.
    pub(crate) offset: usize,
    pub(crate) name: SmolStr,
    pub(crate) form: Form,
    /// A method's receiver comes first. `None` is an argument that is skipped, as in `f(a,,c)`.
    pub(crate) positional: Vec<Option<Node>>,
    /// The arguments that are written as `key => value`.
    pub(crate) pairs: Vec<(Node, Node)>,
    /// Whether a first argument that is null makes the result null, as after `?.`.
    pub(crate) passes_null: bool,
    /// The depth of the call tree, including this call.
    pub(crate) depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::stack::template::yaql) enum Form {
    Function,
    Method,
}

impl Node {
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::Call(call) => call.depth,
            _ => 0,
        }
    }
}
