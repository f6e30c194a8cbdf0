//! Enforces hidden and immutable parameters.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::stack::data::{Data, DataMap};
use crate::stack::template::{Bound, Template, TemplateError, TemplateFault, TemplateSite};

/// Collects every non-empty string and every number in the hidden parameters.
pub(crate) fn secrets_of(hidden: &[SmolStr], parameters: &DataMap) -> BTreeSet<SmolStr> {
    let mut secrets = BTreeSet::new();
    for value in hidden.iter().filter_map(|name| parameters.data().get(name)) {
        value.for_each_leaf(&mut |leaf| match leaf {
            Data::Bool(_) => {}
            Data::Text(text) => secrets.extend([text.clone()]),
            _ => secrets.extend(leaf.as_text().map(SmolStr::from)),
        });
    }
    secrets.remove("");
    secrets
}

impl Template {
    /// The secrets in the stored parameters that this template hides and its predecessor did not.
    pub(crate) fn newly_hidden(
        &self,
        hidden: &[SmolStr],
        parameters: &DataMap,
    ) -> BTreeSet<SmolStr> {
        let now = self.parameters().filter(|(_, spec)| spec.is_hidden());
        let names = now.map(|(name, _)| SmolStr::from(name));
        let names = Vec::from_iter(names.filter(|name| hidden.binary_search(name).is_err()));
        secrets_of(&names, parameters)
    }
}

impl Bound {
    pub(crate) fn secrets(&self) -> BTreeSet<SmolStr> {
        secrets_of(&self.hidden, &self.parameters)
    }

    /// Checks an update from a template with these `parameters` and `immutable` names. Fails if it
    /// changes a parameter that either template marks as immutable.
    pub(crate) fn check_immutable(
        &self,
        immutable: &[SmolStr],
        parameters: &DataMap,
    ) -> Result<(), TemplateError> {
        let (old, new) = (parameters.data(), self.parameters.data());
        // A boolean that was given for a string may have been stored in lower case.
        let is_same_flag = |old: &Data, new: &Data| {
            let texts = [old, new].map(|value| value.as_str().map_or("", |text| &**text));
            matches!(texts, ["true", "True"] | ["false", "False"])
        };
        let changed = immutable.iter().chain(&self.immutable).find(|name| {
            let values = old.get(name).zip(new.get(name));
            values.is_some_and(|(old, new)| old != new && new.is_known() && !is_same_flag(old, new))
        });
        changed.map_or(Ok(()), |name| {
            Err(TemplateFault::Immutable.at(TemplateSite::Parameter(name.to_string())))
        })
    }
}
