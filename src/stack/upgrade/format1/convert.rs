//! Converts one stack of format 1, at any point in a request. Where format 1 did not record a fact,
//! the conversion makes the assumption that deletes less and reveals less.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::rows::{self, Choice, NodeId, StoredNode, Successors};
use super::rows::{StoredDefinition, StoredOutput, StoredTemplate};
use crate::Error;
use crate::stack::action::queue;
use crate::stack::data::{self, Data, Holder};
use crate::stack::model::{
    Member, MemberSlot, Object, Output, Previous, Request, Run, RunStage, Secret, SetKind, SlotSet,
    Submission, TemplateItem, erase_owned, owned_by, referred,
};
use crate::stack::template::{Definition, Library, Secrecy, Served};
use crate::stack::{Action, Operation, Progress, Resource, Stack, TemplateId};
use crate::store::{Row, Transaction, View};

/// Converts a stack and returns its request, which the caller must store. Actions in flight are
/// kept, and queued actions are withdrawn.
pub(crate) fn convert(tx: &mut Transaction<'_>, stack: &Stack) -> Result<Request, Error> {
    let templates: Vec<_> = tx
        .lookup(StoredTemplate::BY_STACK, &stack.id)
        .cloned()
        .collect();
    let secrets = templates
        .iter()
        .flat_map(|template| template.secrets.iter().cloned());
    let mut stack = stack.clone();
    if stack.state.operation == Operation::Delete {
        stack.previous_template = None;
    }
    let is_rollback = stack.state.operation == Operation::Rollback;
    let first_traversal = stack.traversal.saturating_sub(is_rollback.into());
    let conversion = Conversion {
        request: Request {
            reason: stack.reason.clone(),
            run: Run {
                is_going_back: is_rollback,
                ..Run::default()
            },
            ..Request::new(stack.id, stack.state, first_traversal)
        },
        secrets: secrets.collect(),
        stack,
    };
    queue::withdraw_all(tx, &conversion.stack.id)?;
    conversion.templates(tx)?;
    let any_pending = conversion.pending(tx)?;
    conversion.records(tx)?;
    conversion.actions(tx)?;

    let Conversion {
        stack,
        mut request,
        secrets,
    } = conversion;
    // A request in progress notices by itself that it is reached, and then plans its deletes.
    if !any_pending && !stack.state.is_in_progress() {
        request.run.stage = RunStage::Reached;
    }
    Secret::add(tx, stack.id, secrets)?;
    for template in templates {
        erase_owned::<StoredDefinition, _, _>(tx, &template.id)?;
        erase_owned::<StoredOutput, _, _>(tx, &template.id)?;
        tx.erase::<StoredTemplate>(&template.id)?;
    }
    erase_owned::<Choice, _, _>(tx, &stack.id)?;
    erase_owned::<StoredNode, _, _>(tx, &stack.id)?;
    erase_owned::<Successors, _, _>(tx, &stack.id)?;
    tx.write(stack).map(|()| request)
}

struct Conversion {
    stack: Stack,
    request: Request,
    secrets: BTreeSet<SmolStr>,
}

impl Conversion {
    fn templates(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let (current, previous) = (self.stack.template, self.stack.previous_template);
        for id in current.iter().chain(&previous) {
            let stored = referred::<StoredTemplate>(tx, id)?;
            let hidden = stored.parameters.entries().iter();
            let hidden = hidden.filter(|(_, value)| self.secrecy_in(value) != Secrecy::None);
            let submission = Submission {
                id: *id,
                description: stored.description.clone(),
                parameters: stored.parameters.clone(),
                immutable: stored.immutable.clone(),
                hidden: hidden.map(|(name, _)| name.clone()).collect(),
                library: Library::default(),

                given: None,
                is_unevaluated: true,
                absent: Vec::new(),
                dormant: Vec::new(),
                adopts: None,
            };
            data::write(tx, submission)?;
        }
        let mut slots = BTreeMap::new();
        let members = [current, previous].map(|id| self.members(tx, id, &mut slots));
        self.store(tx, members)?;
        let outputs = [current, previous].map(|id| self.outputs(tx, id));
        self.store(tx, outputs)
    }

