//! A definition resolved as far as it can be before anything is done, and how it differs from
//! what an object has.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::stack::ResourceValues;
use crate::stack::converge::Resolved;
use crate::stack::data::{Data, DataMap};
use crate::stack::template::Secrecy;

pub(super) struct Foreseen {
    pub(super) resolved: Resolved,
    /// The first resource whose result is needed.
    pub(super) awaited: Option<SmolStr>,
    /// Whether one function stands for all the properties, whose names are then part of a value.
    pub(super) is_whole: bool,
    /// Whether a property that is not known may turn out to be left out, as in a nested stack.
    pub(super) may_omit: bool,
}

impl Foreseen {
    /// The names of what is certain to differ.
    pub(super) fn changes(&self, values: &ResourceValues) -> BTreeSet<SmolStr> {
        let (old, new) = (&values.inputs, &self.resolved.inputs.clone().sorted());
        let mut changed = self.differing(&old.properties, &new.properties);
        // The old names may have been part of a secret too.
        let is_named = |name: &SmolStr| new.properties.data().get(name).is_some();
        let may_leak = values.secrecy != Secrecy::None && !changed.iter().all(is_named);
        if !changed.is_empty() && (self.is_whole || may_leak) {
            changed = BTreeSet::from(["properties".into()]);
        }
        let metadata = self.differing(&old.metadata, &new.metadata);
        let (old, new) = (&old.traits, &new.traits);
        let others = [
            ("metadata", !metadata.is_empty()),
            ("depends_on", old.depends_on != new.depends_on),
            ("condition", old.condition != new.condition),
            (
                "deletion_policy",
                old.deletion_policy != new.deletion_policy,
            ),
            ("update_policy", old.update_policy != new.update_policy),
        ];
        changed.extend(
            others
                .into_iter()
                .filter(|(_, differs)| *differs)
                .map(|(key, _)| key.into()),
        );
        changed
    }

    /// The keys that are certain to be added, removed or changed.
    fn differing(&self, old: &DataMap, new: &DataMap) -> BTreeSet<SmolStr> {
        let differs = |key: &&SmolStr| match (old.data().get(key), new.data().get(key)) {
            _ if *new.data() == Data::Unknown => false,
            (Some(old), Some(new)) => old != new && new.is_known(),
            (None, Some(Data::Unknown)) => !self.may_omit,
            _ => true,
        };
        let keys = old
            .entries()
            .iter()
            .chain(new.entries())
            .map(|(key, _)| key);
        keys.filter(differs).cloned().collect()
    }
}
