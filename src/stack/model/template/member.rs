//! The resources of a stack's current template.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::holder;
use crate::stack::id::{ResourceId, StackId};
use crate::stack::model::rows::debug_as_key;
use crate::stack::model::stack::Stack;
use crate::stack::model::template::items::TemplateItem;
use crate::stack::model::template::slots::{MemberSlot, SetKind, SlotSet};
use crate::stack::template::Definition;
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// One name of the template: its definition, and the record that serves it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) stack: StackId,
    pub(crate) slot: MemberSlot,
    /// Until the name's update node is done this is only the likeliest, and may be gone.
    pub(crate) serving: Option<ResourceId>,
    pub(crate) definition: Arc<Definition>,
}

impl Member {
    const BY_REQUIRED: Index<Self, (StackId, SmolStr)> = Index::multi("required", |member| {
        let requires = member.definition.requires.iter();
        requires.map(|name| (member.stack, name.clone())).collect()
    });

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

    /// The records that serve its dependencies, sorted.
    pub(crate) fn required(&self, view: &View) -> SmallVec<[ResourceId; 4]> {
        let mut required: SmallVec<_> = self.dependencies(view).filter_map(|m| m.serving).collect();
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

    /// Has the next update nodes of a name and of its dependents look at their records. Whatever
    /// changes a definition, a record or its values must call this.
    pub(crate) fn unsettle(
        tx: &mut Transaction<'_>,
        stack: StackId,
        name: &SmolStr,
    ) -> Result<(), Error> {
        let Some(slot) = Self::of(tx, stack, name).map(|member| member.slot) else {
            return Ok(());
        };
        [SetKind::Unsettled, SetKind::Changed]
            .into_iter()
            .try_for_each(|set| {
                let mut slots = SlotSet::of(stack, set);
                slots.insert(tx, slot);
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
        indexes.add(Self::BY_REQUIRED);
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
