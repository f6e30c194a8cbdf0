//! Changing a stack's current template, by writing only what differs.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data;
use crate::stack::id::TemplateId;
use crate::stack::model::rows::owned_by;
use crate::stack::model::secrecy::secrets::Secrets;
use crate::stack::model::template::items::{Output, Previous, Submission, TemplateItem};
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::MemberSlot;
use crate::stack::template::{Bound, Definition, Program};
use crate::stack::{DeletionPolicy, Resource, ResourceId, ResourceValues, StackId};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Makes a template the current one. `None` is the empty one.
    pub(in crate::stack::converge) fn submit(&mut self, bound: Option<Bound>) -> Result<(), Error> {
        let replaced = self.stack.template.take();
        self.drop_unless_kept(replaced)?;
        let Some(bound) = bound else {
            self.set_outputs(Vec::new())?;
            return self.set_members(Vec::new());
        };
        let submission = Submission {
            id: TemplateId::issue(self.tx)?,
            description: bound.description,
            parameters: bound.parameters,
            immutable: bound.immutable,
            hidden: bound.hidden,
        };
        self.stack.template = Some(submission.id);
        self.stack.description = submission.description.clone();
        Secrets::add(self.tx, self.stack.id, Secrets::of(&submission))?;
        data::put(self.tx, submission)?;
        self.set_outputs(bound.outputs)?;
        self.set_members(bound.definitions)
    }

    /// Exchanges the current template and the previous one.
    pub(in crate::stack::converge) fn swap_templates(&mut self) -> Result<(), Error> {
        let stack = &mut self.stack;
        std::mem::swap(&mut stack.template, &mut stack.previous_template);
        if let Some(current) = stack
            .template
            .and_then(|id| self.tx.peek::<Submission>(&id))
        {
            stack.description = current.description.clone();
        }
        Output::swap(self.tx, stack)?;
        for name in Member::swap(self.tx, stack)? {
            if let Some(member) = Member::of(self.tx, self.stack.id, &name).cloned()
                && let Some(record) = self.admit(&member.definition, member.serving)?
            {
                member.choose(self.tx, &self.stack, record)?;
            }
            Member::unsettle(self.tx, self.stack.id, &name)?;
        }
        Ok(())
    }

    pub(in crate::stack::converge) fn forget_previous(&mut self) -> Result<(), Error> {
        Member::forget_previous(self.tx, &self.stack.id)?;
        Output::forget_previous(self.tx, &self.stack.id)?;
        let previous = self.stack.previous_template.take();
        self.drop_unless_kept(previous)
    }

    /// Whether the previous template defines just the resources that the current one does.
    pub(in crate::stack::converge) fn templates_agree(&self) -> bool {
        let mut differences = owned_by::<Previous<Member>, _, _>(self.tx, &self.stack.id);
        self.stack.previous_template.is_some()
            && differences.all(|old| {
                let new = Member::of(self.tx, old.stack, &old.name);
                old.part.as_ref().map(|old| &old.definition) == new.map(|new| &new.definition)
            })
    }

    fn drop_unless_kept(&mut self, template: Option<TemplateId>) -> Result<(), Error> {
        let kept = [self.stack.template, self.stack.previous_template];
        match template.filter(|_| !kept.contains(&template)) {
            Some(id) => data::remove::<Submission>(self.tx, &id).map(drop),
            None => Ok(()),
        }
    }

    fn set_outputs(&mut self, outputs: Vec<(SmolStr, SmolStr, Program)>) -> Result<(), Error> {
        let stack = self.stack.id;
        let outputs = outputs
            .into_iter()
            .map(|(name, description, value)| Output {
                stack,
                name,
                description,
                value,
            });
        let is_same = |old: &Output, new: &Output| old == new;
        for change in changes(self.tx, stack, outputs, |new| &new.name, is_same) {
            Output::set(self.tx, &self.stack, &change.name, change.new)?;
        }
        Ok(())
    }

    fn set_members(&mut self, definitions: Vec<Definition>) -> Result<(), Error> {
        let stack = self.stack.id;
        let is_same = |old: &Member, new: &Definition| *old.definition == *new;
        let changes = changes(self.tx, stack, definitions, |new| &new.name, is_same);
        let mut free = None;
        for ItemChange { name, old, new } in changes {
            let Some(definition) = new else {
                Member::set(self.tx, &self.stack, &name, None)?;
                continue;
            };
            let known = old
                .as_deref()
                .or_else(|| Member::previous(self.tx, stack, &name));
            let serving = known.and_then(|known| known.serving);
            let slot = known.map(|known| known.slot).or_else(|| {
                let free = free.get_or_insert_with(|| free_slots(self.tx, stack));
                free.next()
            });
            let member = Member {
                stack,
                slot: slot.unwrap_or(MemberSlot(u32::MAX)),
                serving: self.admit(&definition, serving)?,
                definition: Arc::new(definition),
            };
            Member::set(self.tx, &self.stack, &name, Some(member))?;
            Member::unsettle(self.tx, stack, &name)?;
        }
        Ok(())
    }

    /// Gives a definition's protections to the records that it concerns, at once. It gives the
    /// record that is likeliest to serve it, which is new if the name has none.
    fn admit(
        &mut self,
        definition: &Definition,
        serving: Option<ResourceId>,
    ) -> Result<Option<ResourceId>, Error> {
        let stack = self.stack.id;
        if let Some(id) = &definition.external_id {
            let adopted = Resource::of_object(self.tx, stack, &definition.resource_type, id);
            for record in adopted.cloned().collect::<Vec<_>>() {
                record.protect(self.tx, DeletionPolicy::Retain)?;
                Member::unsettle(self.tx, stack, &record.name)?;
            }
        }
        let records: Vec<_> = Resource::named(self.tx, stack, &definition.name)
            .cloned()
            .collect();
        for record in &records {
            record.protect(self.tx, definition.traits.deletion_policy)?;
            ResourceValues::raise_secrecy(self.tx, &record.id, definition.secrecy)?;
        }
        let rank = |r: &&Row<Resource>| (Some(r.id) == serving, r.is_healthy(), r.id);
        if let Some(likeliest) = records.iter().max_by_key(rank) {
            return Ok(Some(likeliest.id));
        }
        let Some(template) = self.stack.template else {
            return Ok(None);
        };
        let record = Resource::new(self.tx, stack, template, definition)?;
        let id = record.id;
        self.tx.write(record).map(|()| Some(id))
    }
}

