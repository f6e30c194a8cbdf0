//! From a template and its parameters to definitions, and from those to values.

mod bind;
mod condition;
mod definition;
mod evaluator;
mod order;
mod program;
mod resolve;

pub use definition::AttributesRead;
pub use resolve::ResolveError;

pub(crate) use bind::{Bound, Identity};
pub(crate) use definition::{Definition, Inputs, PropertyMap, Secrecy, Traits};
pub(crate) use order::post_order;
pub(crate) use program::Program;
pub(crate) use resolve::{Resolver, Target};
