//! Templates, from HOT or the builder to the definitions that a stack stores.
//!
//! `read` makes a [`Template`], whose values are trees, and `write` does the reverse. `eval` fills
//! in its parameters and decides its conditions. That leaves a flat [`Program`] for each value, in
//! which only references to resources are still open.

mod declare;
mod error;
mod eval;
mod footprint;
mod graph;
mod read;
mod value;
mod write;

pub use declare::{
    Condition, DeletionPolicy, Expr, OutputSpec, ParameterConstraint, ParameterSpec, ParameterType,
    ResourceSpec, Template,
};
pub use error::{TemplateError, TemplateFault, TemplateSite};
pub use eval::{AttributesRead, ResolveError};
pub use graph::{Graph, GraphResource};

pub(crate) use eval::{
    Bound, Definition, Identity, Inputs, Program, PropertyMap, Resolver, Secrecy, Target, Traits,
    post_order,
};
pub(crate) use value::Shallow;
