//! Runs update nodes, and resumes them when their actions are reported.

use crate::Error;
use crate::stack::action::{ActionResult, Replaced};
use crate::stack::converge::host::answer::MISSING;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::converge::update::route::{Candidates, Route};
use crate::stack::model::{MASK, Member, Object, Presence};
use crate::stack::template::{Kind, Resolved, Secrecy};
use crate::stack::upgrade::agrees_once_evaluated;
use crate::stack::{Action, ActionId, ActionKind, Phase, Resource, data};
use crate::store::Row;

impl Traversal<'_, '_> {
    /// Runs the next step of a member whose dependencies are done.
    pub(crate) fn run_node(&mut self, member: &Member) -> Result<NodeStep, Error> {
        let kind = member.definition.kind;
        if kind.is_owner()
            && let Some(inside) = self.notes(member.name()).inside
        {
            return self.resume_nested(member, inside);
        }
        self.dirty.remove(self.tx, member.slot);
        if member.definition.is_uncertain {
            self.skip_node(member);
            return Ok(NodeStep::Done);
        }
        match (self.resolve(member)?, kind) {
            (Err(step), _) => Ok(step),
            (Ok(resolved), Kind::Host) => self.update_object(member, resolved),
            (Ok(resolved), Kind::Group | Kind::Chain | Kind::Template) => {
                self.open_nested(member, resolved)
            }
            (Ok(resolved), Kind::Value | Kind::None) => self.run_value_node(member, resolved),
        }
    }

    /// Resumes an update node with the result of its own action.
    pub(crate) fn resume_node(
        &mut self,
        member: &Member,
        action: &Action,
        result: &ActionResult,
        record: &Resource,
    ) -> Result<NodeStep, Error> {
        match result {
            ActionResult::Created | ActionResult::Updated => return self.serve(member, record),
            ActionResult::Failed(_) | ActionResult::Retry { .. } => {
                return Ok(NodeStep::Failed(action.kind(), record.reason.to_string()));
            }
            ActionResult::DeleteFirst if action.kind() == ActionKind::Create => {
                return self.plan_delete_first(member, action);
            }
            ActionResult::NeedsReplacement | ActionResult::DeleteFirst => {
                let notes = self.notes_mut(member.name());
                notes.declined.push(record.id);
                (notes.delete_first)
                    .extend((*result == ActionResult::DeleteFirst).then_some(record.id));
            }
            ActionResult::Missing => {
                // Recreate a new object only once, or a host that loses every object would keep the
                // node running for ever.
                let created_in = record.object_row(self.tx)?.created_in;
                let is_new = created_in == self.stack.traversal
                    || (record.replaces.is_some() && Some(record.template) == self.stack.template);
                let notes = self.notes_mut(member.name());
                if record.notes.is_external || (is_new && notes.is_remade) {
                    return Ok(NodeStep::Failed(action.kind(), MISSING.into()));
                }
                notes.is_remade |= is_new;
            }
            ActionResult::Checked | ActionResult::Deleted => {}
        }
        self.run_node(member)
    }

    fn update_object(&mut self, member: &Member, resolved: Resolved) -> Result<NodeStep, Error> {
        let view = &**self.tx;
        let candidates = Candidates::of(view, &self.request, member);
        let inputs = &resolved.inputs;
        let is_equal = |object: &Object| {
            object.inputs == *inputs || agrees_once_evaluated(view, &self.stack, object, inputs)
        };
        let route = candidates.route(&self.notes(member.name()).declined, is_equal);
        let unstarted = candidates.unstarted().cloned();
        drop(candidates);
        let (record, object) = match &route {
            Route::Wait(record) => return Ok(self.block(member, *record)),
            Route::Refuse => {
                let why = "its external_id cannot be added, removed or changed";
                return Ok(NodeStep::Failed(ActionKind::Update, why.into()));
            }
            Route::Create(replaced) => {
                return match self.delete_first(member)? {
                    NodeStep::Done => self.create(member, unstarted, replaced.as_deref(), resolved),
                    step => Ok(step),
                };
            }
            Route::Keep(record, object) | Route::Update(record, object) => (record, object),
        };
        if let Some(step) = self.check_if_doubtful(member, record, object)? {
            return Ok(step);
        }
        if let Route::Update(..) = route {
            let action = Action::update(self.tx, &self.stack, record, object)?;
            return self.queue_for(member, action, resolved);
        }
        let record = self.keep(member, record, object, resolved)?;
        self.serve(member, &record)
    }

    /// If the object may be gone, waits for its delete or queues a check. Returns `None` if neither
    /// is needed.
    fn check_if_doubtful(
        &mut self,
        member: &Member,
        record: &Resource,
        object: &Object,
    ) -> Result<Option<NodeStep>, Error> {
        if let Some(deleted) = Action::deleting(self.tx, object.id).map(|delete| delete.resource) {
            return Ok(Some(self.block(member, deleted)));
        }
        let is_in_doubt = object.presence == Presence::Doubtful;
        (is_in_doubt.then(|| self.queue_check(member, record, object))).transpose()
    }

    fn queue_check(
        &mut self,
        member: &Member,
        record: &Resource,
        object: &Object,
    ) -> Result<NodeStep, Error> {
        let mut action = Action::check(self.tx, &self.stack, record, object)?;
        action.attributes_read = member.definition.attributes_read.clone();
        self.notes_mut(member.name()).checked = Some(record.id);
        self.queue(action).map(|()| NodeStep::Waiting)
    }

