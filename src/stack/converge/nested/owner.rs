//! An owner's update node, which opens the nested stack and closes it when every member is done.

use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use crate::Error;
use crate::stack::converge::nested::expansion::{Expander, Expansion};
use crate::stack::converge::nested::record::is_complete;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::data::{self, DataMap};
use crate::stack::model::{Member, MemberIds, NestedStack, Secret, referred, short_name};
use crate::stack::template::{
    Group, ID_OUTPUT, Identity, Owner, Removals, Resolved, Resolver, Tolerance,
};
use crate::stack::{Phase, Progress, Resource, StackId, StackLimits, TemplateError, TemplateFault};
use crate::store::Record;

impl Traversal<'_, '_> {
    pub(crate) fn open_nested(
        &mut self,
        member: &Member,
        resolved: Resolved,
    ) -> Result<NodeStep, Error> {
        let owner = Owner::new(&member.definition, &resolved);
        let group = match owner.group() {
            Ok(group) => group,
            Err(error) => return self.fail_record(member, error),
        };
        let index_var = group.as_ref().and_then(|group| group.index_var.as_ref());
        let is_partial = group.as_ref().is_some_and(Group::is_partial);
        let (mut record, mut object) = self.record_for(member, index_var)?;
        let before = match self.tx.peek::<NestedStack>(&record.id) {
            Some(nested) => NestedStack::clone(nested),
            None => self.new_nested_stack(&record, index_var)?,
        };
        object.physical_id = Some(before.id.to_smolstr());
        record.physical_id = object.physical_id.clone();
        let expansion = match self.expand(owner, group.as_ref(), &record, &before) {
            Ok(expansion) => expansion,
            Err(error) => {
                data::write(self.tx, object)?;
                data::write(self.tx, before)?;
                self.tx.write(record)?;
                return self.fail_record(member, error);
            }
        };
        if let Some(preview) = self.preview.as_mut().filter(|_| is_partial) {
            preview.unreadable.insert(member.name().clone());
        }
        let (is_new, pause_owed) = (!before.is_created, before.pause_owed);
        let pace = group.and_then(|group| group.pace(is_new));
        self.store_nested(member, before, expansion)?;

        let inputs = resolved.inputs.sorted();
        let is_unchanged = is_complete(&record) && object.inputs == inputs;
        (object.inputs, object.secrecy) = (inputs, object.secrecy.max(resolved.secrecy));
        data::write(self.tx, object)?;
        // Members use their owner's dependencies and belong to one record of the owner. Mark them
        // dirty if either has changed.
        let has_moved = self.replace_surroundings(member, &record)?;
        let view = &**self.tx;
        for inner in member.under(view).take_while(|_| has_moved) {
            self.dirty.insert(view, inner.slot);
        }
        for inner in member.inside(view) {
            let serving = inner.record(view).filter(|serving| serving.is_live());
            if serving.is_none_or(|serving| serving.notes.owner != Some(record.id)) {
                self.dirty.insert(view, inner.slot);
            }
        }
        if is_unchanged {
            self.unwritten_owners.insert(record.id);
            self.tx.write(record)?;
        } else {
            self.enter_as_current(record, Progress::InProgress)?;
        }
        let inside = self.start_inside(member, pace, is_new, pause_owed);
        self.resume_nested(member, inside)
    }

    fn new_nested_stack(
        &mut self,
        owner: &Resource,
        index_var: Option<&SmolStr>,
    ) -> Result<NestedStack, Error> {
        let id = StackId::issue_nested(self.tx)?;
        let parent = (owner.notes.owner).and_then(|parent| self.tx.peek::<NestedStack>(&parent));
        let parent = parent.map_or(&self.stack.name, |parent| &parent.name);
        Ok(NestedStack {
            owner: owner.id,
            id,
            root: owner.stack,
            name: format_smolstr!("{parent}-{}-{id}", short_name(owner.name())),
            index_var: index_var.cloned(),
            is_created: false,
            description: SmolStr::default(),
            parameters: DataMap::default(),
            immutable: Vec::new(),
            hidden: Vec::new(),
            outputs: Vec::new(),
            removed: Removals::default(),
            proposed: None,
            pause_owed: None,
        })
    }

