//! Resources and outputs as a template declares them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::expr::ExprNode;
use crate::stack::template::{Condition, Expr};

pub(crate) const GROUP: &str = "OS::Heat::ResourceGroup";
pub(crate) const CHAIN: &str = "OS::Heat::ResourceChain";
pub(crate) const VALUE: &str = "OS::Heat::Value";
pub(crate) const NONE: &str = "OS::Heat::None";

/// One resource of a [`Template`](crate::Template).
///
/// ```
/// use orchstate::{DeletionPolicy, ResourceSpec, Template};
///
/// let disk = ResourceSpec::new("Volume")
///     .property("size", 20)
///     .deletion_policy(DeletionPolicy::Retain);
/// let graph = Template::new().resource("disk", disk).graph()?;
/// assert_eq!(graph.resource("disk").unwrap().resource_type(), "Volume");
/// # Ok::<(), orchstate::TemplateError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ResourceSpec {
    pub(crate) resource_type: String,
    pub(crate) description: String,
    pub(crate) properties: Expr,
    pub(crate) metadata: Expr,
    pub(crate) update_policy: Option<Expr>,
    pub(crate) depends_on: Vec<String>,
    pub(crate) deletion_policy: Option<Expr>,
    pub(crate) external_id: Option<Expr>,
    pub(crate) condition: Option<Condition>,
}

impl ResourceSpec {
    /// Creates a resource of the given type. The type is either a name that the host understands,
    /// or the name of a nested [template](crate::StackSpec::template), which ends in `.yaml` or
    /// `.template`.
    pub fn new(resource_type: impl Into<String>) -> Self {
        Self {
            resource_type: resource_type.into(),
            description: String::new(),
            properties: empty(),
            metadata: empty(),
            update_policy: None,
            depends_on: Vec::new(),
            deletion_policy: None,
            external_id: None,
            condition: None,
        }
    }

    /// Creates an `OS::Heat::ResourceGroup` of `count` members, which have the type, properties and
    /// metadata of `member`. In a member's properties, `%index%` is replaced by its name.
    pub fn group(count: impl Into<Expr>, member: Self) -> Self {
        let parts = [
            ("metadata", member.metadata.measured()),
            ("properties", member.properties.measured()),
            ("type", member.resource_type.into()),
        ];
        // Members cannot have these settings. Pass their keys on so that the request is refused,
        // instead of silently dropping a policy.
        let extras = [
            ("condition", member.condition.is_some()),
            ("deletion_policy", member.deletion_policy.is_some()),
            ("depends_on", !member.depends_on.is_empty()),
            ("external_id", member.external_id.is_some()),
            ("update_policy", member.update_policy.is_some()),
        ];
        let refused = extras
            .into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(key, _)| (key, true.into()));
        (Self::new(GROUP).property("count", count))
            .property("resource_def", Expr::map(parts.into_iter().chain(refused)))
    }

    /// Creates an `OS::Heat::ResourceChain` with one member of each type, each depending on the one
    /// before. Set the property `resource_properties` to the properties of every member, and
    /// `concurrent` to `true` to remove the dependencies.
    pub fn chain(types: impl Into<Expr>) -> Self {
        Self::new(CHAIN).property("resources", types)
    }

    /// Creates an `OS::Heat::Value`, which exposes `value` as its attribute `value`.
    pub fn value(value: impl Into<Expr>) -> Self {
        Self::new(VALUE).property("value", value)
    }

    /// Sets the description. Changing it alone causes no update.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Sets one property. The resource depends on every resource that the value refers to.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        set(&mut self.properties, name.into(), value.into());
        self
    }

    /// Sets one entry of the metadata, which is resolved as properties are.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        set(&mut self.metadata, name.into(), value.into());
        self
    }

    /// Sets one entry of the update policy. The engine interprets the policy of a group, and passes
    /// any other to the host. The value cannot refer to a resource.
    pub fn update_policy(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        set(
            self.update_policy.get_or_insert_with(empty),
            name.into(),
            value.into(),
        );
        self
    }

    /// Adds a dependency on a resource that no property refers to.
    pub fn depends_on(mut self, resource: impl Into<String>) -> Self {
        self.depends_on.push(resource.into());
        self
    }

    /// Sets what happens to the object once the stack no longer wants it.
    pub fn deletion_policy(mut self, policy: DeletionPolicy) -> Self {
        self.deletion_policy = Some(policy.word().into());
        self
    }

    /// Adopts an object that exists already. It is never created, updated or deleted.
    pub fn external_id(mut self, physical_id: impl Into<Expr>) -> Self {
        self.external_id = Some(physical_id.into());
        self
    }

    /// Makes the resource exist only if the condition holds.
    pub fn condition(mut self, condition: Condition) -> Self {
        self.condition = Some(condition);
        self
    }
}

fn empty() -> Expr {
    Expr::new(ExprNode::Map(BTreeMap::new()))
}

fn set(section: &mut Expr, name: String, value: Expr) {
    if let ExprNode::Map(entries) = &mut section.node {
        entries.insert(name, value.node);
    }
}

/// What happens to an object when its resource is removed or replaced, or its stack is deleted.
///
/// `Retain` and `Snapshot` protect every object under the resource's name as soon as the request
/// that sets them is accepted. An object loses the protection only when it is updated to a template
/// that does not have it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// The host is asked to delete the object.
    #[default]
    Delete,
    /// The object is left in place, and the engine forgets it.
    Retain,
    /// The host is asked to delete the object, and should take a snapshot first.
    Snapshot,
}

impl DeletionPolicy {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Delete => "Delete",
            Self::Retain => "Retain",
            Self::Snapshot => "Snapshot",
        }
    }

    /// Returns the safer of two policies: `Retain`, then `Snapshot`, then `Delete`.
    pub(crate) fn or_safer(self, other: Self) -> Self {
        match (self, other) {
            (Self::Delete, _) | (_, Self::Retain) => other,
            _ => self,
        }
    }
}

/// One output of a [`Template`](crate::Template), which [`View::output`](crate::View::output)
/// resolves on request.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct OutputSpec {
    pub(crate) value: Expr,
    pub(crate) description: String,
    pub(crate) condition: Option<Condition>,
}

impl OutputSpec {
    /// An output with this value.
    pub fn new(value: impl Into<Expr>) -> Self {
        Self {
            value: value.into(),
            description: String::new(),
            condition: None,
        }
    }

    /// Sets the description.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Makes the output null unless the condition holds. Its value is then not evaluated.
    pub fn condition(mut self, condition: Condition) -> Self {
        self.condition = Some(condition);
        self
    }
}
