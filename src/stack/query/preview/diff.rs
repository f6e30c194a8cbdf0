//! A definition resolved as far as it can be before anything is done, and how it differs from
//! what an object has.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::stack::data::{Data, DataMap};
use crate::stack::template::{Definition, Inputs, PropertyMap, Resolver, Secrecy, Target};
use crate::stack::{ResolveError, ResourceValues, StackLimits};

pub(super) struct Foreseen {
    /// What is not known yet is null here.
    pub(super) inputs: Inputs,
    /// The first resource whose result is needed.
    pub(super) awaited: Option<SmolStr>,
    /// The properties and the entries of the metadata that are not known yet.
    open: [Open; 2],
    /// Whether one function stands for all the properties, whose names are then part of a value.
    is_whole: bool,
}

enum Open {
    Entries(BTreeSet<SmolStr>),
    All,
}

impl Foreseen {
    /// `known` has the resources that no action would change.
    pub(super) fn new(
        definition: &Definition,
        known: &BTreeMap<SmolStr, Target<'_>>,
        limits: StackLimits,
    ) -> Result<Self, ResolveError> {
        let mut resolver = Resolver::new(limits, |name| known.get(name).copied()).lenient();
        let mut resolve = |section: &PropertyMap| {
            let before = resolver.awaited.len();
            let PropertyMap::Entries(entries) = section else {
                let map = resolver.section(section)?;
                let is_known = resolver.awaited.len() == before;
                return Ok((
                    map,
                    if is_known {
                        Open::Entries(BTreeSet::new())
                    } else {
                        Open::All
                    },
                ));
            };
            let (mut values, mut open) = (Vec::new(), BTreeSet::new());
            for (name, program) in entries {
                let before = resolver.awaited.len();
                values.push((name.clone(), resolver.value(program)?));
                open.extend((resolver.awaited.len() > before).then(|| name.clone()));
            }
            Ok((DataMap::new(Data::map(values)), Open::Entries(open)))
        };
        let (properties, open_properties) = resolve(&definition.properties)?;
        let (metadata, open_metadata) = resolve(&definition.metadata)?;
        Ok(Self {
            inputs: Inputs {
                properties,
                metadata,
                traits: definition.traits.clone(),
            },
            awaited: resolver.awaited.into_iter().next(),
            open: [open_properties, open_metadata],
            is_whole: matches!(definition.properties, PropertyMap::Whole(_)),
        })
    }

    pub(super) fn equals(&self, values: &ResourceValues) -> bool {
        self.awaited.is_none() && self.inputs == values.inputs
    }

    /// The names of what is certain to differ.
    pub(super) fn changes(&self, values: &ResourceValues) -> BTreeSet<SmolStr> {
        let (old, new, [properties, metadata]) = (&values.inputs, &self.inputs, &self.open);
        let mut changed = properties.differing(&old.properties, &new.properties);
        // The old names may have been part of a secret too.
        let is_named = |name: &SmolStr| new.properties.data().get(name).is_some();
        let may_leak = values.secrecy != Secrecy::None && !changed.iter().all(is_named);
        if !changed.is_empty() && (self.is_whole || may_leak) {
            changed = BTreeSet::from(["properties".into()]);
        }
        let metadata = metadata.differing(&old.metadata, &new.metadata);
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
}

impl Open {
    /// The keys that are certain to be added, removed or changed.
    fn differing(&self, old: &DataMap, new: &DataMap) -> BTreeSet<SmolStr> {
        let Self::Entries(open) = self else {
            return BTreeSet::new();
        };
        let differs = |key: &&SmolStr| match (old.data().get(key), new.data().get(key)) {
            (Some(old), Some(new)) => old != new && !open.contains(*key),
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
