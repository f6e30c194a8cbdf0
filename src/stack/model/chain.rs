//! Compares the templates that a chain's members have with those that a new list gives them.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::stack::model::{NestedStack, Object, Phase, Resource};
use crate::stack::template::Kind;
use crate::store::View;

/// The template of each member of a chain that is a nested stack, by the member's path.
type MemberTemplates = BTreeMap<SmolStr, SmolStr>;

impl NestedStack {
    /// The templates that the members have now. The type is read from the object, because the
    /// record masks a hidden one.
    pub(crate) fn member_templates(&self, view: &View) -> MemberTemplates {
        (view.lookup(Resource::LIVE_BY_OWNER, &self.owner))
            .filter(|record| record.notes.kind == Kind::Template)
            .filter(|record| record.state != Phase::INIT_COMPLETE)
            .filter_map(|record| {
                let object = Object::get(view, record.object())?;
                Some((record.name.clone(), object.resource_type.clone()))
            })
            .collect()
    }

    /// The paths of the members that `listed` shifts. A shifted member gets a template that another
    /// member gives up, or its own template passes to another member.
    pub(crate) fn shifted_members(
        &self,
        view: &View,
        listed: &MemberTemplates,
    ) -> BTreeSet<SmolStr> {
        let stored = self.member_templates(view);
        let arriving = BTreeSet::from_iter(difference(listed, &stored).map(|(_, file)| file));
        let leaving = BTreeSet::from_iter(difference(&stored, listed).map(|(_, file)| file));
        let shifted = difference(&stored, listed).filter(|(path, old)| {
            arriving.contains(old) || listed.get(*path).is_some_and(|new| leaving.contains(new))
        });
        shifted.map(|(path, _)| path.clone()).collect()
    }
}

/// The entries of `one` that `other` lacks, or has with another template.
fn difference<'a>(
    one: &'a MemberTemplates,
    other: &'a MemberTemplates,
) -> impl Iterator<Item = (&'a SmolStr, &'a SmolStr)> {
    (one.iter()).filter(|(path, file)| other.get(*path) != Some(file))
}