fn free_slots(view: &View, stack: StackId) -> impl Iterator<Item = MemberSlot> + use<> {
    let previous = owned_by::<Previous<Member>, _, _>(view, &stack);
    let previous = previous.filter_map(|row| Some(row.part.as_ref()?.slot));
    let current = owned_by::<Member, _, _>(view, &stack).map(|member| member.slot);
    let taken: BTreeSet<_> = current.chain(previous).collect();
    (0..u32::MAX)
        .map(MemberSlot)
        .filter(move |slot| !taken.contains(slot))
}

struct ItemChange<P, N> {
    name: SmolStr,
    old: Option<Row<P>>,
    new: Option<N>,
}

/// Where a stack's parts differ from `new`, which is sorted by name.
fn changes<P: TemplateItem, N>(
    view: &View,
    stack: StackId,
    new: impl IntoIterator<Item = N>,
    name_of: fn(&N) -> &SmolStr,
    is_same: impl Fn(&P, &N) -> bool,
) -> Vec<ItemChange<P, N>> {
    let removal = |old: &Row<P>| ItemChange {
        name: old.name().clone(),
        old: Some(old.clone()),
        new: None,
    };
    let mut stored = owned_by::<P, _, _>(view, &stack).peekable();
    let mut changes = Vec::new();
    for new in new {
        let name = name_of(&new);
        while let Some(old) = stored.next_if(|old| old.name() < name) {
            changes.push(removal(old));
        }
        let old = stored.next_if(|old| old.name() == name);
        if !old.is_some_and(|old| is_same(old, &new)) {
            let (name, old, new) = (name.clone(), old.cloned(), Some(new));
            changes.push(ItemChange { name, old, new });
        }
    }
    changes.extend(stored.map(removal));
    changes
}
