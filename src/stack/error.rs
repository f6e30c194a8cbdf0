//! The errors of stack operations.

use super::{ActionId, ActionKind, Operation, Phase, Progress, ResolveError, ResourceId, StackId};
use crate::text::{TextError, from_str};

/// Why an operation on a stack, a resource or an action was refused. A template is refused with
/// a [`TemplateError`](crate::TemplateError) instead.
///
/// ```
/// use orchstate::{Error, StackError, StackSpec, State, Template};
///
/// let state = State::new();
/// let create = || state.transact(|tx| tx.create_stack("web", StackSpec::new(Template::new())));
/// let holder = create()?;
/// assert_eq!(create(), Err(Error::Stack(StackError::NameTaken { name: "web".into(), holder })));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum StackError {
    /// A name, an id or a state has invalid syntax. A long text is truncated.
    #[error("cannot read the {what} {text:?}: expected {expected}")]
    Malformed {
        what: &'static str,
        text: String,
        expected: &'static str,
    },
    /// A stack that is not yet deleted has the name.
    #[error("cannot create stack {name:?}: stack {holder} has that name")]
    NameTaken { name: String, holder: StackId },
    /// No stack has the id, or it was deleted too long ago.
    #[error("cannot find stack {stack}")]
    StackNotFound { stack: StackId },
    /// Only the root of a tree takes requests.
    #[error("cannot make a request of stack {stack}: it is nested in stack {root}, so ask that")]
    Nested { stack: StackId, root: StackId },
    /// No stack has the name, or it has been deleted.
    #[error("cannot find a stack named {name:?}")]
    NameNotFound { name: String },
    /// The stack has no resource, output or parameter of the name.
    #[error("cannot find {what} {name:?} in stack {stack}")]
    NotInStack {
        stack: StackId,
        what: &'static str,
        name: String,
    },
    /// The stack has no template to read or to patch. This happens if the stack is a group or a
    /// chain, is being deleted, had its create rolled back, or last had a request before version
    /// 0.3. It also happens if the template was built in Rust with something that HOT cannot
    /// express.
    #[error("cannot find a template stored for stack {stack}")]
    NoTemplate { stack: StackId },
    /// The record is gone, or no action on it has been reported yet.
    #[error("cannot find the values of resource {resource}: it is gone or not yet created")]
    NoValues { resource: ResourceId },
    /// The stack's state does not allow the request.
    #[error("cannot {request} stack {name:?}: it is {state}")]
    WrongState {
        request: &'static str,
        name: String,
        state: Phase,
    },
    /// No such action was ever handed out.
    #[error("cannot report action {action}: it has not been claimed")]
    NotClaimed { action: ActionId },
    /// The action is over.
    #[error(
        "cannot report action {action}: it was already reported, was withdrawn unclaimed, or is not of this state"
    )]
    NotInFlight { action: ActionId },
    /// The attempt's lease has ended, or it was reported or released. Another worker may have the
    /// action now.
    #[error("cannot {request} attempt {attempt} of action {action}: it is over")]
    StaleAttempt {
        request: &'static str,
        action: ActionId,
        attempt: u32,
    },
    /// The action has a lease, so the report must name its attempt. Otherwise the report could come
    /// from a worker whose lease has ended.
    #[error(
        "cannot report action {action} without its attempt: it has a lease, so use `report_attempt`"
    )]
    AttemptNeeded { action: ActionId },
    /// The outcome is not valid for this kind of action.
    #[error("cannot report {outcome} for action {action}: it is a request to {kind}")]
    OutcomeMismatch {
        action: ActionId,
        kind: ActionKind,
        outcome: &'static str,
    },
    /// See [`StackLimits::depth`](crate::StackLimits::depth).
    #[error("cannot store attribute {attribute:?}: it is nested more than {limit} deep")]
    AttributeTooDeep { attribute: String, limit: usize },
    /// An output reads a value that does not exist, or does not exist yet.
    #[error("cannot resolve output {output:?}: {cause}")]
    Unresolved { output: String, cause: ResolveError },
}

impl StackError {
    pub(crate) fn malformed(what: &'static str, text: &str, expected: &'static str) -> Self {
        Self::Malformed {
            what,
            text: text.chars().take(64).collect(),
            expected,
        }
    }

    pub(crate) fn not_in(stack: &StackId, what: &'static str, name: &str) -> Self {
        let (stack, name) = (*stack, name.into());
        Self::NotInStack { stack, what, name }
    }
}

impl From<TextError> for StackError {
    fn from(error: TextError) -> Self {
        match error {
            TextError::Empty { what } => Self::malformed(what, "", "some text"),
            TextError::TooLong { what, .. } => Self::malformed(what, "", "less text"),
            TextError::Malformed {
                what,
                text,
                expected,
            } => Self::malformed(what, &text, expected),
        }
    }
}

from_str!(StackError: ActionId, ResourceId, StackId, ActionKind, Operation, Phase, Progress);
