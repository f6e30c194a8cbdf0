//! Stores and reads the state behind a group's removal list.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::Resource;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data;
use crate::stack::model::{InService, MemberIds, NestedStack, Object, owned_by};
use crate::stack::template::{Kind, MembersByAlias, Resolver, Tolerance};
use crate::store::{Record, View};

/// Maps each name or id that a removal list could contain to the group members that it could mean.
pub(super) fn roll_of(view: &View, group: &NestedStack) -> MembersByAlias {
    let mut members = MembersByAlias::new();
    let mut add = |id: &str, to: &str| _ = members.entry(id.into()).or_default().insert(to.into());
    let path = view.peek::<Resource>(&group.owner).map(|owner| &owner.name);
    let beneath = (path.iter()).flat_map(|path| Resource::under(view, group.root, path));
    let own = beneath.filter(|record| record.notes.owner == Some(group.owner));
    for record in own.filter(|record| record.is_live() || group.keeps_name_of(view, record)) {
        add(record.name(), record.name());
        let stored = InService::new(view, group.root, Some(record));
        let Some(object) = Object::get(view, record.object()) else {
            continue;
        };
        let mut resolver = Resolver::new(view.setting(), &stored, Tolerance::None);
        let referred = (object.kind == Kind::Template).then(|| resolver.physical_id(&record.name));
        let referred = referred.and_then(|id| id.ok()?.as_text().map(SmolStr::from));
        let referred = referred.filter(|id| object.physical_id.as_ref() != Some(id));
        (object.listable_id().into_iter().chain(&referred)).for_each(|id| add(id, record.name()));
    }
    for earlier in owned_by::<MemberIds, _, _>(view, &group.owner) {
        earlier.ids.iter().for_each(|id| add(id, &earlier.key().1));
    }
    group.removed.names.iter().for_each(|name| add(name, name));
    members
}

impl Traversal<'_, '_> {
    /// Makes the proposed removals permanent, once their template is reached and no rollback can
    /// undo it. A group that is not in the template keeps its proposal, so that the proposal's
    /// entries stay bound to their members.
    pub(crate) fn commit_removals(&mut self) -> Result<(), Error> {
        let groups = self.tx.lookup(NestedStack::PROPOSING, &self.stack.id);
        for mut group in Vec::from_iter(groups.map(|group| NestedStack::clone(group))) {
            let owner = self.tx.peek::<Resource>(&group.owner);
            let is_in_template = owner.is_some_and(|owner| owner.is_serving(self.tx));
            if let Some(proposed) = group.proposed.take_if(|_| is_in_template) {
                // A name that is free again starts without the ids of its old member.
                for name in group.removed.names.difference(&proposed.names) {
                    self.tx.erase::<MemberIds>(&(group.owner, name.clone()))?;
                }
                group.removed = proposed;
                group.removed.largest = group.removed.count;
            }
            data::write(self.tx, group)?;
        }
        Ok(())
    }
}
