//! What a template declares, before its parameters are known.

mod constraint;
mod environment;
mod expr;
mod files;
mod parameter;
mod parameter_type;
mod pattern;
mod resource;
mod sections;
mod shallow;
mod warning;

pub use constraint::ParameterConstraint;
pub use environment::Environment;
pub use expr::{Condition, Expr};
pub use parameter::ParameterSpec;
pub use parameter_type::ParameterType;
pub use resource::{DeletionPolicy, OutputSpec, ResourceSpec};
pub use sections::Template;
pub use warning::TemplateWarning;

pub(crate) use shallow::Shallow;

pub(super) use environment::{MAX_REGISTRY_DEPTH, Merge, Registry, SAFEGUARDS};
pub(super) use expr::ExprNode;
pub(super) use files::{is_template, relative_to};
pub(super) use parameter_type::{boolean, number};
pub(super) use resource::{CHAIN, GROUP, NONE, VALUE};
pub(super) use shallow::limit_depth;
