//! Why an expression fails. No message quotes data or the expression, since either may hold a
//! secret.

use std::fmt;

use crate::stack::template::footprint::{Budget, Exhausted};
use crate::stack::template::regex::RegexFault;

/// Why a `yaql` expression cannot be parsed or evaluated. It quotes neither the expression nor its
/// data.
///
/// ```
/// use orchstate::{Expr, ResourceSpec, StackSpec, State, Template};
///
/// let server = ResourceSpec::new("Server").property("name", Expr::yaql("$.data.first()", [0; 0]));
/// let spec = StackSpec::new(Template::new().resource("web", server));
/// let error = State::new().transact(|tx| tx.create_stack("shop", spec)).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     r#"invalid resource "web": `yaql` fails at character 8, in `first`: the collection is empty"#,
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct YaqlError {
    character: Option<usize>,
    function: Option<&'static str>,
    problem: &'static str,
}

impl YaqlError {
    /// The position in the expression at which it failed, in characters from 1.
    #[must_use]
    pub fn character(&self) -> Option<usize> {
        self.character
    }

    /// The name of the function or operator that failed, if it belongs to yaql's library.
    #[must_use]
    pub fn function(&self) -> Option<&str> {
        self.function
    }
}

impl fmt::Display for YaqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`yaql` fails")?;
        (self.character.iter()).try_for_each(|character| write!(f, " at character {character}"))?;
        (self.function.iter()).try_for_each(|function| write!(f, ", in `{function}`"))?;
        write!(f, ": {}", self.problem)
    }
}

/// Why an expression gives no value.
pub(crate) enum Failure {
    Error(YaqlError),
    Exhausted(Exhausted),
}

impl From<Exhausted> for Failure {
    fn from(exhausted: Exhausted) -> Self {
        Self::Exhausted(exhausted)
    }
}

pub(super) type YaqlResult<T> = Result<T, Fault>;

/// An error that is propagating out of an evaluation, before it becomes a [`Failure`].
#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub(super) problem: Problem,
    /// The byte offset of the innermost part of the expression that failed.
    offset: Option<usize>,
    function: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Problem {
    Exhausted,
    /// No overload takes the arguments.
    Mismatch,
    OutOfRange,
    Other(&'static str),
}

pub(super) fn fail<T>(problem: &'static str) -> YaqlResult<T> {
    Err(Problem::Other(problem).into())
}

pub(super) fn mismatch<T>() -> YaqlResult<T> {
    Err(Problem::Mismatch.into())
}

impl Fault {
    /// Sets the fault's offset and function, unless an inner call has already set them.
    pub(super) fn at(mut self, offset: usize, function: Option<&'static str>) -> Self {
        if self.offset.is_none() {
            (self.offset, self.function) = (Some(offset), function);
        }
        self
    }

    pub(super) fn in_text(self, expression: &str, budget: &Budget) -> Failure {
        let problem = match self.problem {
            Problem::Exhausted => return Failure::Exhausted(budget.exhausted()),
            Problem::Mismatch => "it cannot take these arguments",
            Problem::OutOfRange => "the index is out of range",
            Problem::Other(problem) => problem,
        };
        let before = self.offset.and_then(|offset| expression.get(..offset));
        Failure::Error(YaqlError {
            character: before.map(|before| before.chars().count() + 1),
            function: self.function,
            problem,
        })
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            offset: None,
            function: None,
        }
    }
}

impl From<Exhausted> for Fault {
    fn from(_: Exhausted) -> Self {
        Problem::Exhausted.into()
    }
}

impl From<RegexFault> for Fault {
    fn from(fault: RegexFault) -> Self {
        Self::from(match fault {
            RegexFault::Invalid => Problem::Other("the regular expression is not valid"),
            RegexFault::TooCostly => Problem::Other("the regular expression takes too much work"),
            RegexFault::Exhausted(_) => Problem::Exhausted,
        })
    }
}
