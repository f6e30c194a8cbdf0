//! Resolves references against the stored records, at any point in a request.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::stack::StackId;
use crate::stack::data::DataMap;
use crate::stack::model::{Member, NestedStack, Object, Resource, SetKind, SlotSet};
use crate::stack::template::{Target, Targets, owner_of};
use crate::store::{Row, View};

/// Resolves each name to the record that serves it. If that record has no usable object, uses the
/// newest record that has one.
#[derive(Clone, Copy)]
pub(crate) struct InService<'a> {
    view: &'a View,
    stack: StackId,
    /// An owner that is read in place of any other record of its name.
    within: Option<&'a Row<Resource>>,
    /// Whether a name with no usable object falls back to an object that is half created, half
    /// deleted or inside another owner.
    falls_back: bool,
}

impl<'a> InService<'a> {
    pub(crate) fn new(view: &'a View, stack: StackId, within: Option<&'a Row<Resource>>) -> Self {
        Self {
            view,
            stack,
            within,
            falls_back: false,
        }
    }

    /// Enables the fallback to any stored object, which the policies of objects being removed need.
    pub(crate) fn or_stored(mut self) -> Self {
        self.falls_back = true;
        self
    }

    fn record(&self, path: &SmolStr) -> Option<&'a Row<Resource>> {
        if let Some(owner) = self.within.filter(|owner| owner.name == *path) {
            return Some(owner);
        }
        let owner = match owner_of(path) {
            Some(owner) => Some(self.record(&owner.into())?.id),
            None => None,
        };
        // An owner whose create is retried shows as an update, so its state does not say whether it
        // was ever complete.
        let is_whole = |record: &Resource| {
            let nested = self.view.peek::<NestedStack>(&record.id);
            record.replaces.is_none() || nested.is_none_or(|nested| nested.is_created)
        };
        let is_usable =
            |row: &Resource| row.is_created() && !row.missing && row.notes.owner == owner;
        let can_be_read = |object: &Row<Object>| {
            object.may_exist()
                && (!object.is_host_served() || object.attributes != DataMap::default())
        };
        let is_stored = |row: &Resource| Object::of(self.view, &row.id).is_some_and(can_be_read);
        let records = Resource::named(self.view, self.stack, path)
            .filter(|row| is_usable(row) || (self.falls_back && is_stored(row)));
        let rank = |row: &Resource| (is_usable(row), is_whole(row), row.is_serving(self.view));
        records.max_by(|a, b| rank(a).cmp(&rank(b)))
    }
}

impl Targets for InService<'_> {
    fn target(&self, path: &SmolStr) -> Option<Target<'_>> {
        let record = self.record(path)?;
        // A group that is half made or half deleted may lack members, which its attributes would
        // not show.
        let is_partial = self.falls_back && record.notes.kind.has_members() && !record.is_created();
        let object = Object::get(self.view, record.object()).filter(|_| !is_partial)?;
        object.may_exist().then(|| object.target(self.view))
    }

    fn members(&self, group: &SmolStr) -> Vec<SmolStr> {
        let Some(record) = self.record(group) else {
            return Vec::new();
        };
        let member = Member::of(self.view, self.stack, group);
        if let Some(member) = member.filter(|member| member.serving == Some(record.id)) {
            let names = Vec::from_iter(member.inside(self.view).map(|inner| inner.name().clone()));
            // A group that has come back into the template has no members until it is opened.
            let pending = SlotSet::of(self.stack, SetKind::Pending);
            if !names.is_empty() || !pending.contains(self.view, member.slot) {
                return names;
            }
        }
        let records = self.view.lookup(Resource::LIVE_BY_OWNER, &record.id);
        let names = BTreeSet::from_iter(records.map(|record| record.name.clone()));
        names.into_iter().collect()
    }
}