    fn store<P: TemplateItem>(
        &self,
        tx: &mut Transaction<'_>,
        [current, previous]: [BTreeMap<SmolStr, P>; 2],
    ) -> Result<(), Error> {
        let names: BTreeSet<_> = current.keys().chain(previous.keys()).collect();
        for name in names
            .into_iter()
            .filter(|_| self.stack.previous_template.is_some())
        {
            if previous.get(name) != current.get(name) {
                let (stack, part) = (self.stack.id, previous.get(name).cloned());
                let name = name.clone();
                data::write(tx, Previous { stack, name, part })?;
            }
        }
        current
            .into_values()
            .try_for_each(|part| data::write(tx, part))
    }

    fn members(
        &self,
        view: &View,
        template: Option<TemplateId>,
        slots: &mut BTreeMap<SmolStr, MemberSlot>,
    ) -> BTreeMap<SmolStr, Member> {
        let stored = template
            .iter()
            .flat_map(|id| owned_by::<StoredDefinition, _, _>(view, id));
        let members = stored.map(|row| {
            let name = &row.definition.name;
            let next = MemberSlot(u32::try_from(slots.len()).unwrap_or(u32::MAX));
            let chosen = Choice::of(view, &self.stack, name);
            // The record that served the previous template is either still on that template or was
            // updated in place.
            let records = Resource::named(view, self.stack.id, name);
            let likeliest = records.max_by_key(|record| {
                let is_on_template = Some(record.template) == template;
                (
                    record.is_created(),
                    is_on_template,
                    Some(record.id) == chosen,
                )
            });
            let member = Member {
                stack: self.stack.id,
                slot: *slots.entry(name.clone()).or_insert(next),
                serving: match template == self.stack.template {
                    true => chosen,
                    false => likeliest.map(|record| record.id),
                },
                removals: None,
                definition: Arc::new(self.definition(&row.definition)),
            };
            (name.clone(), member)
        });
        members.collect()
    }

    fn outputs(&self, view: &View, template: Option<TemplateId>) -> BTreeMap<SmolStr, Output> {
        let stored = template
            .iter()
            .flat_map(|id| owned_by::<StoredOutput, _, _>(view, id));
        let outputs = stored.map(|row| Output {
            stack: self.stack.id,
            name: row.name.clone(),
            description: row.description.clone(),
            value: row.value.clone(),
        });
        outputs
            .map(|output| (output.name.clone(), output))
            .collect()
    }

    fn definition(&self, old: &rows::OldDefinition) -> Definition {
        let mut definition = Definition {
            description: old.description.clone(),
            properties: old.properties.clone(),
            metadata: old.metadata.clone(),
            traits: old.traits.clone(),
            external_id: old.external_id.clone(),
            requires: old.requires.clone(),
            attributes_read: old.attributes_read.clone(),
            ..Definition::new(
                old.name.clone(),
                &old.resource_type,
                Served::by_host(&old.resource_type),
            )
        };
        let external_id = old.external_id.clone().map(Data::text);
        definition.secrecy = self
            .secrecy_in(&definition)
            .max(self.secrecy_in(&external_id));
        definition
    }

    /// Stores which update nodes are not done, and returns whether there are any.
    fn pending(&self, tx: &mut Transaction<'_>) -> Result<bool, Error> {
        let stack = &self.stack;
        let mut pending = SlotSet::of(stack.id, SetKind::Pending);
        let mut dirty = SlotSet::of(stack.id, SetKind::Dirty);
        for member in Member::in_tree(tx, stack.id) {
            let record = member.serving.and_then(|id| tx.peek::<Resource>(&id));
            let is_done = match stack.state.progress {
                Progress::InProgress => {
                    let node = NodeId::Update(member.name().clone());
                    tx.peek::<StoredNode>(&(stack.id, node)).is_none()
                }
                // A traversal that stopped has left no nodes.
                Progress::Failed | Progress::Complete => record.is_some_and(|record| {
                    Some(record.template) == stack.template
                        && record.is_created()
                        && record.state.progress == Progress::Complete
                }),
            };
            dirty.insert(tx, member.slot);
            if !is_done {
                pending.insert(tx, member.slot);
            }
        }
        pending.save(tx)?;
        dirty.save(tx)?;
        Ok(!pending.is_empty(tx))
    }

