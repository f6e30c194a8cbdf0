//! Templates, from HOT or the builder to the definitions that a stack stores.
//!
//! `read` parses a document into a [`Template`], whose types are in `declare`, and `write` does the
//! reverse. `eval` binds a template: it fills in the parameters and decides the conditions. Binding
//! compiles each value to a flat [`Program`], in which only references to resources, and the
//! `functions` that need them, are still unresolved. `tree` assembles a request's files and
//! environments, and implements the types that the engine serves itself, such as groups and nested
//! templates.

mod declare;
mod derived;
mod digits;
mod error;
mod eval;
mod footprint;
mod functions;
mod order;
mod read;
mod regex;
mod tree;
mod write;
mod yaql;

pub use declare::{
    Condition, DeletionPolicy, Environment, Expr, OutputSpec, ParameterConstraint, ParameterSpec,
    ParameterType, ResourceSpec, Template, TemplateWarning,
};
pub use error::{ResolveError, TemplateError, TemplateFault, TemplateSite};
pub use eval::{AttributesRead, Graph, GraphResource};
pub use functions::Function;
pub use yaql::YaqlError;

pub(crate) use declare::Shallow;
pub(crate) use eval::owned::{ID_OUTPUT, name_of, owner_of, owners_of, path_in, paths_under};
pub(crate) use eval::{
    Bound, BoundOutput, Cover, Covers, Definition, History, Identity, Inputs, Kind, Owner,
    OwnerAttribute, Program, PropertyMap, Purpose, Resolved, Resolver, Scope, Secrecy, Served,
    StoredNames, Target, Targets, Tolerance, Traits,
};
pub(crate) use footprint::Budget;
pub(crate) use order::{cycles, mark_reachable, post_order};
pub(crate) use tree::{
    Difference, File, Files, Group, Inherited, Library, MembersByAlias, Overlay, Pace, Precheck,
    Removals, owners_and_values, secrets_of, value_attributes,
};
pub(crate) use write::Source;
