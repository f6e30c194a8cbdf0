//! A simulated cloud of objects, for stacks' workers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::FindingKind::{Leak, LiveDeleted, Stuck, Unconverged};
use super::{Fault, Finding, Service};
use crate::stack::{Kind, owner_of};
use crate::{
    Action, ActionId, ActionKind, DeletionPolicy, Operation, Outcome, Phase, Resource, ResourceId,
    ResourceValues, StackId, View,
};

/// A cloud that carries out the actions of any template, knows which object uses which, and objects to
/// harm. It does each action once, however often it is asked, and tries again only for a later
/// [attempt](Action::attempt) at one that failed.
///
/// A few properties mean something to it:
///
/// | Property | Means |
/// |---|---|
/// | `fixed` | a change to it needs replacement |
/// | `key` | a number that names the object, so that a create under any name finds it; a change needs replacement. Ids can then form cycles, so the order of deletes is not judged. |
/// | `unique` | if true, the old object must be deleted before its replacement is made |
/// | `v`, `link` | they come back as the attributes `out` and `relay` |
///
/// Any other attribute that is read is the property of its name, whatever its structure, or else some text. The reason for a
/// failure quotes the properties, as they are and in hex, so that a host which shows it leaks them.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    objects: BTreeMap<String, Object>,
    /// The ids of all objects that there have been.
    issued: BTreeSet<String>,
    judged: BTreeSet<ActionId>,
    /// Each answer, with the last attempt that it holds for.
    done: BTreeMap<ActionId, (u32, Outcome)>,
    /// The records that were seen under Retain.
    retained: BTreeSet<ResourceId>,
    /// The stack and the path of each record that was listed at the last check.
    listed: BTreeMap<ResourceId, (StackId, String)>,
    /// The objects with a key that any of their records has retained.
    shared_and_retained: BTreeSet<String>,
    /// The objects that it has asked to have deleted first.
    in_the_way: BTreeSet<String>,
    lost: BTreeSet<String>,
}

/// One object in a [`Cloud`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Object {
    /// The record whose create made it or last found it, unless it was [added](Cloud::add).
    pub record: Option<ResourceId>,
    /// What it was last given.
    pub properties: Map<String, Value>,
    /// The objects whose ids it has been given, and may be using.
    pub uses: BTreeSet<String>,
}

impl Cloud {
    /// An empty one.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Its objects, by physical id.
    #[must_use]
    pub fn objects(&self) -> &BTreeMap<String, Object> {
        &self.objects
    }

    /// Adds an object that no stack has made, for an `external_id`.
    pub fn add(&mut self, id: &str) {
        self.objects.entry(id.into()).or_default();
    }

    /// Deletes an object behind its stack's back.
    pub fn lose(&mut self, id: &str) {
        self.objects.remove(id);
        self.lost.insert(id.into());
    }

    /// The id of the object that an action is about, or is to make.
    #[must_use]
    pub fn object_of(action: &Action) -> Option<String> {
        if action.kind() != ActionKind::Create {
            return action.physical_id().map(String::from);
        }
        Some(
            match action.properties().get("key").and_then(Value::as_u64) {
                Some(key) => format!("{KEYED}{key}-{}", action.resource_type()),
                None => format!("{}-{}", action.name(), action.resource()),
            },
        )
    }

    /// Whether an object is named after its `key`.
    #[must_use]
    pub fn is_keyed(id: &str) -> bool {
        id.starts_with(KEYED)
    }

    /// The objects whose ids are anywhere in an action's properties.
    #[must_use]
    pub fn used_by(&self, action: &Action) -> BTreeSet<String> {
        let (mut values, mut used) = (
            Vec::from_iter(action.properties().values()),
            BTreeSet::new(),
        );
        while let Some(value) = values.pop() {
            match value {
                Value::String(id) => used.extend(self.issued.get(id).cloned()),
                Value::Array(items) => values.extend(items),
                Value::Object(map) => values.extend(map.values()),
                _ => {}
            }
        }
        used
    }

