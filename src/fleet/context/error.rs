//! The errors of hook tools.

use crate::fleet::RelationId;

/// Why a call of a hook [tool](super::Tool) could not be parsed or served. The error never quotes
/// an argument, since one may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The engine has no such tool. The host must provide the tools for logs, storage and
    /// resources.
    #[error("cannot run {tool:?}: there is no such hook tool")]
    Unknown {
        /// The name that was given.
        tool: String,
    },
    /// The arguments are not those that the tool takes.
    #[error("cannot run {tool}: {reason}")]
    Usage {
        /// The tool.
        tool: String,
        /// What is wrong with the arguments.
        reason: String,
    },
    /// The call names no relation, and the hook is not a relation hook.
    #[error("cannot tell which relation is meant: this is not a relation hook, so give its id")]
    NoRelation,
    /// The unit has not entered the relation, or has left it. The `ops` library matches on the
    /// words of this message.
    #[error("cannot use relation {relation}: relation not found among those that the unit is in")]
    UnknownRelation {
        /// The relation.
        relation: RelationId,
    },
}
