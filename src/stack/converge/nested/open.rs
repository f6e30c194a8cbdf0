//! The first step of an owner's update node: storing its nested stack, and letting that run.

use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::converge::nested::expansion::{Expander, Expansion};
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::{Batches, Inside, Resolved, Step, UpdateNode};
use crate::stack::data;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::rows::referred;
use crate::stack::model::secrecy::secrets::Secrets;
use crate::stack::model::template::items::{TemplateItem, check_immutable};
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::template::owned::{name_of, path_in};
use crate::stack::template::{Group, Identity, Kind};
use crate::stack::{
    Phase, Progress, Resource, ResourceValues, StackLimits, TemplateError, TemplateFault,
};
use crate::store::Row;

/// An owner whose nested stack's members are stored.
pub(crate) struct Expanded {
    pub(crate) record: Row<Resource>,
    /// As it is to be stored.
    pub(crate) nested: NestedStack,
    pub(crate) is_partial: bool,
    /// How many of a group's members may be worked on at once, if that is limited.
    batch: Option<usize>,
}

impl Traversal<'_, '_> {
    /// A preview does this too, with whatever is known of the owner.
    pub(crate) fn expand(
        &mut self,
        member: &Member,
        resolved: &Resolved,
    ) -> Result<Result<Expanded, TemplateError>, Error> {
        let definition = &*member.definition;
        let file = definition.nesting.as_ref().map_or("", |it| &it.file);
        let group = match (definition.kind == Kind::Group)
            .then(|| Group::new(&resolved.inputs))
            .transpose()
        {
            Ok(group) => group,
            Err(fault) => return Ok(Err(fault.in_resource(member.name(), file))),
        };
        let record =
            self.record_for(member, group.as_ref().and_then(|it| it.index_var.as_ref()))?;
        let before = referred::<NestedStack>(self.tx, &record.id)?;
        let expansion = self.within_budget(|it, budget| {
            let expander = Expander {
                view: it.tx,
                stack: &it.stack,
                is_rollback: it.request.is_rollback(),
                definition,
                resolved,
                record: Some(&record),
                identity: Identity::of(before.id, &before.name),
            };
            expander.expand(budget)
        });
        let checked =
            expansion.and_then(|it| self.check_expansion(member, &before, &it).map(|()| it));
        let Expansion {
            bound,
            removals,
            is_partial,
        } = match checked {
            Ok(expansion) => expansion,
            Err(error) => return Ok(Err(error)),
        };
        let stored = referred::<Member>(self.tx, &(member.stack, member.name().clone()))?;
        if stored.removals != removals {
            Member::set(
                self.tx,
                &self.stack,
                member.name(),
                Some(Member {
                    removals,
                    ..Member::clone(&stored)
                }),
            )?;
        }
        // What a rollback finds under such a name was made by the request that it undoes.
        if !self.request.is_rollback() {
            self.protect_absent(&bound.absent)?;
        }
        self.set_members(member.name(), bound.definitions)?;
        self.new_secrets
            .extend(Secrets::of(&bound.hidden, &bound.parameters));
        let nested = NestedStack {
            description: bound.description,
            parameters: bound.parameters,
            immutable: bound.immutable,
            hidden: bound.hidden,
            outputs: bound.outputs,
            ..NestedStack::clone(&before)
        };
        let batch = group.and_then(|it| {
            if !before.is_created {
                it.create_batch
            } else {
                it.update_batch
            }
        });
        Ok(Ok(Expanded {
            record,
            nested,
            is_partial,
            batch,
        }))
    }

    fn check_expansion(
        &mut self,
        member: &Member,
        before: &NestedStack,
        expansion: &Expansion,
    ) -> Result<(), TemplateError> {
        let file = member.definition.nesting.as_ref().map_or("", |it| &it.file);
        if !self.request.is_rollback() {
            check_immutable(&before.immutable, &before.parameters, &expansion.bound)
                .map_err(|it| it.within(file, member.name()))?;
        }
        if self.request.tree.is_counted {
            return Ok(());
        }
        let (old, new) = (
            Member::inside(self.tx, member.stack, member.name()).count(),
            expansion.bound.definitions.len(),
        );
        let (count, limit) = (
            (self.census().members + new).saturating_sub(old),
            self.tx.setting::<StackLimits>().resources,
        );
        match new > old && count > limit {
            true => {
                Err(TemplateFault::TooManyResources { count, limit }.in_resource(member.name(), ""))
            }
            false => Ok(()),
        }
    }

