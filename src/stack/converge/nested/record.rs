//! The records of what the engine serves, and the update nodes of values.

use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use crate::Error;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::{Resolved, Step};
use crate::stack::converge::update::route::Candidates;
use crate::stack::data::{self, Data, DataMap};
use crate::stack::model::nested::NestedStack;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::secrecy::secrets::short;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Inputs, Kind, value_attributes};
use crate::stack::{Operation, Phase, Progress, Resource, ResourceValues, StackId};
use crate::store::Row;

impl Traversal<'_, '_> {
    /// Has a record serve a member, and makes one if none can. A new one has values, but is not started.
    pub(in crate::stack::converge) fn record_for(
        &mut self,
        member: &Member,
        index_var: Option<&SmolStr>,
    ) -> Result<Row<Resource>, Error> {
        let candidates = Candidates::of(self.tx, &self.request, member);
        let found = candidates.for_engine(index_var).map(|record| record.id);
        let (unstarted, replaced) = (
            candidates.unstarted().cloned(),
            candidates.to_replace(&[]).cloned(),
        );
        drop(candidates);
        if let Some(id) = found {
            member.choose(self.tx, &self.stack, id)?;
            self.tx.modify(&id, |record: &mut Resource| {
                *record = record.clone().redefined(
                    record.template,
                    &member.definition,
                    record.notes.owner,
                );
                record.replaced_by = None;
            })?;
            return referred(self.tx, &id);
        }
        let mut record = self.new_record(member, unstarted, replaced.as_deref())?;
        let mut values = ResourceValues::new(
            record.id,
            member.stack,
            self.stack.traversal,
            Inputs::default(),
        );
        let id = match member.definition.kind.is_owner() {
            true => self.add_nested_stack(&record, index_var)?.to_smolstr(),
            false => record.id.to_smolstr(),
        };
        (record.physical_id, values.physical_id, values.kind) =
            (Some(id.clone()), Some(id), member.definition.kind);
        data::put(self.tx, values)?;
        self.tx.write(record.clone())?;
        referred(self.tx, &record.id)
    }

    fn add_nested_stack(
        &mut self,
        owner: &Resource,
        index_var: Option<&SmolStr>,
    ) -> Result<StackId, Error> {
        let id = StackId::issue(self.tx)?;
        let parent = owner
            .notes
            .owner
            .and_then(|it| self.tx.peek::<NestedStack>(&it));
        let nested = NestedStack {
            owner: owner.id,
            id,
            root: owner.stack,
            name: format_smolstr!(
                "{}-{}-{id}",
                parent.map_or(&self.stack.name, |it| &it.name),
                short(owner.name())
            ),
            index_var: index_var.cloned(),
            is_created: false,
            description: SmolStr::default(),
            parameters: DataMap::default(),
            immutable: Vec::new(),
            hidden: Vec::new(),
            outputs: Vec::new(),
        };
        data::put(self.tx, nested).map(|()| id)
    }

    /// Notes which records serve its dependencies, and tells whether those are others than before.
    pub(super) fn refresh_requirements(
        &mut self,
        member: &Member,
        record: &Resource,
    ) -> Result<bool, Error> {
        let (required, stored) = (
            member.required(self.tx),
            self.tx.peek::<Requirements>(&record.id),
        );
        if stored.map_or(&[][..], |row| &row.settled) == &required[..] {
            return Ok(false);
        }
        let before = Requirements::of(self.tx, &record.id);
        Requirements::change(self.tx, record.id, |row| row.settled = required.into_vec())?;
        Precedence::remember(self.tx, member.stack, record.id, before).map(|()| true)
    }

    /// The update node of an `OS::Heat::Value` or an `OS::Heat::None`.
    pub(in crate::stack::converge) fn hold_value(
        &mut self,
        member: &Member,
        resolved: Resolved,
    ) -> Result<Step, Error> {
        let attributes = match member.definition.kind {
            Kind::Value => self.within_budget(|_, budget| {
                value_attributes(resolved.inputs.properties.data(), budget)
            }),
            _ => Ok(Data::map([])),
        };
        let attributes = match attributes {
            Ok(attributes) => DataMap::new(attributes.sorted()),
            Err(fault) => return self.fail_record(member, &fault),
        };
        let record = self.record_for(member, None)?;
        let before = referred::<ResourceValues>(self.tx, &record.id)?;
        let secrecy = before.secrecy.max(resolved.secrecy);
        let values = ResourceValues {
            inputs: resolved.inputs,
            attributes,
            secrecy,
            ..ResourceValues::clone(&before)
        };
        let is_due =
            record.state == Phase::INIT_COMPLETE || record.state.progress == Progress::Failed;
        if is_due || values != *before {
            let is_updated = is_due || values.inputs != before.inputs;
            data::put(self.tx, values)?;
            Member::unsettle(self.tx, member.stack, member.name())?;
            if is_updated {
                self.enter_as_current(&record, Progress::Complete)?;
            }
        }
        self.refresh_requirements(member, &record)?;
        if !record.marked_for_replacement {
            member.settle(self.tx)?;
        }
        Ok(Step::Done)
    }

    /// Brings a record to the current template, as a create if it is new and otherwise as an update.
    pub(super) fn enter_as_current(
        &mut self,
        record: &Resource,
        progress: Progress,
    ) -> Result<(), Error> {
        let operation = match record.state {
            Phase::INIT_COMPLETE | Phase::CREATE_IN_PROGRESS => Operation::Create,
            _ => Operation::Update,
        };
        let record = Resource {
            template: self.stack.template.unwrap_or(record.template),
            ..record.clone()
        };
        record.enter(self.tx, operation.at(progress), "").map(drop)
    }
}
