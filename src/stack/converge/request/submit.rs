//! Changing a stack's current template, by writing only what differs.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::Data;
use crate::stack::model::{
    Census, Member, MemberSlot, Object, Output, Previous, SourcePiece, Submission, TemplateItem,
    owned_by,
};
use crate::stack::template::{Bound, BoundOutput, Cover, Definition, Library, Source, owner_of};
use crate::stack::{DeletionPolicy, Resource, ResourceId, StackId, TemplateId, data};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Makes a template the current one.
    pub(super) fn submit(
        &mut self,
        bound: Bound,
        library: Library,
        (source, given): (Source, Data),
        dormant: Vec<Cover>,
    ) -> Result<(), Error> {
        if (self.stack.submission(self.tx)).is_some_and(|old| old.library != library) {
            self.mark_owners_dirty();
        }
        let replaced = self.stack.template.take();
        self.drop_unless_kept(replaced)?;
        self.add_secrets(bound.secrets())?;
        let submission = Submission {
            id: TemplateId::issue(self.tx)?,
            description: bound.description,
            parameters: bound.parameters,
            immutable: bound.immutable,
            hidden: bound.hidden,
            library,
            given: Some(given),
            is_unevaluated: false,
            absent: bound.absent,
            dormant,
            adopts: None,
        };
        self.stack.template = Some(submission.id);
        self.stack.description = submission.description.clone();
        data::write(self.tx, submission)?;
        self.set_source(source)?;
        self.set_outputs(bound.outputs)?;
        self.set_members(None, bound.definitions)
    }

    /// Makes the empty template the current one.
    pub(super) fn submit_nothing(&mut self) -> Result<(), Error> {
        let replaced = self.stack.template.take();
        self.drop_unless_kept(replaced)?;
        self.set_source(Source::new())?;
        self.set_outputs(Vec::new())?;
        self.set_members(None, Vec::new())
    }

    /// Marks every owner dirty, because any nested stack may read what changed in the library.
    fn mark_owners_dirty(&mut self) {
        let members = Member::in_tree(self.tx, self.stack.id);
        for owner in members.filter(|member| member.definition.kind.is_owner()) {
            self.dirty.insert(self.tx, owner.slot);
        }
    }

    fn libraries_agree(&self) -> bool {
        let library = |id: Option<TemplateId>| Some(&self.tx.peek::<Submission>(&id?)?.library);
        library(self.stack.template) == library(self.stack.previous_template)
    }

    /// Exchanges the current template and the previous one.
    pub(crate) fn swap_templates(&mut self) -> Result<(), Error> {
        let stack = &mut self.stack;
        std::mem::swap(&mut stack.template, &mut stack.previous_template);
        if let Some(current) = stack.submission(self.tx) {
            stack.description = current.description.clone();
        }
        Output::swap(self.tx, stack)?;
        SourcePiece::swap(self.tx, stack)?;
        for name in Member::swap(self.tx, stack)? {
            let is_in_root = owner_of(&name).is_none();
            if let Some(member) = self.member(&name).cloned()
                && let Some(record) =
                    self.prepare_records(&member.definition, member.serving, is_in_root)?
            {
                self.set_serving(&member, record)?;
            }
            self.mark_dirty(&name);
        }
        if !self.libraries_agree() {
            self.mark_owners_dirty();
        }
        Ok(())
    }

    pub(crate) fn forget_previous(&mut self) -> Result<(), Error> {
        if self.request.is_reached() {
            self.commit_removals()?;
        }
        Member::forget_previous(self.tx, &self.stack.id)?;
        Output::forget_previous(self.tx, &self.stack.id)?;
        SourcePiece::forget_previous(self.tx, &self.stack.id)?;
        let previous = self.stack.previous_template.take();
        self.drop_unless_kept(previous)
    }

    /// Whether the previous template defines exactly the same resources as the current one.
    pub(crate) fn templates_agree(&self) -> bool {
        let mut differences = owned_by::<Previous<Member>, _, _>(self.tx, &self.stack.id);
        let is_same = |old: &Row<Previous<Member>>| {
            let new = self.member(&old.name).map(|new| &new.definition);
            owner_of(&old.name).is_some() || old.part.as_ref().map(|old| &old.definition) == new
        };
        // Nested members are not compared, because they are known only once their stacks open. They
        // follow from their owners and the library.
        let is_nested = |member: &Row<Member>| member.definition.kind.is_owner();
        self.stack.previous_template.is_some()
            && (self.libraries_agree() || !self.members().any(is_nested))
            && differences.all(is_same)
    }

    fn drop_unless_kept(&mut self, template: Option<TemplateId>) -> Result<(), Error> {
        let kept = [self.stack.template, self.stack.previous_template];
        match template.filter(|_| !kept.contains(&template)) {
            Some(id) => data::erase::<Submission>(self.tx, &id).map(drop),
            None => Ok(()),
        }
    }

    fn set_outputs(&mut self, outputs: Vec<BoundOutput>) -> Result<(), Error> {
        let stack = self.stack.id;
        let outputs = outputs.into_iter().map(|output| Output {
            stack,
            name: output.name,
            description: output.description,
            value: output.value,
        });
        self.set_items(outputs)
    }

    fn set_source(&mut self, source: Source) -> Result<(), Error> {
        let stack = self.stack.id;
        self.set_items(
            source
                .into_iter()
                .map(|(name, text)| SourcePiece { stack, name, text }),
        )
    }

    /// Replaces the template's items of one kind. `items` must be sorted by name.
    fn set_items<P: TemplateItem>(&mut self, items: impl Iterator<Item = P>) -> Result<(), Error> {
        let stored = owned_by::<P, _, _>(self.tx, &self.stack.id);
        for change in changes(stored, items, P::name, P::eq) {
            P::set(self.tx, &self.stack, &change.name, change.new)?;
        }
        Ok(())
    }

    /// Replaces the members of one stack in the tree. `owner` is `None` for the root.
    pub(crate) fn set_members(
        &mut self,
        owner: Option<&Member>,
        definitions: Vec<Definition>,
    ) -> Result<(), Error> {
        let stack = self.stack.id;
        let is_same = |old: &Member, new: &Definition| *old.definition == *new;
        let stored = match owner {
            Some(owner) => Vec::from_iter(owner.inside(self.tx)),
            None => Vec::from_iter(Member::in_root(self.tx, stack)),
        };
        let changes = changes(stored.into_iter(), definitions, |new| &new.name, is_same);
        let mut free = None;
        for ItemChange { name, old, new } in changes {
            let Some(definition) = new else {
                old.iter().try_for_each(|old| self.remove_member(old))?;
                continue;
            };
            let mut retyped = (old.iter()).filter(|old| old.definition.kind != definition.kind);
            retyped.try_for_each(|old| self.remove_inside(old))?;
            let known = (old.as_deref()).or_else(|| Member::previous(self.tx, stack, &name));
            let serving = known.and_then(|known| known.serving);
            let slot = match known {
                Some(known) => Some(known.slot),
                None if owner.is_some() => Some(self.next_slot()),
                None => (free.get_or_insert_with(|| free_slots(self.tx, stack))).next(),
            };
            if let Some(census) = self.request.run.census.as_mut().filter(|_| old.is_none()) {
                census.members += 1;
            }
            let member = Member {
                stack,
                slot: slot.unwrap_or(MemberSlot(u32::MAX)),
                serving: self.prepare_records(&definition, serving, true)?,
                definition: Arc::new(definition),
                removals: None,
            };
            self.dirty.insert(self.tx, member.slot);
            Member::set(self.tx, &self.stack, &name, Some(member))?;
        }
        Ok(())
    }

    fn remove_member(&mut self, member: &Member) -> Result<(), Error> {
        self.remove_inside(member)?;
        if let Some(census) = &mut self.request.run.census {
            census.members = census.members.saturating_sub(1);
        }
        self.pending.remove(self.tx, member.slot);
        self.dirty.remove(self.tx, member.slot);
        Member::set(self.tx, &self.stack, member.name(), None)
    }

    fn remove_inside(&mut self, owner: &Member) -> Result<(), Error> {
        let members = Vec::from_iter(owner.inside(self.tx).cloned());
        (members.iter()).try_for_each(|member| self.remove_member(member))
    }

    /// Counts the tree's members, once per traversal. Counting for each nested stack would be
    /// quadratic.
    pub(crate) fn census(&mut self) -> &mut Census {
        let (view, stack) = (&*self.tx, self.stack.id);
        self.request.run.census.get_or_insert_with(|| Census {
            members: Member::in_tree(view, stack).count(),
            next_slot: (taken_slots(view, stack).max()).map_or(0, |slot| slot.0.saturating_add(1)),
        })
    }

    fn next_slot(&mut self) -> MemberSlot {
        let next = &mut self.census().next_slot;
        MemberSlot(std::mem::replace(next, next.saturating_add(1)))
    }

    /// Retains the object that a definition adopts, and hides the definition's secrets, before its
    /// node runs.
    pub(crate) fn protect_definition(&mut self, definition: &Definition) -> Result<(), Error> {
        let stack = self.stack.id;
        let name = definition.adopted().filter(|_| !definition.is_uncertain);
        let adopted = name.and_then(|(of_type, id)| Object::named(self.tx, stack, &of_type, &id));
        if let Some(adopted) = adopted.map(|object| object.id) {
            self.protect(adopted, Some(DeletionPolicy::Retain))?;
        }
        for stored in Vec::from_iter(Resource::named(self.tx, stack, &definition.name).cloned()) {
            self.raise_secrecy(stored.object(), definition.secrecy)?;
            let object = Object::get(self.tx, stored.object());
            let resolved = object.map_or(stored.resolved(), |object| &object.resource_type);
            if *resolved == definition.resource_type {
                let mut record = Resource::clone(&stored);
                record.retype(self.tx, definition);
                self.request.has_new_secrets |= definition.has_secret_type && record != *stored;
                self.tx.write(record)?;
            }
        }
        Ok(())
    }

    /// Protects a definition's records, and returns the record most likely to serve it. If the name
    /// has no record, makes one when `makes_record` is set.
    fn prepare_records(
        &mut self,
        definition: &Definition,
        serving: Option<ResourceId>,
        makes_record: bool,
    ) -> Result<Option<ResourceId>, Error> {
        let rank = |row: &&Row<Resource>| (Some(row.id) == serving, row.is_healthy(), row.id);
        let likeliest = Resource::named(self.tx, self.stack.id, &definition.name).max_by_key(rank);
        let likeliest = likeliest.map(|record| record.id);
        if likeliest.is_some() || definition.external_id.is_some() {
            self.protect_definition(definition)?;
        }
        let policy = definition.traits.deletion_policy;
        if likeliest.is_some() && policy != DeletionPolicy::Delete {
            self.protect_named(&definition.name, Some(policy), u64::MAX)?;
        }
        if likeliest.is_some() || !makes_record || self.stack.template.is_none() {
            return Ok(likeliest);
        }
        let record = self.new_record(definition)?;
        let id = record.id;
        self.tx.write(record).map(|()| Some(id))
    }
}