    /// Expands a nested stack, and runs the checks that need its resolved parameters.
    fn expand(
        &mut self,
        owner: Owner<'_>,
        group: Option<&Group<'_>>,
        record: &Resource,
        before: &NestedStack,
    ) -> Result<Expansion, TemplateError> {
        let (path, mut budget) = (&owner.definition.name, self.budget());
        let expander = Expander {
            view: self.tx,
            stack: &self.stack,
            owner,
            nested: Some(before).filter(|_| record.state != Phase::INIT_COMPLETE),
            identity: Identity::of(before.id, &before.name),
        };
        let expansion = expander.expand(group, &mut budget);
        self.request.run.spent = budget.spent;
        let expansion = expansion?;
        if !self.request.is_rollback() {
            expansion.refusal.clone().map_or(Ok(()), Err)?;
            let follows = (expansion.bound).check_immutable(&before.immutable, &before.parameters);
            follows.map_err(|error| error.within(owner.shown_file(), path))?;
        }
        if self.request.is_counted {
            return Ok(expansion);
        }
        let old = (self.member(path)).map_or(0, |owner| owner.inside(self.tx).count());
        let new = expansion.bound.definitions.len();
        let count = (self.census().members + new).saturating_sub(old);
        let limit = self.tx.setting::<StackLimits>().resources;
        let has_secrets = Secret::any_in(self.tx, self.stack.id);
        match new > old && count > limit {
            true => Err(TemplateFault::too_many(count, limit, has_secrets).in_resource(path, "")),
            false => Ok(expansion),
        }
    }

    fn store_nested(
        &mut self,
        member: &Member,
        before: NestedStack,
        expansion: Expansion,
    ) -> Result<(), Error> {
        let (bound, removals) = (expansion.bound, expansion.removals);
        self.add_secrets(bound.secrets())?;
        self.set_members(Some(member), bound.definitions)?;
        let nested = NestedStack {
            description: bound.description,
            parameters: bound.parameters,
            immutable: bound.immutable,
            hidden: bound.hidden,
            outputs: bound.outputs,
            proposed: Some(removals).filter(|removals| *removals != before.removed),
            pause_owed: None,
            ..before
        };
        data::write(self.tx, nested)
    }

    pub(super) fn close_nested(&mut self, member: &Member) -> Result<NodeStep, Error> {
        let serving = referred::<Member>(self.tx, &member.key())?.serving;
        let id = serving.ok_or_else(|| self.stack.refuse("update"))?;
        let record = referred::<Resource>(self.tx, &id)?;
        self.apply_record_policy(&record)?;
        self.refresh_contents(member, &id)?;
        let nested = referred::<NestedStack>(self.tx, &id)?;
        if !nested.is_created && (record.notes.kind.has_members() || record.replaces.is_some()) {
            (self.tx).modify(&id, |nested: &mut NestedStack| nested.is_created = true)?;
        }
        if nested.outputs.iter().any(|output| output.name == ID_OUTPUT) {
            self.remember_id(&record)?;
        }
        if record.marked_for_replacement {
            self.dirty.insert(self.tx, member.slot);
        }
        if !self.unwritten_owners.remove(&id) {
            self.enter_as_current(Resource::clone(&record), Progress::Complete)?;
        }
        Ok(NodeStep::Done)
    }

    /// Remembers the id that a group member gets from its template's output. That id can change
    /// with the member's contents.
    fn remember_id(&mut self, record: &Resource) -> Result<(), Error> {
        let Some(group) = record.group(self.tx) else {
            return Ok(());
        };
        let id = Resolver::new(self.tx.setting(), self, Tolerance::None).physical_id(&record.name);
        match id.ok().and_then(|id| id.as_text().map(SmolStr::from)) {
            Some(id) => MemberIds::add(self.tx, group, record.name(), id),
            None => Ok(()),
        }
    }
}
