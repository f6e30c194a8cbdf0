//! The graph of one traversal, laid out once when it starts.
//!
//! Each name in the template has an *update* node, which waits for those of its dependencies.
//! Each live record has a *cleanup* node, which waits for the update node of its name and for the
//! cleanup nodes of the records that require it. No update node waits for a cleanup node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::id::TemplateId;
use super::resource::Requirements;
use super::stored::StoredDefinition;
use super::{Operation, Phase, Resource, ResourceId, Stack, StackId, owned_by};
use crate::Error;
use crate::store::{Record, Row, Transaction, View};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NodeId {
    Update(SmolStr),
    Cleanup(ResourceId),
}

impl NodeId {
    /// The first node of the running traversal that needs a record to be idle.
    pub(super) fn first_of(view: &View, record: &Resource) -> Self {
        if Choice::is(view, record) {
            Self::Update(record.name.clone())
        } else {
            Self::Cleanup(record.id)
        }
    }
}

/// A node that is not yet done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) stack: StackId,
    pub(super) id: NodeId,
    /// How many nodes it still waits for, plus one while an action of an earlier traversal is in
    /// flight on its record. It runs when this reaches 0, which happens once.
    pub(super) waiting: u64,
}

/// The nodes that wait for one. They are kept apart so that counting down rewrites no list.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Successors {
    stack: StackId,
    id: NodeId,
    pub(super) successors: Vec<NodeId>,
}

/// The record that serves a name of the current template. Any other of that name is to go.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Choice {
    stack: StackId,
    name: SmolStr,
    resource: ResourceId,
}

impl Choice {
    pub(super) fn of(view: &View, stack: StackId, name: &SmolStr) -> Option<ResourceId> {
        let choice = view.peek::<Self>(&(stack, name.clone()));
        choice.map(|choice| choice.resource)
    }

    pub(super) fn is(view: &View, record: &Resource) -> bool {
        Self::of(view, record.stack, &record.name) == Some(record.id)
    }

    fn set(tx: &mut Transaction<'_>, record: &Resource) -> Result<(), Error> {
        tx.write(Self {
            stack: record.stack,
            name: record.name.clone(),
            resource: record.id,
        })
    }
}

/// The live record of a name that is the best start for reaching `target` from `previous`.
pub(super) fn pick<'a>(
    view: &'a View,
    stack: StackId,
    name: &SmolStr,
    previous: Option<TemplateId>,
    target: Option<TemplateId>,
) -> Option<&'a Row<Resource>> {
    let score = |record: &Resource| {
        let state = record.state;
        let unusable = state == Phase::INIT_COMPLETE
            || (record.is_spoiled() && state != Phase::DELETE_IN_PROGRESS);
        let terms = [
            (unusable, -30),
            (state.operation == Operation::Delete, -50),
            (record.replaced_by.is_some(), -1),
            (Some(record.template) == previous, 5),
            (Some(record.template) == target, 10),
        ];
        let applying = terms.into_iter().filter(|(applies, _)| *applies);
        applying.map(|(_, points)| points).sum::<i32>()
    };
    (view.lookup(Resource::BY_NAME, &(stack, name.clone())))
        .filter(|record| record.is_live())
        .max_by_key(|record| (score(record), record.modified_revision(), record.id))
}

/// Makes a record that has no object yet, and lets it serve its name.
pub(super) fn add_record(
    tx: &mut Transaction<'_>,
    stack: StackId,
    defined: &StoredDefinition,
    replaces: Option<ResourceId>,
) -> Result<Resource, Error> {
    let now = tx.now();
    let record = Resource {
        id: ResourceId::issue(tx)?,
        stack,
        name: defined.definition.name.clone(),
        resource_type: defined.definition.resource_type.clone(),
        state: Phase::INIT_COMPLETE,
        reason: SmolStr::default(),
        physical_id: None,
        template: defined.template,
        replaces,
        replaced_by: None,
        created_at: now,
        updated_at: now,
    };
    Choice::set(tx, &record)?;
    tx.write(record.clone())?;
    Ok(record)
}

