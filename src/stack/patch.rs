//! Partial updates of a stack.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::spec::overlay_methods;
use super::template::{File, Files, Inherited, Overlay, Shallow};
use super::{Environment, Stack, StackSpec, Template, TemplateFault, TemplateSite};
use crate::Error;
use crate::store::View;

/// Changes to a stack's current template, files, environments and parameters. Anything that the
/// patch does not name stays as it is, so a host can resize a stack without keeping its templates
/// or secrets.
///
/// - A null [`parameter`](Self::parameter) leaves the stored value as it is. To forget a value, use
///   [`clear_parameter`](Self::clear_parameter).
/// - An [`environment`](Self::environment) applies over the stored ones, name by name. Its merge
///   strategies apply only among the patch's own environments, never to the stored values, so it is
///   safe to send a patch twice.
///
/// A patch serializes in full, secrets included, so that a client can send it. `Debug` shows no
/// value.
///
/// ```
/// use orchstate::stack::StackPatch;
/// use orchstate::{Expr, ParameterSpec, ParameterType, ResourceSpec, StackSpec, State, Template};
///
/// let template = Template::new()
///     .parameter("count", ParameterSpec::new(ParameterType::Number))
///     .parameter("token", ParameterSpec::new(ParameterType::String).hidden(true))
///     .resource("nodes", ResourceSpec::group(Expr::parameter("count"), ResourceSpec::new("Server")));
/// let spec = StackSpec::new(template).parameter("count", 3).parameter("token", "hunter2");
/// let state = State::new();
/// let stack = state.transact(|tx| tx.create_stack("cluster", spec))?;
///
/// state.transact(|tx| tx.patch_stack(&stack, StackPatch::new().parameter("count", 5)))?;
/// assert_eq!(state.transact(|tx| tx.claim_actions(10))?.len(), 5);
/// assert_eq!(state.snapshot().stack_parameter(&stack, "token")?, "hunter2");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
// An unknown field is refused, or a misspelt `rollback` would silently be left out.
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct StackPatch {
    template: Option<Template>,
    files: Files,
    environments: Vec<Environment>,
    parameters: BTreeMap<String, Shallow>,
    cleared_parameters: BTreeSet<String>,
    rollback: Option<bool>,
    timeout: Option<Duration>,
}

impl StackPatch {
    /// A patch that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the root template. The values of the parameters that it does not declare are
    /// forgotten.
    pub fn root(mut self, template: Template) -> Self {
        self.template = Some(template);
        self
    }

    /// Forgets the value that a parameter was given. The parameter returns to its default, unless
    /// this patch gives it a new value. A name that the root does not declare is refused, unless
    /// this patch replaces the root.
    pub fn clear_parameter(mut self, name: impl Into<String>) -> Self {
        self.cleared_parameters.insert(name.into());
        self
    }

    overlay_methods!();

    /// Changes [whether a failure is rolled back](StackSpec::rollback).
    pub fn rollback(mut self, rollback: bool) -> Self {
        self.rollback = Some(rollback);
        self
    }

    /// Changes the [timeout](StackSpec::timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Builds the spec to apply over `inherited`, and removes the cleared parameters from
    /// `inherited`.
    pub(crate) fn into_spec(
        self,
        view: &View,
        stack: &Stack,
        inherited: &mut Inherited,
    ) -> Result<StackSpec, Error> {
        let has_root = self.template.is_some();
        let template = (self.template).map_or_else(|| stack.stored_template(view), Ok)?;
        for name in self.cleared_parameters {
            inherited.given.remove(name.as_str());
            // With a new root, an undeclared name is allowed, because the root may have dropped
            // that parameter.
            if !has_root && template.parameters().all(|(declared, _)| declared != name) {
                return Err(TemplateFault::Undeclared
                    .at(TemplateSite::Parameter(name))
                    .into());
            }
        }
        Ok(StackSpec {
            template,
            files: self.files,
            environments: self.environments,
            parameters: self.parameters,
            rollback: self.rollback.unwrap_or(stack.rollback),
            timeout: self.timeout.or(stack.timeout),
        })
    }
}

impl fmt::Debug for StackPatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("StackPatch");
        self.overlay()
            .describe(out.field("template", &self.template));
        out.field("cleared_parameters", &self.cleared_parameters)
            .field("rollback", &self.rollback)
            .field("timeout", &self.timeout)
            .finish()
    }
}