    fn records(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let stack = &self.stack;
        let submitted = stack.template.max(stack.previous_template);
        let submitted = submitted.and_then(|id| tx.peek::<StoredTemplate>(&id));
        let requested_at = submitted.map(Row::created_revision);
        let records: Vec<_> = Resource::in_tree(tx, stack.id).cloned().collect();
        for stored in records {
            let mut record = Resource::clone(&stored);
            let values = tx.peek::<Object>(&record.id).map(|row| Object::clone(row));
            let own = StoredDefinition::of(tx, &record);
            let current = Member::of(tx, stack.id, &record.name);
            let previous = Member::previous(tx, stack.id, &record.name);
            let members = current.map(|row| &**row).into_iter().chain(previous);
            // A record that is on the current template may rightly have lost a `Retain`. Any other
            // record gets the safest policy of both templates.
            let members = members.filter(|_| Some(record.template) != stack.template);
            let traits = (own.map(|own| &own.traits).into_iter())
                .chain(values.as_ref().map(|values| &values.inputs.traits))
                .chain(members.map(|member| &member.definition.traits));
            record.deletion_policy = traits.fold(record.deletion_policy, |policy, t| {
                policy.or_safer(t.deletion_policy)
            });
            record.description = own.map(|own| own.description.clone()).unwrap_or_default();
            if let Some(mut values) = values {
                (values.stack, values.is_unevaluated) = (Some(stack.id), true);
                if requested_at.is_some_and(|at| at <= stored.created_revision()) {
                    values.created_in = self.request.first_traversal;
                }
                values.is_external = own.is_some_and(|own| own.external_id.is_some());
                values.has_all_attributes = own
                    .is_some_and(|own| own.attributes_read.includes_all())
                    && !values.attributes.entries().is_empty();
                values.secrecy = match values.physical_id == record.physical_id {
                    true => self.secrecy_of(own, &values),
                    false => Secrecy::PhysicalId,
                };
                data::write(tx, values)?;
            }
            tx.write(record)?;
        }
        Ok(())
    }

    fn actions(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let in_flight = tx.lookup(Action::IN_FLIGHT, &self.stack.id);
        for mut action in in_flight.map(|row| Action::clone(row)).collect::<Vec<_>>() {
            let defined = tx.peek::<StoredDefinition>(&(action.template, action.name.clone()));
            let defined = defined.map(|row| &row.definition);
            action.description = defined.map(|d| d.description.clone()).unwrap_or_default();
            action.is_unevaluated = true;
            action.secrecy = self.secrecy_of(defined, &action);
            let (policy, is_old) = (
                action.deletion_policy(),
                Some(action.template) != self.stack.template,
            );
            tx.modify(&action.resource, |record: &mut Resource| {
                record.deletion_policy = record.deletion_policy.or_safer(policy);
                record.notes.policy_is_newer = Some(is_old);
            })?;
            data::write(tx, action)?;
        }
        Ok(())
    }

    /// The secrecy of some values. If the stack has a secret, any attribute that a definition reads
    /// is assumed to derive from it.
    fn secrecy_of(&self, defined: Option<&rows::OldDefinition>, values: &impl Holder) -> Secrecy {
        let Some(defined) = defined.filter(|_| !self.secrets.is_empty()) else {
            return self.secrecy_in(values);
        };
        let definition = self.definition(defined);
        let reads_attributes = definition
            .references()
            .any(|(_, reads_attribute)| reads_attribute);
        match reads_attributes {
            true => Secrecy::Values,
            false => self.secrecy_in(values).max(definition.secrecy),
        }
    }

    fn secrecy_in(&self, holder: &impl Holder) -> Secrecy {
        let mut secrecy = Secrecy::None;
        if !self.secrets.is_empty() {
            holder.visit(&mut |value| {
                value.for_each_leaf(&mut |leaf| {
                    if leaf
                        .as_text()
                        .is_some_and(|text| self.secrets.contains(&*text))
                    {
                        secrecy = Secrecy::Values;
                    }
                });
            });
        }
        secrecy
    }
}
