//! The input of a create or an update.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::{Budget, File, Files, Inherited, Overlay, Shallow};
use super::{Environment, Graph, StackLimits, Template, TemplateError};

/// Defines the methods that [`StackSpec`] and [`StackPatch`](super::StackPatch) share. The two
/// cannot share an inner struct, because `serde(flatten)` does not work with `deny_unknown_fields`.
macro_rules! overlay_methods {
    () => {
        /// Gives a parameter its value, which is converted to the declared type: `"3"` is
        /// accepted for a number. `OS::project_id` can be given too, and is otherwise empty.
        pub fn parameter(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
            (self.parameters).insert(name.into(), Shallow::new(value.into()));
            self
        }

        /// Adds or replaces a file, for `get_file` to read or as a nested template. Nothing
        /// else is ever fetched.
        ///
        /// A name in a nested template is looked up relative to that template's own name, and
        /// then as it is written.
        pub fn file(mut self, name: impl AsRef<str>, text: impl AsRef<str>) -> Self {
            (self.files.0).insert(name.as_ref().into(), File::Text(text.as_ref().into()));
            self
        }

        /// Like [`file`](Self::file), for a nested template that is already built or parsed. To
        /// be used as a resource's type, the name must end in `.yaml` or `.template`.
        pub fn template(mut self, name: impl AsRef<str>, template: Template) -> Self {
            (self.files.0).insert(name.as_ref().into(), File::Template(template.into()));
            self
        }

        /// Adds an environment. Later environments override earlier ones, name by name, and
        /// [`parameter`](Self::parameter) overrides them all.
        pub fn environment(mut self, environment: Environment) -> Self {
            self.environments.push(environment);
            self
        }

        /// Adds every file that is named literally by the root template given here, the
        /// environments added so far, or their nested templates.
        ///
        /// `load` is called once for each file, with its name relative to the root template.
        /// Return `None` for a file that does not exist; the request is then refused only if it
        /// needs that file. A name may be absolute or contain `..`, so check the path if you do
        /// not trust the template.
        ///
        /// # Errors
        ///
        /// Any error that `load` returns.
        pub fn load_files<E>(
            mut self,
            load: impl FnMut(&str) -> Result<Option<String>, E>,
        ) -> Result<Self, E> {
            self.files
                .load((&self.template).into(), &self.environments, load)
                .map(|()| self)
        }

        pub(crate) fn overlay(&self) -> Overlay<'_> {
            Overlay {
                files: &self.files,
                environments: &self.environments,
                parameters: &self.parameters,
            }
        }
    };
}

pub(super) use overlay_methods;

/// A template with its files, its environments and the values of its parameters, and how to treat a
/// failure.
///
/// Nothing carries over from one request to the next: an update gives every parameter and file
/// again. To change only some of them, use a [`StackPatch`](crate::stack::StackPatch).
///
/// A spec serializes in full, secrets included, so that a client can send it. `Debug` shows no
/// value.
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
// Refuse unknown fields, so that a misspelt `rollback` is not silently ignored.
#[serde(deny_unknown_fields)]
#[must_use]
pub struct StackSpec {
    pub(crate) template: Template,
    #[serde(default)]
    pub(super) files: Files,
    #[serde(default)]
    pub(super) environments: Vec<Environment>,
    #[serde(default)]
    pub(super) parameters: BTreeMap<String, Shallow>,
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
            files: Files::default(),
            environments: Vec::new(),
            parameters: BTreeMap::new(),
            rollback: false,
            timeout: None,
        }
    }

    overlay_methods!();

    /// Sets whether a failure rolls the stack back to the last template that it reached, or to an
    /// empty one. A failure after this template is reached, when only deletes are left, never
    /// causes a rollback.
    pub fn rollback(mut self, rollback: bool) -> Self {
        self.rollback = rollback;
        self
    }

    /// Makes [`expire`](crate::Transaction::expire) fail the request if it is still in progress
    /// after this long. A rollback that follows gets the same timeout afresh.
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

    /// Like [`StackSpec::graph`], with the given limits instead of the defaults.
    ///
    /// # Errors
    ///
    /// As for [`Template::graph`].
    pub fn graph_within(&self, limits: StackLimits) -> Result<Graph, TemplateError> {
        let budget = &mut Budget::new(limits.template_bytes);
        let overlay = Overlay {
            files: &Files::default(),
            ..self.overlay()
        };
        let (library, given) =
            overlay.assemble(&self.template, Inherited::default(), limits, budget)?;
        self.template.graph_with(&given, &library, limits)
    }
}

impl fmt::Debug for StackSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("StackSpec");
        self.overlay()
            .describe(out.field("template", &self.template));
        out.field("rollback", &self.rollback)
            .field("timeout", &self.timeout)
            .finish()
    }
}
