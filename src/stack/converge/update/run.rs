//! What an update node does when it runs.

use std::fmt::Display;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::action::{Replaced, queue};
use crate::stack::converge::cleanup::identity;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::{Resolved, Step, UpdateNode};
use crate::stack::converge::update::route::{Candidates, EXTERNAL_ID_CHANGED, Route, has_inputs};
use crate::stack::data;
use crate::stack::model::held::IdSearch;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::template::items::Submission;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Kind, Resolver, Secrecy};
use crate::stack::{Action, ActionKind, Phase, Progress, ResolveError};
use crate::stack::{Resource, ResourceId, ResourceValues};
use crate::store::Row;
use crate::text::bounded;

impl Traversal<'_, '_> {
    /// Takes a member whose dependencies are done one step further.
    pub(in crate::stack::converge) fn run(&mut self, member: &Member) -> Result<Step, Error> {
        let (view, kind) = (&*self.tx, member.definition.kind);
        let notes = UpdateNode::notes(view, member);
        if let Some(inside) = notes.inside {
            return self.go_on_inside(member, inside);
        }
        let mut resolver = Resolver::new(view.setting(), |name: &SmolStr| {
            Member::target(view, member.stack, name)
        });
        resolver.budget.spent = self.request.tree.spent;
        let resolved = Resolved::new(&member.definition, &mut resolver);
        self.request.tree.spent = resolver.budget.spent;
        let resolved = match (resolved, resolver.unreported, resolver.secrecy) {
            (Ok(resolved), ..) if kind == Kind::Host => resolved,
            (Ok(resolved), ..) if kind.is_owner() => return self.open_nested(member, resolved),
            (Ok(resolved), ..) => return self.hold_value(member, resolved),
            (Err(error), unreported, secrecy) => {
                return self.unresolved(member, &error, unreported, secrecy);
            }
        };
        let candidates = Candidates::of(view, &self.request, member);
        let route = candidates.route(&notes.declined, |values| {
            has_inputs(view, &self.stack, values, &resolved.inputs)
        });
        let unstarted = candidates.unstarted().cloned();
        drop(candidates);
        match route {
            Route::Wait(record) => self.block(member, record.id),
            Route::Keep(record, values) => {
                let (record, values) = (record.clone(), values.clone());
                if values.is_unevaluated && !self.is_unevaluated() && !values.is_external {
                    ResourceValues::change(self.tx, &record.id, |it| {
                        (it.inputs, it.is_unevaluated) = (resolved.inputs, false)
                    })?;
                }
                self.keep(member, &record, &values, resolved.secrecy)?;
                self.serve(member, &record, &values)
            }
            Route::Update(record, values) => {
                let (record, values) = (record.clone(), values.clone());
                let mut action = Action::new(
                    self.tx,
                    &self.stack,
                    ActionKind::Update,
                    &record,
                    Some(&values),
                )?;
                action.previous = Some(Box::new(values.inputs.clone()));
                self.queue_for(member, action, resolved)
            }
            Route::Create(replaced) => {
                let replaced = replaced.cloned();
                match self.delete_first(member)? {
                    Step::Done => self.create(member, unstarted, replaced, resolved),
                    step => Ok(step),
                }
            }
            Route::Refuse(_) => Ok(Step::failed(
                ActionKind::Update,
                member.name(),
                EXTERNAL_ID_CHANGED,
            )),
        }
    }

    /// Has a record that matches its definition serve the name. The node is then done, unless the
    /// object must be looked up first.
    pub(in crate::stack::converge) fn serve(
        &mut self,
        member: &Member,
        record: &Resource,
        values: &ResourceValues,
    ) -> Result<Step, Error> {
        member.choose(self.tx, &self.stack, record.id)?;
        if record.replaced_by.is_some() {
            (self.tx).modify(&record.id, |record: &mut Resource| {
                record.replaced_by = None
            })?;
        }
        if values.is_in_doubt
            && let Some(deleted) = identity::being_deleted(self.tx, record, values)
        {
            return self.block(member, deleted);
        }
        let read = &member.definition.attributes_read;
        if !values.is_in_doubt && !values.lacks(read) {
            // Either is left for the next request.
            if !record.marked_for_replacement && !values.is_outdated {
                member.settle(self.tx)?;
            }
            return Ok(Step::Done);
        }
        // It stays unsettled, so that the next request asks again.
        if UpdateNode::notes(self.tx, member).checked == Some(record.id) {
            return Ok(Step::Done);
        }
        UpdateNode::note(self.tx, member, |notes| notes.checked = Some(record.id))?;
        let mut action = Action::new(
            self.tx,
            &self.stack,
            ActionKind::Check,
            record,
            Some(values),
        )?;
        action.attributes_read = read.clone();
        queue::push(self.tx, action).map(|()| Step::Waiting)
    }

