//! Evaluates templates in two stages. `bind` compiles a template and its parameters to definitions,
//! and `resolve` later fills in their references to resources.

mod bind;
mod calls;
mod condition;
mod contents;
mod cover;
mod decide;
mod define;
mod definition;
mod evaluator;

pub(crate) mod owned;
mod parameters;
mod program;
mod resolve;
mod scope;
mod stopped;

pub use definition::AttributesRead;

pub(crate) use bind::Bound;
pub(crate) use cover::{Cover, Covers, Stored};
pub(crate) use definition::{
    BoundOutput, Definition, Inputs, Kind, PropertyMap, Secrecy, Served, Traits,
};

pub(crate) use parameters::PROJECT_ID;
pub(crate) use program::Program;
pub(crate) use resolve::{Reading, Resolved, Resolver, Target, Targets, Tolerance};
pub(crate) use scope::{History, Identity, Owner, Purpose, Scope};
