//! What a template declares, before its parameters are known.

mod constraint;
mod expr;
mod parameter;
mod parameter_type;
mod resource;
mod sections;

pub use constraint::ParameterConstraint;
pub use expr::{Condition, Expr};
pub use parameter::ParameterSpec;
pub use parameter_type::ParameterType;
pub use resource::{DeletionPolicy, OutputSpec, ResourceSpec};
pub use sections::Template;

pub(super) use expr::ExprNode;
pub(super) use parameter_type::{boolean, number, text};
