//! What a create or an update asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::{Bound, Identity, Shallow};
use super::{Graph, StackLimits, Template, TemplateError};

/// A template with the values of its parameters, and how to treat a failure.
///
/// Nothing carries over from one request to the next: an update gives every parameter again.
///
/// It serializes whole, secrets included, so that a client can send it. `Debug` shows no value.
///
/// ```
/// use std::time::Duration;
/// use orchstate::{ParameterSpec, ParameterType, StackSpec, Template};
///
/// let template = Template::new().parameter("password", ParameterSpec::new(ParameterType::String));
/// let spec = StackSpec::new(template)
///     .parameter("password", "hunter2")
///     .rollback(true)
///     .timeout(Duration::from_secs(600));
/// assert!(!format!("{spec:?}").contains("hunter2"));
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
// A misspelt `rollback` must not pass for none.
#[serde(deny_unknown_fields)]
#[must_use]
pub struct StackSpec {
    template: Template,
    #[serde(default)]
    parameters: BTreeMap<String, Shallow>,
    #[serde(default)]
    pub(crate) rollback: bool,
    #[serde(default)]
    pub(crate) timeout: Option<Duration>,
}

impl StackSpec {
    /// A request for `template`, with no parameters given, no rollback and no timeout.
    pub fn new(template: Template) -> Self {
        Self {
            template,
            parameters: BTreeMap::new(),
            rollback: false,
            timeout: None,
        }
    }

    /// Gives a parameter its value, which is converted to the declared type: `"3"` will do for a
    /// number. `OS::project_id` can be given too, and is otherwise empty.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        (self.parameters).insert(name.into(), Shallow::new(value.into()));
        self
    }

    /// Whether a failure takes the stack back to the last template that it reached, or to an
    /// empty one. Once this template is reached and only deletes are left, no failure does.
    pub fn rollback(mut self, rollback: bool) -> Self {
        self.rollback = rollback;
        self
    }

    /// Makes [`expire`](crate::Transaction::expire) fail the request if it is still in progress
    /// after this long. A rollback that follows gets as long again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// [`Template::graph`] with the parameters given so far.
    ///
    /// # Errors
    ///
    /// As for [`Template::graph`].
    pub fn graph(&self) -> Result<Graph, TemplateError> {
        self.graph_within(StackLimits::new())
    }

    /// [`StackSpec::graph`] under other limits than the default ones.
    ///
    /// # Errors
    ///
    /// As for [`Template::graph`].
    pub fn graph_within(&self, limits: StackLimits) -> Result<Graph, TemplateError> {
        let bound = self.template.bind(&self.parameters, None, limits)?;
        Ok(Graph::new(bound))
    }

    pub(crate) fn bind(
        &self,
        stack: Identity<'_>,
        limits: StackLimits,
    ) -> Result<Bound, TemplateError> {
        self.template.bind(&self.parameters, Some(stack), limits)
    }
}

impl fmt::Debug for StackSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackSpec")
            .field("template", &self.template)
            .field("parameters", &self.parameters.keys())
            .field("rollback", &self.rollback)
            .field("timeout", &self.timeout)
            .finish()
    }
}
