//! The records of resources that the engine serves, and the update node for values.

use std::mem;

use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::converge::update::route::Candidates;
use crate::stack::data::{self, Data, DataMap};
use crate::stack::model::{Member, Object, referred};
use crate::stack::template::{Kind, Resolved, value_attributes};
use crate::stack::{Operation, Phase, Progress, Resource};

impl Traversal<'_, '_> {
    /// Chooses the record that serves a member, or makes one if none fits. The caller must store
    /// the record and its object.
    pub(super) fn record_for(
        &mut self,
        member: &Member,
        index_var: Option<&SmolStr>,
    ) -> Result<(Resource, Object), Error> {
        let definition = &member.definition;
        let candidates = Candidates::of(self.tx, &self.request, member);
        let found = candidates.for_engine(index_var).cloned();
        let unstarted = candidates.unstarted().cloned();
        let replaced = candidates.to_replace(&[]).cloned();
        drop(candidates);
        let Some(found) = found else {
            let record = self.successor(member, unstarted.as_deref(), replaced.as_deref())?;
            let object = Object::new(&record, &definition.resource_type, self.stack.traversal);
            return Ok((record, object));
        };
        self.set_serving(member, found.id)?;
        let mut record = Resource::clone(&found);
        record.redefine(self.tx, definition);
        record.replaced_by = None;
        let mut object = Object::clone(&*referred(self.tx, &found.id)?);
        object.resource_type = definition.resource_type.clone();
        Ok((record, object))
    }

    /// Runs the update node of an `OS::Heat::Value` or an `OS::Heat::None`.
    pub(crate) fn run_value_node(
        &mut self,
        member: &Member,
        resolved: Resolved,
    ) -> Result<NodeStep, Error> {
        let mut budget = self.budget();
        let attributes = match member.definition.kind {
            Kind::Value => value_attributes(resolved.inputs.properties.data(), &mut budget),
            _ => Ok(Data::map([])),
        };
        self.request.run.spent = budget.spent;
        let attributes = match attributes {
            Ok(attributes) => DataMap::new(attributes.sorted()),
            Err(fault) => return self.fail_record(member, fault),
        };
        let (mut record, mut object) = self.record_for(member, None)?;
        let is_unchanged = is_complete(&record) && object.inputs == resolved.inputs;
        let id = (object.physical_id).get_or_insert_with(|| record.id.to_smolstr());
        record.physical_id = Some(id.clone());
        (object.inputs, object.attributes) = (resolved.inputs, attributes);
        object.secrecy = object.secrecy.max(resolved.secrecy);
        object.policy = object.policy_after(self.tx, &record, record.deletion_policy, None);
        data::write(self.tx, object)?;
        self.replace_uses(member, &record)?;
        if record.marked_for_replacement {
            self.dirty.insert(self.tx, member.slot);
        }
        match is_unchanged {
            true => self.tx.write(record)?,
            false => self.enter_as_current(record, Progress::Complete)?,
        }
        Ok(NodeStep::Done)
    }

    /// Brings a record to the current template, as a create if it is new and otherwise as an
    /// update.
    pub(super) fn enter_as_current(
        &mut self,
        mut record: Resource,
        progress: Progress,
    ) -> Result<(), Error> {
        let operation = match record.state {
            Phase::INIT_COMPLETE | Phase::CREATE_IN_PROGRESS => Operation::Create,
            _ => Operation::Update,
        };
        record.template = self.stack.template.unwrap_or(record.template);
        (self.enter_record(record, operation.at(progress), "")).map(drop)
    }

    /// Writes the owners that are still open as in progress. This is deferred so that an unchanged
    /// owner which opens and closes in one operation needs no write.
    pub(crate) fn write_open_owners(&mut self) -> Result<(), Error> {
        for id in mem::take(&mut self.unwritten_owners) {
            let record = Resource::clone(&*referred(self.tx, &id)?);
            self.enter_as_current(record, Progress::InProgress)?;
        }
        Ok(())
    }

    /// Fails the owners that are in progress, the innermost first, as the stack enters another
    /// state.
    pub(crate) fn interrupt_owners(&mut self, state: Phase, reason: &str) -> Result<(), Error> {
        if !self.stack.state.is_in_progress() {
            return Ok(());
        }
        self.write_open_owners()?;
        let reason = match state.progress {
            Progress::Failed => reason,
            Progress::InProgress => "its request was superseded",
            Progress::Complete => "an object in its nested stack is kept",
        };
        let owners = self.records().filter(|record| record.notes.kind.is_owner());
        let open = owners.rev().filter(|record| record.state.is_in_progress());
        for record in Vec::from_iter(open.map(|record| Resource::clone(record))) {
            let failed = record.state.operation.at(Progress::Failed);
            self.enter_record(record, failed, reason)?;
        }
        Ok(())
    }
}

pub(super) fn is_complete(record: &Resource) -> bool {
    record.state.progress == Progress::Complete && record.state != Phase::INIT_COMPLETE
}
