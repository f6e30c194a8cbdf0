//! The tables that only format 1 has. Nothing is written to them, but a stack that has not been
//! converted must still encode to the same bytes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::data::DataMap;
use crate::stack::model::tables;
use crate::stack::template::{AttributesRead, Program, PropertyMap, Traits};
use crate::stack::{Resource, ResourceId, Stack, StackId, TemplateId};
use crate::store::{Index, Registry, View};

pub(in crate::stack::upgrade) fn register(schema: &mut impl Registry) {
    schema
        .register::<StoredTemplate>()
        .register::<StoredDefinition>()
        .register::<StoredOutput>()
        .register::<Choice>()
        .register::<StoredNode>()
        .register::<Successors>();
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredTemplate {
    pub(super) id: TemplateId,
    stack: StackId,
    pub(super) description: SmolStr,
    pub(super) parameters: DataMap,
    pub(super) immutable: Vec<SmolStr>,
    /// Every string and number in the template's hidden parameters, and some from earlier
    /// templates.
    pub(super) secrets: BTreeSet<SmolStr>,
}

impl StoredTemplate {
    pub(super) const BY_STACK: Index<Self, StackId> = Index::new("stack", |stored| stored.stack);
}

tables! {
    StoredTemplate in "templates" by TemplateId = |row| row.id, BY_STACK;
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredDefinition {
    template: TemplateId,
    pub(super) definition: OldDefinition,
}

impl StoredDefinition {
    /// Returns a record's definition in the record's own template.
    pub(super) fn of<'a>(view: &'a View, record: &Resource) -> Option<&'a OldDefinition> {
        Some(
            &view
                .peek::<Self>(&(record.template, record.name.clone()))?
                .definition,
        )
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct OldDefinition {
    pub(super) name: SmolStr,
    pub(super) resource_type: SmolStr,
    pub(super) description: SmolStr,
    pub(super) properties: PropertyMap,
    pub(super) metadata: PropertyMap,
    pub(super) traits: Traits,
    pub(super) external_id: Option<SmolStr>,
    pub(super) requires: Vec<SmolStr>,
    required_by: Vec<SmolStr>,
    pub(super) attributes_read: AttributesRead,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredOutput {
    template: TemplateId,
    pub(super) name: SmolStr,
    pub(super) description: SmolStr,
    pub(super) value: Program,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NodeId {
    Update(SmolStr),
    Cleanup(ResourceId),
}

/// A node of the running traversal that is not yet done.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredNode {
    stack: StackId,
    id: NodeId,
    waiting: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Successors {
    stack: StackId,
    id: NodeId,
    successors: Vec<NodeId>,
}

/// The record that serves a name of the current template.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Choice {
    stack: StackId,
    name: SmolStr,
    pub(super) resource: ResourceId,
}

impl Choice {
    pub(super) fn of(view: &View, stack: &Stack, name: &SmolStr) -> Option<ResourceId> {
        Some(view.peek::<Self>(&(stack.id, name.clone()))?.resource)
    }
}

tables! {
    StoredDefinition in "template_resources" by (TemplateId, SmolStr) =
        |row| (row.template, row.definition.name.clone());
    StoredOutput in "template_outputs" by (TemplateId, SmolStr) =
        |row| (row.template, row.name.clone());
    StoredNode in "stack_nodes" by (StackId, NodeId) = |row| (row.stack, row.id.clone());
    Successors in "stack_successors" by (StackId, NodeId) = |row| (row.stack, row.id.clone());
    Choice in "stack_choices" by (StackId, SmolStr) = |row| (row.stack, row.name.clone());
}
