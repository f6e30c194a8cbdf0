//! A template's resources and their dependencies.

use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use super::{AttributesRead, Bound, Identity, Purpose, Scope};
use crate::stack::StackLimits;
use crate::stack::data::Data;
use crate::stack::template::{Budget, Library, Template, TemplateError};

/// The resources of a valid template whose conditions hold, and their direct dependencies.
///
/// Like a [`StackSpec`](crate::StackSpec), a graph is serialized in full, including attribute names
/// that came from parameters. `Debug` hides those names.
///
/// ```
/// use orchstate::{Expr, ResourceSpec, Template};
///
/// let web = ResourceSpec::new("Server").property("database", Expr::attribute("db", "address"));
/// let graph = Template::new()
///     .resource("db", ResourceSpec::new("Server"))
///     .resource("web", web)
///     .graph()?;
/// let db = graph.resource("db").unwrap();
/// assert!(db.required_by().eq(["web"]));
/// assert!(db.attributes_read().names().eq(["address"]));
/// # Ok::<(), orchstate::TemplateError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    #[serde(deserialize_with = "sorted")]
    resources: Vec<GraphResource>,
}

impl Template {
    /// Checks the template under the default [`StackLimits`], using the parameters' defaults.
    /// Returns the resources that exist and their dependencies.
    ///
    /// A parameter needs a value only if it decides a condition or names the target of a reference.
    /// Use [`StackSpec::graph`](crate::StackSpec::graph) to supply such values. No files are
    /// needed, because types are left as written and functions are checked only when a request is
    /// made.
    ///
    /// # Errors
    ///
    /// A [`TemplateError`] that names the resource, parameter, condition or output at fault.
    pub fn graph(&self) -> Result<Graph, TemplateError> {
        let library = Library {
            project: Data::text(""),
            ..Library::default()
        };
        self.graph_with(&Data::map([]), &library, StackLimits::new())
    }

    pub(crate) fn graph_with(
        &self,
        given: &Data,
        library: &Library,
        limits: StackLimits,
    ) -> Result<Graph, TemplateError> {
        let scope = Scope {
            purpose: Purpose::Graph,
            library,
            limits,
            identity: Identity::UNKNOWN,
            owner: None,
            history: &(),
        };
        self.bind(given, &scope, &mut Budget::new(limits.template_bytes))
            .map(Graph::new)
    }
}

impl Graph {
    pub(crate) fn new(bound: Bound) -> Self {
        let resources = bound.definitions.into_iter().map(|defined| GraphResource {
            name: defined.name,
            resource_type: defined.resource_type,
            requires: defined.requires,
            required_by: Vec::new(),
            attributes_read: defined.attributes_read,
        });
        let mut resources: Vec<_> = resources.collect();
        let edges = resources.iter().flat_map(|user| {
            let indexes = (user.requires.iter())
                .filter_map(|name| resources.binary_search_by(|r| r.name.cmp(name)).ok());
            indexes.map(|index| (index, user.name.clone()))
        });
        for (index, user) in edges.collect::<Vec<_>>() {
            if let Some(required) = resources.get_mut(index) {
                required.required_by.push(user);
            }
        }
        Self { resources }
    }

    /// All resources, sorted by name.
    pub fn resources(&self) -> impl ExactSizeIterator<Item = &GraphResource> {
        self.resources.iter()
    }

    /// The resource of this name.
    #[must_use]
    pub fn resource(&self, name: &str) -> Option<&GraphResource> {
        let found = self.resources.binary_search_by(|r| r.name().cmp(name));
        self.resources.get(found.ok()?)
    }
}

fn sorted<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<GraphResource>, D::Error> {
    let mut resources = Vec::<GraphResource>::deserialize(from)?;
    resources.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(resources)
}

/// One resource of a [`Graph`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphResource {
    name: SmolStr,
    resource_type: SmolStr,
    requires: Vec<SmolStr>,
    required_by: Vec<SmolStr>,
    attributes_read: AttributesRead,
}

impl GraphResource {
    /// The resource's name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The resource's type, as written in the template.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The names of the resources that this one depends on directly, sorted.
    pub fn requires(&self) -> impl ExactSizeIterator<Item = &str> {
        self.requires.iter().map(SmolStr::as_str)
    }

    /// The names of the resources that depend on this one directly, sorted.
    pub fn required_by(&self) -> impl ExactSizeIterator<Item = &str> {
        self.required_by.iter().map(SmolStr::as_str)
    }

    /// The attributes of this resource that the template reads.
    #[must_use]
    pub fn attributes_read(&self) -> &AttributesRead {
        &self.attributes_read
    }
}