    /// Checks that each record's object exists and was made for it, and that each object is listed or was
    /// retained. Call it after each request and each report, so that it sees every Retain.
    ///
    /// # Errors
    ///
    /// [`Unconverged`] for an id that is made up or another's, [`LiveDeleted`] and [`Leak`].
    pub fn check(&mut self, view: &View) -> Result<(), Finding> {
        let (mut records, mut ids) = (BTreeMap::new(), BTreeSet::new());
        for (record, id) in listed(view).filter(|(it, _)| it.notes.kind == Kind::Host) {
            records.insert(record.id, (record.stack, record.path().to_owned()));
            match is_retained(view, record) {
                true => self.retained.insert(record.id),
                false => self.retained.remove(&record.id),
            };
            let is_external =
                (view.peek::<ResourceValues>(&record.id)).is_some_and(|it| it.is_external);
            let Some(id) = id.filter(|_| !is_external) else {
                continue;
            };
            let (path, is_keyed) = (record.path(), Self::is_keyed(&id));
            let is_own = is_keyed || id.ends_with(&format!("-{}", record.id));
            Unconverged.unless(is_own && self.issued.contains(&id), || {
                format!("{id} was not made for {path}")
            })?;
            // A delete under one name and a create under another may race for an object with a key.
            let may_be_gone = record.state().operation == Operation::Delete || is_keyed;
            let exists = self.objects.contains_key(&id) || self.lost.contains(&id);
            LiveDeleted.unless(exists || may_be_gone, || {
                format!("{path} has lost its object {id}")
            })?;
            if is_keyed && self.retained.contains(&record.id) {
                self.shared_and_retained.insert(id.clone());
            }
            ids.insert(id);
        }
        // One commit can give a name Retain, and let go of a spare object or nested stack of that name.
        let names = listed(view).filter(|(it, _)| is_retained(view, it));
        let names = BTreeSet::from_iter(names.map(|(it, _)| (it.stack, it.path())));
        let let_go = self.listed.iter().filter(|(id, (stack, path))| {
            let mut paths = std::iter::successors(Some(&**path), |it| owner_of(it));
            !records.contains_key(id) && paths.any(|it| names.contains(&(*stack, it)))
        });
        self.retained.extend(let_go.map(|(id, _)| *id));
        self.listed = records;
        self.objects.iter().try_for_each(|(id, object)| {
            let is_held =
                |record| self.listed.contains_key(&record) || self.retained.contains(&record);
            let is_known = ids.contains(id)
                || object.record.is_none_or(is_held)
                || self.shared_and_retained.contains(id);
            Leak.unless(is_known, || format!("no stack lists the object {id}"))
        })
    }

    /// [`check`](Self::check) for when the workers and the timer have nothing left to do: no action waits.
    ///
    /// # Errors
    ///
    /// Those of `check`, and [`Stuck`].
    pub fn check_at_rest(&mut self, view: &View) -> Result<(), Finding> {
        self.check(view)?;
        view.rows::<Action>().next().map_or(Ok(()), |it| {
            Err(Stuck.found(format!("the {} of {} has not ended", it.kind(), it.path())))
        })
    }

    fn judge_delete(&self, view: &View, action: &Action, id: &str) -> Result<(), Finding> {
        let is_foreign = self.objects.get(id).is_some_and(|it| it.record.is_none());
        LiveDeleted.unless(!is_foreign, || {
            format!("{id} is deleted, though no stack made it")
        })?;
        let record = view.peek::<Resource>(action.resource());
        let is_retained = record.is_some_and(|it| it.deletion_policy == DeletionPolicy::Retain);
        LiveDeleted.unless(!is_retained, || format!("{id} is deleted under Retain"))?;
        // Where ids are shared, uses may form cycles, of which something has to go first.
        if self.in_the_way.contains(id) || self.issued.iter().any(|it| Self::is_keyed(it)) {
            return Ok(());
        }
        let in_stack = listed(view).filter(|(record, _)| record.stack() == action.stack());
        in_stack.filter_map(|(_, id)| id).try_for_each(|user| {
            let uses = self
                .objects
                .get(&user)
                .is_some_and(|it| it.uses.contains(id));
            LiveDeleted.unless(!uses || self.leads_to(id, &user), || {
                format!("{id} is deleted while {user} uses it")
            })
        })
    }

