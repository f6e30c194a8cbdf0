//! What one node does when it runs.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Map;
use smol_str::{SmolStr, format_smolstr};

use super::plan::{Choice, NodeId, add_record};
use super::resource::Requirements;
use super::stored::StoredDefinition;
use super::template::{Definition, Resolver};
use super::values::Inputs;
use super::{Action, ActionId, ActionKind, AttributesRead, DeletionPolicy, Phase, Progress};
use super::{ResolveError, Resource, ResourceId, ResourceValues, Stack, StackError, StackId};
use super::{mask, queue, referred};
use crate::Error;
use crate::store::{Row, Transaction, View};

pub(super) const EXTERNAL_ID_CHANGED: &str = "its external_id cannot be added, removed or changed";
pub(super) const TAKEN_OVER: &str = "another record has its object";

/// What became of a node.
pub(super) enum Step {
    Done,
    /// It waits for the host to claim and report an action.
    Queued,
    Failed(SmolStr),
}

impl Step {
    pub(super) fn failed(kind: ActionKind, name: &str, reason: impl Display) -> Self {
        Self::Failed(format_smolstr!("cannot {kind} resource {name:?}: {reason}"))
    }
}

/// How an idle record can be brought to a definition, before any reference is looked at.
pub(super) enum Route {
    /// It has no object yet.
    Create,
    Replace,
    /// Its `external_id` differs.
    Refuse,
    /// It is updated, if anything differs.
    InPlace,
}

impl Route {
    pub(super) fn of(view: &View, record: &Resource, to: &Definition) -> Result<Self, Error> {
        Ok(if record.state == Phase::INIT_COMPLETE {
            Self::Create
        } else if record.is_spoiled() {
            Self::Replace
        } else if StoredDefinition::of(view, record)?.definition.external_id != to.external_id {
            Self::Refuse
        } else if record.resource_type != to.resource_type {
            Self::Replace
        } else {
            Self::InPlace
        })
    }
}

pub(super) fn run(tx: &mut Transaction<'_>, stack: &Stack, node: &NodeId) -> Result<Step, Error> {
    let name = match node {
        NodeId::Update(name) => name,
        NodeId::Cleanup(id) => return clean_up(tx, stack, id),
    };
    let missing = || StackError::not_in(&stack.id, "resource", name);
    let template = stack.template.ok_or_else(missing)?;
    let defined = referred::<StoredDefinition>(tx, &(template, name.clone()))?;
    let chosen = Choice::of(tx, stack.id, name).ok_or_else(missing)?;
    let record = Resource::clone(&*referred(tx, &chosen)?);
    match Route::of(tx, &record, &defined.definition)? {
        Route::Create => create(tx, stack, record, &defined),
        Route::Replace => replace(tx, stack, record.id, &defined),
        Route::Refuse => Ok(Step::failed(ActionKind::Update, name, EXTERNAL_ID_CHANGED)),
        Route::InPlace => update(tx, stack, record, &defined),
    }
}

/// Puts a new record in the place of `old`, whose cleanup node will delete it.
pub(super) fn replace(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    old: ResourceId,
    defined: &StoredDefinition,
) -> Result<Step, Error> {
    let new = add_record(tx, stack.id, defined, Some(old))?;
    tx.modify(&old, |old: &mut Resource| old.replaced_by = Some(new.id))?;
    create(tx, stack, new, defined)
}

fn create(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    mut record: Resource,
    defined: &StoredDefinition,
) -> Result<Step, Error> {
    let definition = &defined.definition;
    record.template = defined.template;
    record.resource_type = definition.resource_type.clone();
    let inputs = match resolve(tx, stack.id, definition) {
        Ok(inputs) => Arc::new(inputs),
        Err(error) => return fail_unasked(tx, record, ActionKind::Create, &error),
    };
    let kind = match &definition.external_id {
        None => ActionKind::Create,
        Some(_) if !definition.attributes_read.are_among(&Map::new()) => ActionKind::Check,
        Some(id) => {
            tx.write(ResourceValues {
                resource: record.id,
                physical_id: Some(id.clone()),
                inputs,
                attributes: Map::new(),
            })?;
            record.physical_id = Some(mask::physical_id(tx, &stack.id, id));
            record.enter(tx, Phase::CHECK_COMPLETE, "")?;
            return Ok(Step::Done);
        }
    };
    let mut action = new_action(tx, stack, &record, kind, defined, inputs)?;
    action.physical_id = definition.external_id.clone();
    tx.write(record)?;
    queue::push(tx, action)
}