    pub(in crate::stack::converge) fn open_nested(
        &mut self,
        member: &Member,
        resolved: Resolved,
    ) -> Result<Step, Error> {
        let Expanded {
            record,
            nested,
            batch,
            ..
        } = match self.expand(member, &resolved)? {
            Ok(expanded) => expanded,
            Err(error) => return self.fail_record(member, &error),
        };
        let is_new = !nested.is_created;
        data::put(self.tx, nested)?;
        let (inputs, before) = (
            resolved.inputs.sorted(),
            referred::<ResourceValues>(self.tx, &record.id)?,
        );
        let is_at_rest =
            record.state.progress == Progress::Complete && record.state != Phase::INIT_COMPLETE;
        match is_at_rest && before.inputs == inputs {
            true => drop(self.unannounced.insert(record.id)),
            false => self.enter_as_current(&record, Progress::InProgress)?,
        }
        data::put(
            self.tx,
            ResourceValues {
                inputs,
                ..ResourceValues::clone(&before)
            },
        )?;

        // What is inside requires what its owner does, and belongs to one record of that.
        let members: Vec<_> = Member::inside(self.tx, member.stack, member.name())
            .cloned()
            .collect();
        let has_moved = self.refresh_requirements(member, &record)?;
        for inner in &members {
            let serving = inner.serving.and_then(|id| self.tx.peek::<Resource>(&id));
            if has_moved
                || serving.is_none_or(|it| it.notes.owner != Some(record.id) || !it.is_live())
            {
                Member::unsettle(self.tx, inner.stack, inner.name())?;
            }
        }
        let inside = self.start_inside(&members, batch, is_new);
        self.go_on_inside(member, inside)
    }

    /// Gives nodes to the members that need them, and starts those that wait for nothing.
    fn start_inside(
        &mut self,
        members: &[Row<Member>],
        batch: Option<usize>,
        is_new: bool,
    ) -> Inside {
        let (view, unsettled) = (&*self.tx, SlotSet::of(self.stack.id, SetKind::Unsettled));
        let due = members
            .iter()
            .filter(|it| unsettled.contains(view, it.slot) || self.pending.contains(view, it.slot));
        Member::add_with_dependents(view, due.collect(), &mut self.pending);
        let is_pending = |member: &&Row<Member>| self.pending.contains(view, member.slot);
        let pending: Vec<_> = members.iter().filter(is_pending).collect();
        // A rolling update holds back only the members that are in service, and first waits for those
        // that an earlier request is still working on.
        let is_held_back = |member: &Member| {
            let record = member.serving.and_then(|id| view.peek::<Resource>(&id));
            let mut records = Resource::named(view, member.stack, member.name())
                .chain(Resource::under(view, member.stack, member.name()));
            batch.is_some()
                && !records.any(|it| it.is_busy())
                && (is_new || record.is_some_and(|it| it.state != Phase::INIT_COMPLETE))
        };
        let (held_back, free): (Vec<&Row<Member>>, Vec<_>) =
            pending.into_iter().partition(|it| is_held_back(it));
        let ready = free
            .iter()
            .filter(|it| !it.dependencies(view).any(|it| is_pending(&it)));
        self.ready.extend(ready.map(|it| (*it).clone()));
        let numbers = held_back
            .iter()
            .filter_map(|it| name_of(it.name()).parse::<u64>().ok());
        let batches = batch.zip(numbers.max()).map(|(size, last)| Batches {
            size,
            next: 0,
            last,
        });
        Inside {
            running: free.len(),
            batches,
        }
    }

    /// Starts the next batch once the last is done, and closes after them all.
    pub(in crate::stack::converge) fn go_on_inside(
        &mut self,
        member: &Member,
        mut inside: Inside,
    ) -> Result<Step, Error> {
        if let Some(batches) = inside.batches.as_mut().filter(|_| inside.running == 0) {
            while inside.running < batches.size && batches.next <= batches.last {
                let name: SmolStr = path_in(member.name(), &batches.next.to_smolstr());
                let due = Member::of(self.tx, member.stack, &name)
                    .filter(|it| self.pending.contains(self.tx, it.slot));
                (inside.running, batches.next) = (
                    inside.running + usize::from(due.is_some()),
                    batches.next + 1,
                );
                self.ready.extend(due.cloned());
            }
        }
        let is_running = inside.running > 0;
        UpdateNode::note(self.tx, member, |notes| {
            notes.inside = is_running.then_some(inside)
        })?;
        if is_running {
            Ok(Step::Waiting)
        } else {
            self.close_nested(member)
        }
    }
}
