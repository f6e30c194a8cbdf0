//! Working out a preview by the rules that a traversal follows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::{Effect, Preview, PreviewEntry};
use crate::Error;
use crate::stack::plan::pick;
use crate::stack::request::admit;
use crate::stack::step::{EXTERNAL_ID_CHANGED, Route, TAKEN_OVER};
use crate::stack::stored::StoredDefinition;
use crate::stack::template::{Definition, Resolver, Section, Target};
use crate::stack::{Action, DeletionPolicy, Phase, ResolveError, Resource, ResourceValues};
use crate::stack::{StackError, StackId, StackSpec};
use crate::store::View;

impl View {
    /// What [`update_stack`](crate::Transaction::update_stack) would do, without doing it.
    ///
    /// # Errors
    ///
    /// Those of `update_stack`.
    pub fn preview_update(&self, stack: &StackId, spec: &StackSpec) -> Result<Preview, Error> {
        let stack = self.stack(stack)?;
        let bound = admit(self, &stack, spec)?;
        let mut forecast = Forecast {
            view: self,
            kept: BTreeMap::new(),
        };
        let (mut entries, mut picked) = (Vec::new(), BTreeSet::new());
        let mut heirs = BTreeMap::new();
        for definition in &bound.definitions {
            let record = pick(self, stack.id, &definition.name, stack.template, None);
            let (effect, reason) = forecast.of(record.map(|row| &**row), definition)?;
            picked.extend(record.map(|record| record.id));
            heirs.insert(
                &definition.name,
                record.filter(|_| effect != Effect::Replace),
            );
            entries.push(PreviewEntry {
                name: definition.name.clone(),
                resource_type: definition.resource_type.clone(),
                resource: record.map(|record| record.id),
                effect,
                reason,
            });
        }
        let adopted: BTreeSet<_> = (bound.definitions.iter())
            .filter_map(|d| Some((&d.resource_type, d.external_id.as_deref()?)))
            .collect();
        let in_flight = self.lookup(Action::IN_FLIGHT, &stack.id);
        let in_flight: BTreeMap<_, _> = in_flight.map(|row| (row.resource, &**row)).collect();
        for record in self.lookup(Resource::BY_STACK, &stack.id) {
            let has_object = record.is_live() && record.state != Phase::INIT_COMPLETE;
            if has_object && !picked.contains(&record.id) {
                let action = in_flight.get(&record.id).copied();
                let heir = heirs.get(&record.name);
                let mut entry = leaving(self, record, action, heir.is_some())?;
                let is_adopted = |id| adopted.contains(&(&record.resource_type, id));
                let is_taken_over = record.object(self).is_some_and(is_adopted)
                    || matches!(heir, Some(Some(heir)) if heir.shares_object_with(self, record));
                if is_taken_over && entry.effect == Effect::Delete && action.is_none() {
                    (entry.effect, entry.reason) = (Effect::Retain, TAKEN_OVER.into());
                }
                entries.push(entry);
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Preview(entries))
    }
}

/// What becomes of a record that would serve no name, given the action in flight on it, if any.
fn leaving(
    view: &View,
    record: &Resource,
    action: Option<&Action>,
    is_defined: bool,
) -> Result<PreviewEntry, Error> {
    let retains = |policy| policy == DeletionPolicy::Retain;
    let retained = retains(
        StoredDefinition::of(view, record)?
            .definition
            .traits
            .deletion_policy,
    );
    let reason = match is_defined {
        true => "another record serves the name",
        false => "it is not in the template",
    };
    let (effect, reason) = match action {
        Some(action) if retains(action.deletion_policy()) != retained => {
            (Effect::Unknown, "its deletion_policy is being updated")
        }
        _ if retained => (Effect::Retain, reason),
        _ => (Effect::Delete, reason),
    };
    Ok(PreviewEntry {
        name: record.name.clone(),
        resource_type: record.resource_type.clone(),
        resource: Some(record.id),
        effect,
        reason: reason.into(),
    })
}

struct Forecast<'a> {
    view: &'a View,
    /// The resources so far that no action would touch, and so are the only ones known.
    kept: BTreeMap<SmolStr, Target<'a>>,
}

impl<'a> Forecast<'a> {
    fn of(
        &mut self,
        record: Option<&Resource>,
        to: &Definition,
    ) -> Result<(Effect, String), Error> {
        let make = match to.external_id {
            Some(_) => Effect::Adopt,
            None => Effect::Create,
        };
        let Some(record) = record else {
            return Ok(self.unless_unresolvable(to, make, String::new()));
        };
        let state = record.state;
        if state.is_in_progress() {
            return Ok((Effect::Unknown, format!("it is {state}")));
        }
        let (effect, reason) = match Route::of(self.view, record, to)? {
            Route::Create => (make, String::new()),
            Route::Replace if record.is_spoiled() => (Effect::Replace, format!("it is {state}")),
            Route::Replace => (
                Effect::Replace,
                format!("it was a {}", record.resource_type),
            ),
            Route::Refuse => return Ok((Effect::Fail, EXTERNAL_ID_CHANGED.into())),
            Route::InPlace => return self.in_place(record, to),
        };
        Ok(self.unless_unresolvable(to, effect, reason))
    }

