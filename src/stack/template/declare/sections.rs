//! A template as it is declared.

use std::collections::BTreeMap;

use crate::stack::template::derived::Derived;
use crate::stack::template::functions::Version;
use crate::stack::template::{Condition, OutputSpec, ParameterSpec, ResourceSpec, TemplateWarning};

/// The resources that a stack should have, with parameters, conditions and outputs.
///
/// Read a template from HOT, with `from_yaml` or any self-describing serde format, or build one in
/// Rust. Reading checks only the structure. References, cycles and anything else that depends on
/// parameters are checked by [`Template::graph`], and when a stack is created or updated.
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
    pub(in crate::stack::template) version: Version,
    pub(in crate::stack::template) description: String,
    pub(in crate::stack::template) parameters: BTreeMap<String, ParameterSpec>,
    pub(in crate::stack::template) conditions: BTreeMap<String, Condition>,
    pub(in crate::stack::template) resources: BTreeMap<String, ResourceSpec>,
    pub(in crate::stack::template) outputs: BTreeMap<String, OutputSpec>,
    pub(in crate::stack::template) warnings: Derived<Vec<TemplateWarning>>,
}

impl Template {
    /// Creates an empty template.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the description, which the stack shows.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Declares a parameter, replacing any with the same name.
    pub fn parameter(mut self, name: impl Into<String>, spec: ParameterSpec) -> Self {
        self.parameters.insert(name.into(), spec);
        self
    }

    /// Declares a named condition, replacing any with the same name.
    pub fn condition(mut self, name: impl Into<String>, condition: Condition) -> Self {
        self.conditions.insert(name.into(), condition);
        self
    }

    /// Declares a resource, replacing any with the same name.
    pub fn resource(mut self, name: impl Into<String>, spec: ResourceSpec) -> Self {
        self.resources.insert(name.into(), spec);
        self
    }

    /// Declares an output, replacing any with the same name.
    pub fn output(mut self, name: impl Into<String>, spec: OutputSpec) -> Self {
        self.outputs.insert(name.into(), spec);
        self
    }

    /// The likely mistakes that were found while reading the template. Warnings do not affect
    /// equality, and are not serialized.
    #[must_use]
    pub fn warnings(&self) -> &[TemplateWarning] {
        &self.warnings
    }

    /// The declared parameters, sorted by name.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = (&str, &ParameterSpec)> {
        (self.parameters.iter()).map(|(name, spec)| (name.as_str(), spec))
    }
}