fn taken_slots(view: &View, stack: StackId) -> impl Iterator<Item = MemberSlot> {
    let previous = owned_by::<Previous<Member>, _, _>(view, &stack);
    let previous = previous.filter_map(|row| Some(row.part.as_ref()?.slot));
    (Member::in_tree(view, stack).map(|member| member.slot)).chain(previous)
}

fn free_slots(view: &View, stack: StackId) -> impl Iterator<Item = MemberSlot> + use<> {
    let taken: BTreeSet<_> = taken_slots(view, stack).collect();
    ((0..u32::MAX).map(MemberSlot)).filter(move |slot| !taken.contains(slot))
}

struct ItemChange<P, N> {
    name: SmolStr,
    old: Option<Row<P>>,
    new: Option<N>,
}

/// Lists the differences between the stored items and `new`. Both must be sorted by name.
fn changes<'a, P: TemplateItem, N>(
    stored: impl Iterator<Item = &'a Row<P>>,
    new: impl IntoIterator<Item = N>,
    name_of: fn(&N) -> &SmolStr,
    is_same: impl Fn(&P, &N) -> bool,
) -> Vec<ItemChange<P, N>> {
    let removal = |old: &Row<P>| ItemChange {
        name: old.name().clone(),
        old: Some(old.clone()),
        new: None,
    };
    let mut stored = stored.peekable();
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