    /// Brings an unchanged record to the template. Mostly that writes nothing.
    fn keep(
        &mut self,
        member: &Member,
        record: &Resource,
        values: &ResourceValues,
        secrecy: Secrecy,
    ) -> Result<(), Error> {
        let definition = &member.definition;
        let (policy, description) = (definition.traits.deletion_policy, &definition.description);
        if (record.deletion_policy, &record.description) != (policy, description) {
            self.tx.modify(&record.id, |record: &mut Resource| {
                (record.deletion_policy, record.description) = (policy, description.clone());
            })?;
        }
        if secrecy > values.secrecy {
            ResourceValues::raise_secrecy(self.tx, &record.id, secrecy)?;
            Member::unsettle(self.tx, member.stack, member.name())?;
        }
        // A dependency may have been replaced without changing any value here.
        let required = member.required(self.tx);
        let stored = self.tx.peek::<Requirements>(&record.id);
        if stored.map_or(&[][..], |row| &row.settled) == &required[..] {
            return Ok(());
        }
        let held = IdSearch::default().hold(self.tx, member.stack, &values.inputs, &required)?;
        let before = Requirements::of(self.tx, &record.id);
        Requirements::change(self.tx, record.id, |row| {
            (row.settled, row.held) = (required.into_vec(), held);
        })?;
        Precedence::remember(self.tx, member.stack, record.id, before)
    }

    /// Has a record that is not started serve the name, in the place of `replaced`.
    pub(in crate::stack::converge) fn new_record(
        &mut self,
        member: &Member,
        unstarted: Option<Row<Resource>>,
        replaced: Option<&Resource>,
    ) -> Result<Resource, Error> {
        let definition = &member.definition;
        let template = self
            .stack
            .template
            .ok_or_else(|| self.stack.refuse("update"))?;
        let owner = Resource::owner_for(self.tx, member.stack, member.name());
        let mut record = match unstarted {
            Some(record) => Resource::clone(&record).redefined(template, definition, owner),
            None => Resource::new(self.tx, member.stack, template, definition)?,
        };
        record.replaces = replaced.map(|old| old.id);
        if let Some(old) = replaced {
            (self.tx).modify(&old.id, |old: &mut Resource| {
                old.replaced_by = Some(record.id)
            })?;
        }
        member.choose(self.tx, &self.stack, record.id)?;
        self.tx.write(record.clone()).map(|()| record)
    }

    fn create(
        &mut self,
        member: &Member,
        unstarted: Option<Row<Resource>>,
        replaced: Option<Row<Resource>>,
        resolved: Resolved,
    ) -> Result<Step, Error> {
        let (definition, record) = (
            &member.definition,
            self.new_record(member, unstarted, replaced.as_deref())?,
        );
        if let Some(id) = &definition.external_id {
            let was_missing = replaced.is_some_and(|old| old.missing);
            return self.adopt(member, record, id, was_missing, resolved);
        }
        let mut action = Action::new(self.tx, &self.stack, ActionKind::Create, &record, None)?;
        action.replaces = replaced
            .filter(|old| old.notes.kind == Kind::Host)
            .map(|old| {
                let values = self.tx.peek::<ResourceValues>(&old.id);
                if values.is_some_and(|values| values.secrecy == Secrecy::PhysicalId) {
                    action.secrecy = Secrecy::Values;
                }
                Box::new(Replaced {
                    resource: old.id,
                    resource_type: old.resolved().clone(),
                    physical_id: values.and_then(|values| values.physical_id.clone()),
                })
            });
        self.queue_for(member, action, resolved)
    }