fn update(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    mut record: Resource,
    defined: &StoredDefinition,
) -> Result<Step, Error> {
    let definition = &defined.definition;
    let values = referred::<ResourceValues>(tx, &record.id)?;
    let inputs = match resolve(tx, stack.id, definition) {
        Ok(inputs) => inputs,
        Err(error) => return fail_unasked(tx, record, ActionKind::Update, &error),
    };
    let follows_failure = record.state == Phase::UPDATE_FAILED;
    let due = if definition.external_id.is_some() {
        (!definition.attributes_read.are_among(&values.attributes)).then_some(ActionKind::Check)
    } else {
        (follows_failure || inputs != *values.inputs).then_some(ActionKind::Update)
    };
    let Some(kind) = due else {
        // A dependency may have been replaced without changing any value here.
        let required = required(tx, stack.id, definition);
        Requirements::change(tx, record.id, |row| row.settled = required)?;
        record.template = defined.template;
        tx.write(record)?;
        return Ok(Step::Done);
    };
    let mut action = new_action(tx, stack, &record, kind, defined, Arc::new(inputs))?;
    action.physical_id = values.physical_id.clone();
    action.previous = (kind == ActionKind::Update).then(|| Arc::clone(&values.inputs));
    action.follows_failure = follows_failure;
    queue::push(tx, action)
}

fn clean_up(tx: &mut Transaction<'_>, stack: &Stack, id: &ResourceId) -> Result<Step, Error> {
    let record = referred::<Resource>(tx, id)?;
    if !record.is_live() || Choice::is(tx, &record) {
        return Ok(Step::Done);
    }
    if record.state == Phase::INIT_COMPLETE {
        tx.erase::<Resource>(id)?;
        return Ok(Step::Done);
    }
    let defined = StoredDefinition::of(tx, &record)?;
    let deletion_policy = defined.definition.traits.deletion_policy;
    let values: Row<ResourceValues> = match tx.get(id) {
        Some(values) if deletion_policy != DeletionPolicy::Retain => values,
        // Without values, it failed before the host was asked to create it.
        values => {
            let reason = values.map_or("", |_| "retained");
            Resource::clone(&record).enter(tx, Phase::DELETE_COMPLETE, reason)?;
            return Ok(Step::Done);
        }
    };
    if is_taken_over(tx, stack, &record, &values) {
        Resource::clone(&record).enter(tx, Phase::DELETE_COMPLETE, TAKEN_OVER)?;
        return Ok(Step::Done);
    }
    let mut inputs = Arc::clone(&values.inputs);
    if inputs.traits.deletion_policy != deletion_policy {
        Arc::make_mut(&mut inputs).traits.deletion_policy = deletion_policy;
    }
    let mut action = new_action(tx, stack, &record, ActionKind::Delete, &defined, inputs)?;
    action.physical_id = values.physical_id.clone();
    action.attributes_read = AttributesRead::default();
    queue::push(tx, action)
}

/// Whether the stack goes on using `record`'s object, which a delete would take from under it.
fn is_taken_over(view: &View, stack: &Stack, record: &Resource, values: &ResourceValues) -> bool {
    let adoption = stack.template.zip(values.physical_id.clone());
    let is_adopted = adoption.is_some_and(|key| {
        (view.lookup(StoredDefinition::BY_EXTERNAL_ID, &key))
            .any(|row| row.definition.resource_type == record.resource_type)
    });
    let heir = Choice::of(view, stack.id, &record.name).and_then(|id| view.peek::<Resource>(&id));
    is_adopted || heir.is_some_and(|heir| heir.shares_object_with(view, record))
}

/// The records that serve a definition's dependencies.
pub(super) fn required(view: &View, stack: StackId, definition: &Definition) -> Vec<ResourceId> {
    let chosen = |name| Choice::of(view, stack, name);
    definition.requires.iter().filter_map(chosen).collect()
}

fn resolve(view: &View, stack: StackId, definition: &Definition) -> Result<Inputs, ResolveError> {
    let mut resolver = Resolver::new(view.setting(), |name: &SmolStr| {
        let values = view.peek::<ResourceValues>(&Choice::of(view, stack, name)?)?;
        Some(values.target())
    });
    Ok(Inputs {
        properties: definition.properties.resolve(&mut resolver)?,
        metadata: definition.metadata.resolve(&mut resolver)?,
        traits: definition.traits.clone(),
    })
}

/// Fails a record whose references cannot be filled in, without troubling the host.
fn fail_unasked(
    tx: &mut Transaction<'_>,
    record: Resource,
    kind: ActionKind,
    error: &ResolveError,
) -> Result<Step, Error> {
    let step = Step::failed(kind, &record.name, error);
    let state = kind.operation().at(Progress::Failed);
    record.enter(tx, state, &error.to_string())?;
    Ok(step)
}

fn new_action(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    record: &Resource,
    kind: ActionKind,
    defined: &StoredDefinition,
    inputs: Arc<Inputs>,
) -> Result<Action, Error> {
    Ok(Action {
        id: ActionId::issue(tx)?,
        kind,
        stack: stack.id,
        traversal: stack.traversal,
        template: defined.template,
        resource: record.id,
        name: record.name.clone(),
        resource_type: record.resource_type.clone(),
        physical_id: None,
        inputs,
        previous: None,
        follows_failure: false,
        attributes_read: defined.definition.attributes_read.clone(),
        claimed_at: None,
    })
}
