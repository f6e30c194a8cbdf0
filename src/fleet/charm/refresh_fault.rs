//! Why a refresh is refused.

use super::OptionType;
use crate::fleet::{EndpointId, RelationId};

/// What stands in the way of a refresh.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RefreshFault {
    /// A principal cannot become a subordinate, nor the reverse.
    #[error("only one of it and the new charm is subordinate")]
    Subordinate,
    /// The new charm lacks an endpoint that is in a relation, or gives it another role or
    /// interface.
    #[error("the new charm lacks its endpoint in relation {relation}, {endpoints:?}")]
    EndpointDropped {
        /// The relation, which must be removed first.
        relation: RelationId,
        /// The relation's endpoints.
        endpoints: String,
    },
    /// The new charm makes the endpoint of a global relation container-scoped.
    #[error("the new charm makes the global relation {relation}, {endpoints:?}, container-scoped")]
    ScopeNarrowed {
        /// The relation, which must be removed first.
        relation: RelationId,
        /// The relation's endpoints.
        endpoints: String,
    },
    /// An endpoint has more relations than its new limit. The refresh can be
    /// [forced](super::RefreshSpec::force).
    #[error("endpoint {endpoint} has {relations} relations, and the new charm's limit is {limit}")]
    OverLimit {
        /// The endpoint.
        endpoint: EndpointId,
        /// The endpoint's new limit.
        limit: u32,
        /// How many relations the endpoint has.
        relations: usize,
    },
    /// An option is set to a value that its new type does not take.
    #[error(
        "the value of option {option:?} does not fit its new type, {expected}: set or reset it with the refresh"
    )]
    UnfitValue {
        /// The option.
        option: String,
        /// The option's new type.
        expected: OptionType,
    },
}
