//! What hook tools refuse.

use crate::fleet::RelationId;

/// Why a hook [tool](super::Tool) could not be read or served. It quotes no argument, since one may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The engine has no such tool. Those for logs, storage and resources are the host's.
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
        /// What is wrong with them.
        reason: String,
    },
    /// The tool names no relation, and the hook is about none.
    #[error("cannot tell which relation is meant: this is not a relation hook, so give its id")]
    NoRelation,
    /// The unit has not entered the relation, or has left it. `ops` knows this message by its words.
    #[error("cannot use relation {relation}: relation not found among those that the unit is in")]
    UnknownRelation {
        /// The relation.
        relation: RelationId,
    },
}
