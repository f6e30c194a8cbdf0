//! The resources of a stack's current template.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::holder;
use crate::stack::id::{ResourceId, StackId};
use crate::stack::model::rows::{debug_as_key, is_default};
use crate::stack::model::stack::Stack;
use crate::stack::model::template::items::TemplateItem;
use crate::stack::model::template::slots::{MemberSlot, SetKind, SlotSet};
use crate::stack::model::values::ResourceValues;
use crate::stack::template::owned::{owner_of, owners_of};
use crate::stack::template::{BoundOutput, Contents, Definition, Target};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// One name of the template: its definition, and the record that serves it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) stack: StackId,
    pub(crate) slot: MemberSlot,
    /// Until the name's update node is done this is only the likeliest, and may be gone.
    pub(crate) serving: Option<ResourceId>,
    pub(crate) definition: Arc<Definition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) removals: Option<Arc<Removals>>,
}

/// The names that a group does not use. They are part of its template, so a rollback brings them back.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Removals {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The record and the policy that they were worked out for. For those they never change, though the
    /// members that the policy lists come and go.
    pub(crate) group: Option<ResourceId>,
    pub(crate) listed: BTreeSet<SmolStr>,
    pub(crate) resets: bool,
}

impl Member {
    const BY_REQUIRED: Index<Self, (StackId, SmolStr)> = Index::multi("required", |member| {
        let requires = member.definition.requires.iter();
        requires.map(|name| (member.stack, name.clone())).collect()
    });

    const BY_OWNER: Index<Self, (StackId, SmolStr)> = Index::optional("owner", |member| {
        Some((member.stack, owner_of(member.name())?.into()))
    });

    /// The members of an owner's own nested stack, by name.
    pub(crate) fn inside<'a>(
        view: &'a View,
        stack: StackId,
        owner: &SmolStr,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.lookup(Self::BY_OWNER, &(stack, owner.clone()))
    }

    /// The same, and those of the root for an empty owner.
    pub(crate) fn of_one_stack<'a>(
        view: &'a View,
        stack: StackId,
        owner: &SmolStr,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let all = owner
            .is_empty()
            .then(|| view.prefixed::<Self, _>(|key| &key.0, &stack));
        let in_root = all
            .into_iter()
            .flatten()
            .filter(|member| owner_of(member.name()).is_none());
        in_root.chain(Self::inside(view, stack, owner))
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = &SmolStr> {
        self.removals.iter().flat_map(|it| &it.names)
    }

    /// What an owner's attributes are made from, given its nested stack's outputs.
    pub(crate) fn contents<'a>(
        &'a self,
        view: &'a View,
        outputs: &'a [BoundOutput],
    ) -> Contents<'a> {
        let members = Self::inside(view, self.stack, self.name()).map(|it| it.name());
        Contents {
            owner: self.name(),
            kind: self.definition.kind,
            read: &self.definition.attributes_read,
            members: members.collect(),
            outputs,
            removed: self.removed().collect(),
        }
    }

    /// What a reference reads of the record that serves a name.
    pub(crate) fn target<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<Target<'a>> {
        Some(
            view.peek::<ResourceValues>(&Self::of(view, stack, name)?.serving?)?
                .target(),
        )
    }

    /// Adds members to a set, with all that depend on them.
    pub(crate) fn add_with_dependents<'a>(
        view: &'a View,
        mut found: Vec<&'a Row<Self>>,
        set: &mut SlotSet,
    ) {
        found
            .iter()
            .for_each(|member| set.insert(view, member.slot));
        while let Some(member) = found.pop() {
            for dependent in member.dependents(view) {
                if !set.contains(view, dependent.slot) {
                    set.insert(view, dependent.slot);
                    found.push(dependent);
                }
            }
        }
    }

    pub(crate) fn of<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<&'a Row<Self>> {
        view.peek(&(stack, name.clone()))
    }

    pub(crate) fn name(&self) -> &SmolStr {
        &self.definition.name
    }

    /// The members that depend on it directly, by name.
    pub(crate) fn dependents<'a>(
        &self,
        view: &'a View,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.lookup(Self::BY_REQUIRED, &self.key())
    }

    /// The members that it depends on directly, by name.
    pub(crate) fn dependencies<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        (self.definition.requires.iter()).filter_map(|name| Self::of(view, self.stack, name))
    }

    /// The records that serve its dependencies and those of its owners, sorted.
    pub(crate) fn required(&self, view: &View) -> SmallVec<[ResourceId; 4]> {
        let owners =
            owners_of(self.name()).filter_map(|path| Self::of(view, self.stack, &path.into()));
        let dependencies = owners
            .map(|owner| &**owner)
            .chain([self])
            .flat_map(|it| it.dependencies(view));
        let mut required: SmallVec<_> = dependencies.filter_map(|m| m.serving).collect();
        required.sort_unstable();
        required
    }

    /// Has a record serve the name.
    pub(crate) fn choose(
        &self,
        tx: &mut Transaction<'_>,
        stack: &Stack,
        record: ResourceId,
    ) -> Result<(), Error> {
        let serving = Some(record);
        if self.serving == serving {
            return Ok(());
        }
        let member = Self {
            serving,
            ..self.clone()
        };
        Self::set(tx, stack, self.name(), Some(member))?;
        Self::unsettle(tx, self.stack, self.name())
    }

    /// Has the next update nodes of a name, of its owners and of their dependents look at their
    /// records. Whatever changes a definition, a record or its values must call this.
    pub(crate) fn unsettle(
        tx: &mut Transaction<'_>,
        stack: StackId,
        name: &SmolStr,
    ) -> Result<(), Error> {
        let owners = owners_of(name).filter_map(|path| Self::of(tx, stack, &path.into()));
        let members: SmallVec<[_; 4]> = owners
            .chain(Self::of(tx, stack, name))
            .map(|it| it.slot)
            .collect();
        [SetKind::Unsettled, SetKind::Changed]
            .into_iter()
            .try_for_each(|set| {
                let mut slots = SlotSet::of(stack, set);
                members.iter().for_each(|slot| slots.insert(tx, *slot));
                slots.save(tx)
            })
    }

    /// Called when its update node is done.
    pub(crate) fn pass_on_change(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let [mut changed, mut unsettled] =
            [SetKind::Changed, SetKind::Unsettled].map(|set| SlotSet::of(self.stack, set));
        if changed.contains(tx, self.slot) {
            changed.remove(tx, self.slot);
            self.dependents(tx)
                .for_each(|dependent| unsettled.insert(tx, dependent.slot));
        }
        changed.save(tx)?;
        unsettled.save(tx)
    }

    /// Notes that its record matches it.
    pub(crate) fn settle(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let mut unsettled = SlotSet::of(self.stack, SetKind::Unsettled);
        unsettled.remove(tx, self.slot);
        unsettled.save(tx)
    }
}

impl Record for Member {
    const TABLE: &'static str = "orchstate.members";
    const PRIVATE: bool = true;
    type Key = (StackId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.stack, self.name().clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_REQUIRED).add(Self::BY_OWNER);
    }
}

impl TemplateItem for Member {
    const PREVIOUS_TABLE: &'static str = "orchstate.previous_members";

    fn name(&self) -> &SmolStr {
        &self.definition.name
    }
}

holder!(Member: definition);
debug_as_key!(Member);
