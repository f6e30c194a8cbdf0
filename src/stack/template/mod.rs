//! Templates, from HOT or the builder to the definitions that a stack stores.
//!
//! `read` makes a [`Template`], whose values are trees of `expr` nodes. `eval` fills in its
//! parameters and decides its conditions. That leaves a flat [`Program`] for each value, in which
//! only references to resources are still open.

mod constraint;
mod error;
mod eval;
mod expr;
mod footprint;
mod graph;
mod parameter;
mod read;
mod resource;
mod value;

use std::collections::BTreeMap;

pub use constraint::ParameterConstraint;
pub use error::{TemplateError, TemplateFault, TemplateSite};
pub use eval::{AttributesRead, ResolveError};
pub use expr::{Condition, Expr};
pub use graph::{Graph, GraphResource};
pub use parameter::{ParameterSpec, ParameterType};
pub use resource::{DeletionPolicy, OutputSpec, ResourceSpec};

pub(crate) use eval::{
    Bound, Definition, Identity, Inputs, Program, Resolver, Secrecy, Section, Target, Traits,
    post_order,
};
pub(crate) use value::Shallow;

use super::StackLimits;

/// The resources that a stack should have, with parameters, conditions and outputs.
///
/// Read one from HOT in any self-describing serde format, or build it in Rust. Reading checks its
/// form. What depends on parameters, such as references and cycles, is checked by
/// [`Template::graph`] and when a stack is created or updated.
///
/// ```
/// use orchstate::{Expr, ResourceSpec, Template};
///
/// let read: Template = serde_json::from_str(
///     r#"{
///         "heat_template_version": "2021-04-16",
///         "resources": {
///             "disk": {"type": "Volume"},
///             "web": {"type": "Server", "properties": {"volume": {"get_resource": "disk"}}}
///         }
///     }"#,
/// )?;
/// let built = Template::new()
///     .resource("disk", ResourceSpec::new("Volume"))
///     .resource("web", ResourceSpec::new("Server").property("volume", Expr::resource("disk")));
/// assert_eq!(read.graph()?, built.graph()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Template {
    description: String,
    parameters: BTreeMap<String, ParameterSpec>,
    conditions: BTreeMap<String, Condition>,
    resources: BTreeMap<String, ResourceSpec>,
    outputs: BTreeMap<String, OutputSpec>,
}

impl Template {
    /// A template with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the description, which the stack shows.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Declares a parameter, in place of any of that name.
    pub fn parameter(mut self, name: impl Into<String>, spec: ParameterSpec) -> Self {
        self.parameters.insert(name.into(), spec);
        self
    }

    /// Names a condition, in place of any of that name.
    pub fn condition(mut self, name: impl Into<String>, condition: Condition) -> Self {
        self.conditions.insert(name.into(), condition);
        self
    }

    /// Declares a resource, in place of any of that name.
    pub fn resource(mut self, name: impl Into<String>, spec: ResourceSpec) -> Self {
        self.resources.insert(name.into(), spec);
        self
    }

    /// Declares an output, in place of any of that name.
    pub fn output(mut self, name: impl Into<String>, spec: OutputSpec) -> Self {
        self.outputs.insert(name.into(), spec);
        self
    }

    /// The declared parameters, by name.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = (&str, &ParameterSpec)> {
        (self.parameters.iter()).map(|(name, spec)| (name.as_str(), spec))
    }

    /// Checks the template under the default [`StackLimits`], and gives the resources that exist
    /// with the parameters' defaults, and what each depends on.
    ///
    /// Only parameters that decide a condition or name a reference's target need a value. Give
    /// those with [`StackSpec::graph`](crate::StackSpec::graph).
    ///
    /// # Errors
    ///
    /// A [`TemplateError`] that names the resource, parameter, condition or output at fault.
    pub fn graph(&self) -> Result<Graph, TemplateError> {
        let bound = self.bind(&BTreeMap::new(), None, StackLimits::new())?;
        Ok(Graph::new(bound))
    }
}
