//! Compares the known parts of a definition's values with an object's stored inputs.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::stack::data::{Data, DataMap};

use crate::stack::template::{Definition, Inputs, PropertyMap, Secrecy, owner_of};

pub(crate) struct Difference<'a> {
    new: &'a Inputs,
    /// Whether the property names may themselves come from a value, as when one function computes
    /// the whole map. Such names must not be shown.
    is_whole: bool,
    /// Whether an unknown property may turn out to be omitted, as it can in a nested stack.
    may_omit: bool,
}

impl<'a> Difference<'a> {
    pub(crate) fn new(definition: &Definition, new: &'a Inputs, secrecy: Secrecy) -> Self {
        let is_nested = owner_of(&definition.name).is_some();
        Self {
            new,
            is_whole: matches!(definition.properties, PropertyMap::Whole(_))
                || (is_nested && secrecy != Secrecy::None),
            may_omit: is_nested,
        }
    }

    /// The names of the properties and settings that are certain to differ from `old`. `secrecy` is
    /// the secrecy of `old`.
    pub(crate) fn from(&self, old: &Inputs, secrecy: Secrecy) -> BTreeSet<SmolStr> {
        let new = self.new;
        let mut changed = self.differing(&old.properties, &new.properties);
        // The old names may have been part of a secret too.
        let is_named = |name: &SmolStr| new.properties.data().get(name).is_some();
        let may_leak = secrecy != Secrecy::None && !changed.iter().all(is_named);
        if !changed.is_empty() && (self.is_whole || may_leak) {
            changed = BTreeSet::from(["properties".into()]);
        }
        let metadata = self.differing(&old.metadata, &new.metadata);
        let (old, new) = (&old.traits, &new.traits);
        let mut note = |key: &str, differs: bool| changed.extend(differs.then(|| key.into()));
        note("metadata", !metadata.is_empty());
        note("depends_on", old.depends_on != new.depends_on);
        note("condition", old.condition != new.condition);
        note("update_policy", old.update_policy != new.update_policy);
        let [old, new] = [old, new].map(|traits| traits.deletion_policy);
        note("deletion_policy", old != new);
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
        let keys = (old.entries().iter().chain(new.entries())).map(|(key, _)| key);
        keys.filter(differs).cloned().collect()
    }
}