    fn unless_unresolvable(
        &self,
        to: &Definition,
        effect: Effect,
        why: String,
    ) -> (Effect, String) {
        match self.compare(to, None) {
            Ok(_) => (effect, why),
            Err(error) => (Effect::Fail, error.to_string()),
        }
    }

    fn in_place(&mut self, record: &Resource, to: &Definition) -> Result<(Effect, String), Error> {
        let missing = StackError::NoValues {
            resource: record.id,
        };
        let values: &'a ResourceValues = self.view.peek(&record.id).ok_or(missing)?;
        if to.external_id.is_some() {
            if to.attributes_read.are_among(&values.attributes) {
                self.kept.insert(to.name.clone(), values.target());
            }
            return Ok((Effect::Keep, String::new()));
        }
        let own = StoredDefinition::of(self.view, record)?;
        let found = match self.compare(to, Some((values, &own.definition))) {
            Ok(found) => found,
            Err(error) => return Ok((Effect::Fail, error.to_string())),
        };
        Ok(if !found.changed.is_empty() {
            let changed = Vec::from_iter(found.changed).join(", ");
            (Effect::Update, format!("changes {changed}"))
        } else if record.state == Phase::UPDATE_FAILED {
            (Effect::Update, "its last update failed".into())
        } else if let Some(name) = found.awaited {
            (
                Effect::Unknown,
                format!("depends on the result for {name:?}"),
            )
        } else {
            self.kept.insert(to.name.clone(), values.target());
            (Effect::Keep, String::new())
        })
    }

    /// Resolves as much of a definition as is known, and compares it with what a record has.
    fn compare(
        &self,
        to: &Definition,
        old: Option<(&ResourceValues, &Definition)>,
    ) -> Result<Differences, ResolveError> {
        let mut found = Differences::default();
        let known = |name: &SmolStr| self.kept.get(name).copied();
        let mut resolver = Resolver::new(self.view.setting(), known);
        let properties = found.resolve(&to.properties, &mut resolver)?;
        let metadata = found.resolve(&to.metadata, &mut resolver)?;
        let Some((values, own)) = old else {
            return Ok(found);
        };
        let mut changed = differing(properties, values.properties());
        // Where one parameter stands for all the properties, their names are part of its value.
        let is_whole = |section| matches!(section, &Section::Whole(_));
        if !changed.is_empty() && (is_whole(&to.properties) || is_whole(&own.properties)) {
            changed = BTreeSet::from(["properties".into()]);
        }
        let (old, new) = (&values.inputs.traits, &to.traits);
        let others = [
            (
                "metadata",
                !differing(metadata, values.metadata()).is_empty(),
            ),
            ("depends_on", old.depends_on != new.depends_on),
            ("condition", old.condition != new.condition),
            (
                "deletion_policy",
                old.deletion_policy != new.deletion_policy,
            ),
            ("update_policy", old.update_policy != new.update_policy),
        ];
        let others = others.into_iter().filter(|(_, differs)| *differs);
        changed.extend(others.map(|(key, _)| key.to_string()));
        Ok(Differences { changed, ..found })
    }
}

/// A section's entries, where `None` is an entry, or a whole section, that is not known yet.
type Partial = Option<BTreeMap<String, Option<Value>>>;

#[derive(Default)]
struct Differences {
    changed: BTreeSet<String>,
    /// The first resource whose result is needed.
    awaited: Option<String>,
}

impl Differences {
    fn resolve<'a>(
        &mut self,
        section: &Section,
        resolver: &mut Resolver<impl Fn(&SmolStr) -> Option<Target<'a>>>,
    ) -> Result<Partial, ResolveError> {
        let Section::Entries(entries) = section else {
            let whole = self.known(section.resolve(resolver))?;
            return Ok(whole.map(|map| map.into_iter().map(|(k, v)| (k, Some(v))).collect()));
        };
        let entries = (entries.iter())
            .map(|(name, program)| Ok((name.to_string(), self.known(resolver.value(program))?)));
        entries.collect::<Result<_, _>>().map(Some)
    }

    fn known<T>(&mut self, resolved: Result<T, ResolveError>) -> Result<Option<T>, ResolveError> {
        match resolved {
            Err(ResolveError::NotReady { resource }) => {
                self.awaited.get_or_insert(resource);
                Ok(None)
            }
            resolved => resolved.map(Some),
        }
    }
}

/// The keys that are certain to be added, removed or changed.
fn differing(new: Partial, old: &Map<String, Value>) -> BTreeSet<String> {
    let Some(new) = new else {
        return BTreeSet::new();
    };
    let differs = |key: &&String| match (new.get(*key), old.get(*key)) {
        (Some(new), Some(old)) => new.as_ref().is_some_and(|new| new != old),
        _ => true,
    };
    new.keys()
        .chain(old.keys())
        .filter(differs)
        .cloned()
        .collect()
}