/// Stores the graph that takes a stack to its current template, and gives the nodes that wait
/// for nothing.
pub(super) fn lay_out(tx: &mut Transaction<'_>, stack: &Stack) -> Result<Vec<NodeId>, Error> {
    let records = tx.lookup(Resource::BY_STACK, &stack.id);
    let live: Vec<_> = records.filter(|r| r.is_live()).cloned().collect();
    let defined = stack.template.iter().flat_map(|id| owned_by(tx, id));
    let defined: Vec<Row<StoredDefinition>> = defined.cloned().collect();
    choose(tx, stack, &defined)?;

    let mut graph = Layout::default();
    let updates = defined.iter().map(|row| row.definition.name.clone());
    let cleanups = live.iter().map(|record| NodeId::Cleanup(record.id));
    let ids = updates.map(NodeId::Update).chain(cleanups);
    graph.0.extend(ids.map(|id| (id, Default::default())));
    for StoredDefinition { definition, .. } in defined.iter().map(|row| &**row) {
        let node = NodeId::Update(definition.name.clone());
        for required in &definition.requires {
            graph.order(&NodeId::Update(required.clone()), &node);
        }
    }
    for record in &live {
        let node = NodeId::Cleanup(record.id);
        graph.order(&NodeId::Update(record.name.clone()), &node);
        let requirements = tx.peek::<Requirements>(&record.id);
        for required in requirements.map(|row| row.all()).unwrap_or_default() {
            graph.order(&node, &NodeId::Cleanup(required));
        }
        if record.state.is_in_progress() {
            graph.hold(&NodeId::first_of(tx, record));
        }
    }
    graph.store(tx, stack.id)
}

/// Gives each name in the template a record, and no other name one.
fn choose(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    defined: &[Row<StoredDefinition>],
) -> Result<(), Error> {
    let is_defined = |name| (defined.binary_search_by_key(&name, |d| &d.definition.name)).is_ok();
    let dropped = owned_by::<Choice, _, _>(tx, &stack.id).filter(|c| !is_defined(&c.name));
    for key in dropped.map(|choice| choice.key()).collect::<Vec<_>>() {
        tx.erase::<Choice>(&key)?;
    }
    for row in defined {
        let name = &row.definition.name;
        let picked = pick(tx, stack.id, name, stack.previous_template, stack.template);
        let Some(record) = picked.cloned() else {
            add_record(tx, stack.id, row, None)?;
            continue;
        };
        Choice::set(tx, &record)?;
        if record.replaced_by.is_some() {
            tx.modify(&record.id, |record: &mut Resource| {
                record.replaced_by = None
            })?;
        }
    }
    Ok(())
}

/// Each node's count and successors.
#[derive(Default)]
struct Layout(BTreeMap<NodeId, (u64, Vec<NodeId>)>);

impl Layout {
    /// Makes `then` wait for `first`, if both exist.
    fn order(&mut self, first: &NodeId, then: &NodeId) {
        if self.0.contains_key(then)
            && let Some((_, successors)) = self.0.get_mut(first)
        {
            successors.push(then.clone());
            self.hold(then);
        }
    }

    fn hold(&mut self, node: &NodeId) {
        if let Some((waiting, _)) = self.0.get_mut(node) {
            *waiting += 1;
        }
    }

    fn store(self, tx: &mut Transaction<'_>, stack: StackId) -> Result<Vec<NodeId>, Error> {
        let mut ready = Vec::new();
        for (id, (waiting, mut successors)) in self.0 {
            ready.extend((waiting == 0).then(|| id.clone()));
            if !successors.is_empty() {
                successors.shrink_to_fit();
                let id = id.clone();
                tx.write(Successors {
                    stack,
                    id,
                    successors,
                })?;
            }
            tx.write(Node { stack, id, waiting })?;
        }
        Ok(ready)
    }
}

impl Record for Node {
    const TABLE: &'static str = "stack_nodes";
    const PRIVATE: bool = true;
    type Key = (StackId, NodeId);

    fn key(&self) -> Self::Key {
        (self.stack, self.id.clone())
    }
}

impl Record for Successors {
    const TABLE: &'static str = "stack_successors";
    const PRIVATE: bool = true;
    type Key = (StackId, NodeId);

    fn key(&self) -> Self::Key {
        (self.stack, self.id.clone())
    }
}

impl Record for Choice {
    const TABLE: &'static str = "stack_choices";
    const PRIVATE: bool = true;
    type Key = (StackId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.stack, self.name.clone())
    }
}