    /// Makes a record that matches its definition serve the name. The node is then done, unless the
    /// object must be checked first.
    fn serve(&mut self, member: &Member, record: &Resource) -> Result<NodeStep, Error> {
        self.set_serving(member, record.id)?;
        if record.replaced_by.is_some() {
            (self.tx).modify(&record.id, |record: &mut Resource| {
                record.replaced_by = None
            })?;
        }
        let object = record.object_row(self.tx)?;
        if object.presence == Presence::Doubtful
            && let Some(step) = self.check_if_doubtful(member, record, &object)?
        {
            return Ok(step);
        }
        let lacks_attributes = object.lacks(&member.definition.attributes_read);
        if lacks_attributes && self.notes(member.name()).checked != Some(record.id) {
            return self.queue_check(member, record, &object);
        }
        if lacks_attributes || record.marked_for_replacement || object.is_outdated {
            // Leave the remaining work to the next request.
            self.dirty.insert(self.tx, member.slot);
        }
        Ok(NodeStep::Done)
    }

    /// Moves an unchanged record to the current template. This usually writes nothing.
    fn keep(
        &mut self,
        member: &Member,
        stored: &Resource,
        object: &Object,
        resolved: Resolved,
    ) -> Result<Resource, Error> {
        let mut record = stored.clone();
        record.redefine(self.tx, &member.definition);
        if record != *stored {
            self.tx.write(record.clone())?;
        }
        self.apply_record_policy(&record)?;
        if object.is_unevaluated && !self.is_unevaluated() && !record.notes.is_external {
            Object::change(self.tx, object.id, |object| {
                (object.inputs, object.is_unevaluated) = (resolved.inputs, false);
            })?;
        }
        self.raise_secrecy(object.id, resolved.secrecy)?;
        // A dependency may have been replaced without changing any value here.
        self.replace_uses(member, &record).map(|()| record)
    }

    fn create(
        &mut self,
        member: &Member,
        unstarted: Option<Row<Resource>>,
        replaced: Option<&Resource>,
        resolved: Resolved,
    ) -> Result<NodeStep, Error> {
        let definition = &member.definition;
        if let Some(why) = self.why_unadoptable(definition) {
            return self.fail_record(member, why);
        }
        let mut record = self.successor(member, unstarted.as_deref(), replaced)?;
        record.notes.is_external = definition.external_id.is_some();
        self.tx.write(record.clone())?;
        if record.notes.is_external {
            return self.adopt(member, record, resolved);
        }
        let mut action = Action::create(self.tx, &self.stack, &record, &definition.resource_type)?;
        if let Some(old) = replaced.filter(|old| old.notes.kind == Kind::Host) {
            let object = Object::get(self.tx, old.object());
            let has_secret_id = object.is_some_and(|old| old.secrecy == Secrecy::PhysicalId);
            if has_secret_id || old.resource_type == MASK {
                action.secrecy = Secrecy::Values;
            }
            action.replaces = Some(Box::new(Replaced {
                resource: old.id,
                resource_type: (object.map_or(old.resolved(), |old| &old.resource_type)).clone(),
                physical_id: object.and_then(|old| old.physical_id.clone()),
            }));
        }
        self.queue_for(member, action, resolved)
    }

    fn adopt(
        &mut self,
        member: &Member,
        mut record: Resource,
        resolved: Resolved,
    ) -> Result<NodeStep, Error> {
        let definition = &member.definition;
        let named = Object {
            physical_id: definition.external_id.clone(),
            inputs: resolved.inputs.clone(),
            secrecy: resolved.secrecy,
            is_external: true,
            ..Object::new(&record, &definition.resource_type, self.stack.traversal)
        };
        let known = (named.physical_id.as_ref())
            .and_then(|id| Object::named(self.tx, member.stack, &named.resource_type, id));
        let is_going = known.is_some_and(|known| Action::deleting(self.tx, known.id).is_some());
        let was_missing = known.is_some_and(|known| known.presence == Presence::Missing);
        if !is_going && (was_missing || named.lacks(&definition.attributes_read)) {
            // The record gets its object when the check is claimed.
            self.notes_mut(member.name()).checked = Some(record.id);
            let action = Action::check(self.tx, &self.stack, &record, &named)?;
            return self.queue_for(member, action, resolved);
        }
        let (id, now) = (named.physical_id.clone(), ActionId::next(self.tx));
        let object = self.identify(&mut record, named, id, now)?;
        data::write(self.tx, object)?;
        self.replace_uses(member, &record)?;
        self.enter_record(record.clone(), Phase::CHECK_COMPLETE, "")?;
        self.serve(member, &record)
    }

    fn is_unevaluated(&self) -> bool {
        (self.stack.submission(self.tx)).is_some_and(|template| template.is_unevaluated)
    }

    /// Queues an action that brings a record to a member's definition.
    fn queue_for(
        &mut self,
        member: &Member,
        mut action: Action,
        to: Resolved,
    ) -> Result<NodeStep, Error> {
        (action.inputs, action.is_unevaluated) = (to.inputs, self.is_unevaluated());
        action.secrecy = action.secrecy.max(to.secrecy);
        action.description = member.definition.description.clone();
        action.attributes_read = member.definition.attributes_read.clone();
        self.queue(action).map(|()| NodeStep::Waiting)
    }
}