    fn adopt(
        &mut self,
        member: &Member,
        mut record: Resource,
        id: &SmolStr,
        was_missing: bool,
        resolved: Resolved,
    ) -> Result<Step, Error> {
        let (inputs, traversal) = (resolved.inputs.clone(), self.stack.traversal);
        let mut values = ResourceValues::new(record.id, member.stack, traversal, inputs);
        values.physical_id = Some(id.clone());
        values.is_in_doubt = identity::being_deleted(self.tx, &record, &values).is_some();
        if !values.is_in_doubt && (was_missing || values.lacks(&member.definition.attributes_read))
        {
            UpdateNode::note(self.tx, member, |notes| notes.checked = Some(record.id))?;
            let mut action = Action::new(self.tx, &self.stack, ActionKind::Check, &record, None)?;
            action.physical_id = Some(id.clone());
            return self.queue_for(member, action, resolved);
        }
        (values.is_external, values.secrecy) = (true, resolved.secrecy);
        self.save_secrets()?;
        record.identify(self.tx, &mut values, Some(id.clone()));
        data::put(self.tx, values.clone())?;
        record.clone().enter(self.tx, Phase::CHECK_COMPLETE, "")?;
        self.serve(member, &record, &values)
    }

    /// Asks for an attribute whose name was not known while its resource's node ran. For anything
    /// else that cannot be filled in, it fails the record without troubling the host.
    fn unresolved(
        &mut self,
        member: &Member,
        error: &ResolveError,
        unreported: Option<(SmolStr, SmolStr)>,
        secrecy: Secrecy,
    ) -> Result<Step, Error> {
        if let Some((provider, attribute)) = unreported
            && let Some(asked) = self.ask_for(provider, attribute, secrecy)?
        {
            return self.block(member, asked);
        }
        self.fail_record(member, error)
    }

    pub(in crate::stack::converge) fn fail_record(
        &mut self,
        member: &Member,
        error: &dyn Display,
    ) -> Result<Step, Error> {
        let member = referred::<Member>(self.tx, &(member.stack, member.name().clone()))?;
        let record = member.serving.and_then(|id| self.tx.get::<Resource>(&id));
        let record = record.filter(|record| !record.is_busy());
        let kind = match &record {
            Some(record) if record.is_created() => ActionKind::Update,
            _ => ActionKind::Create,
        };
        if let Some(record) = record.filter(|r| r.is_created() || r.state == Phase::INIT_COMPLETE) {
            let state = kind.operation().at(Progress::Failed);
            Resource::clone(&record).enter(self.tx, state, &bounded(&error.to_string()))?;
        }
        Ok(Step::failed(kind, member.name(), error))
    }

    /// Gives the record whose check to wait for, unless the host has been asked already.
    fn ask_for(
        &mut self,
        name: SmolStr,
        attribute: SmolStr,
        secrecy: Secrecy,
    ) -> Result<Option<ResourceId>, Error> {
        let provider = referred::<Member>(self.tx, &(self.stack.id, name))?;
        let notes = UpdateNode::notes(self.tx, &provider);
        let mut read = provider.definition.attributes_read.clone();
        let Some(id) = provider
            .serving
            .filter(|_| !read.contains(&attribute) && provider.definition.kind == Kind::Host)
        else {
            return Ok(None);
        };
        if notes.is_asking || notes.asked.contains(&attribute) {
            return Ok(notes.is_asking.then_some(id));
        }
        read.add(Some(attribute.clone()));
        UpdateNode::note(self.tx, &provider, |notes| {
            notes.asked.push(attribute);
            notes.is_asking = true;
        })?;
        let (record, values) = (referred(self.tx, &id)?, referred(self.tx, &id)?);
        let mut action = Action::new(
            self.tx,
            &self.stack,
            ActionKind::Check,
            &record,
            Some(&values),
        )?;
        (action.attributes_read, action.secrecy) = (read, action.secrecy.max(secrecy));
        queue::push(self.tx, action).map(|()| Some(id))
    }

    fn is_unevaluated(&self) -> bool {
        let submission = self
            .stack
            .template
            .and_then(|id| self.tx.peek::<Submission>(&id));
        submission.is_some_and(|it| it.is_unevaluated)
    }

    /// Queues an action that brings a record to a member's definition.
    fn queue_for(&mut self, member: &Member, action: Action, to: Resolved) -> Result<Step, Error> {
        let action = Action {
            inputs: to.inputs,
            is_unevaluated: self.is_unevaluated(),
            secrecy: action.secrecy.max(to.secrecy),
            description: member.definition.description.clone(),
            attributes_read: member.definition.attributes_read.clone(),
            ..action
        };
        queue::push(self.tx, action).map(|()| Step::Waiting)
    }
}
