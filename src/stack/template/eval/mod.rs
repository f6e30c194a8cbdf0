//! Evaluates templates in two stages. `bind` compiles a template and its parameters to definitions,
//! and `resolve` later fills in their references to resources.

mod bind;
mod condition;
mod contents;
mod definition;
mod graph;
pub(crate) mod owned;
mod program;
mod resolve;
mod scope;
mod unevaluated;

pub use definition::AttributesRead;
pub use graph::{Graph, GraphResource};

pub(crate) use bind::{Bound, Cover, Covers, PROJECT_ID, StoredNames};
pub(crate) use definition::{
    BoundOutput, Definition, Inputs, Kind, PropertyMap, Secrecy, Served, Traits,
};
pub(crate) use program::Program;
pub(crate) use resolve::{OwnerAttribute, Resolved, Resolver, Target, Targets, Tolerance};
pub(crate) use scope::{History, Identity, Owner, Purpose, Scope};