    fn leads_to(&self, from: &str, to: &str) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(id) = next.pop() {
            let object = self.objects.get(id).filter(|_| seen.insert(id));
            next.extend(object.iter().flat_map(|it| &it.uses).map(String::as_str));
        }
        seen.contains(to)
    }

    fn perform(&mut self, action: &Action) -> Outcome {
        let id = Self::object_of(action).unwrap_or_default();
        let differs =
            |object: &Object, key: &str| object.properties.get(key) != action.properties().get(key);
        let outcome = match (action.kind(), self.objects.get(&id)) {
            (ActionKind::Delete, _) => {
                // After a create that never answered, only the record's id finds the object.
                let is_own = |it: &Object| id.is_empty() && it.record == Some(*action.resource());
                self.objects
                    .retain(|own, object| *own != id && !is_own(object));
                return Outcome::deleted();
            }
            (ActionKind::Update | ActionKind::Check, None) => return Outcome::missing(),
            (ActionKind::Update, Some(old)) if differs(old, "fixed") || differs(old, "key") => {
                if action.properties().get("unique") != Some(&Value::Bool(true)) {
                    return Outcome::needs_replacement();
                }
                self.in_the_way.insert(id);
                return Outcome::delete_first();
            }
            (ActionKind::Create, _) => Outcome::created(self.store(action, &id)),
            (ActionKind::Update, _) => Outcome::updated().physical_id(self.store(action, &id)),
            (ActionKind::Check, _) => Outcome::checked(),
        };
        let property = |name: &str| self.objects.get(&id)?.properties.get(name).cloned();
        let read = action.attributes_read().names();
        let made_up =
            |name: &str| property(name).unwrap_or_else(|| format!("{name} of {id}").into());
        (outcome.attributes(read.map(|name| (name, made_up(name)))))
            .attribute("out", property("v"))
            .attribute("relay", property("link"))
    }

    fn fail(&mut self, action: &Action, is_halfway: bool) -> Outcome {
        let quoted = Value::from(action.properties().clone()).to_string();
        let hex = String::from_iter(quoted.bytes().map(|byte| format!("{byte:02x}")));
        let failed = Outcome::failed(format_args!("the cloud said no to {quoted} ({hex})"));
        let (id, used) = (
            Self::object_of(action).unwrap_or_default(),
            self.used_by(action),
        );
        match (action.kind(), self.objects.get_mut(&id)) {
            (ActionKind::Create, None) if is_halfway => failed.physical_id(self.store(action, &id)),
            // It ran into an object that has its name.
            (ActionKind::Create, Some(_)) if is_halfway => failed.physical_id(id),
            (ActionKind::Update, Some(object)) if is_halfway => {
                object.uses.extend(used);
                object.properties.insert("v".into(), 7.into());
                failed
            }
            _ => failed,
        }
    }

    fn store<'a>(&mut self, action: &Action, id: &'a str) -> &'a str {
        let object = Object {
            record: Some(*action.resource()),
            properties: action.properties().clone(),
            uses: self.used_by(action),
        };
        self.objects.insert(id.into(), object);
        self.issued.insert(id.into());
        id
    }
}

/// No resource has a slash in its name.
const KEYED: &str = "key/";

/// An owner's Retain holds for all that is in its nested stack.
fn is_retained(view: &View, record: &Resource) -> bool {
    let mut owners = std::iter::successors(Some(record), |it| {
        Some(view.peek::<Resource>(&it.notes.owner?)?)
    });
    owners.any(|it| it.deletion_policy == DeletionPolicy::Retain)
}

/// The records that are not deleted, with their real ids.
fn listed(view: &View) -> impl Iterator<Item = (&Resource, Option<String>)> {
    let records = view
        .rows::<Resource>()
        .filter(|it| it.state() != Phase::DELETE_COMPLETE);
    records.map(|record| {
        let values = view.resource_values(record.id()).ok();
        (
            &**record,
            values.and_then(|it| it.physical_id().map(String::from)),
        )
    })
}

impl Service for Cloud {
    type Request = Action;
    type Answer = Outcome;

    fn judge(&mut self, view: &View, action: &Action) -> Result<(), Finding> {
        // An action that is sent again was decided on earlier, and cannot be taken back.
        let is_first = self.judged.insert(*action.id());
        match action
            .physical_id()
            .filter(|id| self.objects.contains_key(*id))
        {
            Some(id) if is_first && action.kind() == ActionKind::Delete => {
                self.judge_delete(view, action, id)
            }
            _ => Ok(()),
        }
    }

    fn serve(&mut self, action: &Action, fault: Option<Fault>) -> Outcome {
        if let Some((_, earlier)) = self
            .done
            .get(action.id())
            .filter(|it| action.attempt() <= it.0)
        {
            return earlier.clone();
        }
        let outcome = match fault {
            None => self.perform(action),
            Some(Fault::Busy) => Outcome::retry("too many requests"),
            Some(fault) => self.fail(action, fault == Fault::FailsHalfway),
        };
        let holds_until = fault.map_or(u32::MAX, |_| action.attempt());
        self.done
            .insert(*action.id(), (holds_until, outcome.clone()));
        outcome
    }
}
