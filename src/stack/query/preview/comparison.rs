//! Builds a preview's entries by comparing a stack before and after the simulated traversal.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::entry::{Effect, PreviewEntry};
use super::host::{Observed, Verdict, changes, depends_on};
use crate::stack::converge::gate::{self, Fate, Hold};
use crate::stack::converge::traversal::PreviewNotes;
use crate::stack::converge::{ASSUMED, RETAINED, TAKEN_OVER};
use crate::stack::model::{Member, Object, Presence, Request, Users};
use crate::stack::template::{Difference, Kind, owners_of};
use crate::stack::{Operation, Phase, Progress, Resource, ResourceId};
use crate::store::{Row, View};

/// A stack before a request, and after the request has run to its end.
pub(super) struct Comparison<'a> {
    pub(super) before: &'a View,
    pub(super) after: &'a View,
    pub(super) request: &'a Request,
    pub(super) preview: &'a PreviewNotes,
    pub(super) observed: &'a Observed,
}

/// The ways in which the real uses of leftovers may differ from those in the simulation.
#[derive(Clone, Copy)]
struct Doubts {
    /// An object may turn out to be spared or adopted, and would then keep what it uses.
    may_stay: bool,
    /// A member was skipped, or a remaining object may yet serve its name. Either could release
    /// uses, and so free more objects.
    may_go: bool,
}

impl Comparison<'_> {
    /// One entry for each member and each other record, by path.
    pub(super) fn entries(&self) -> Vec<PreviewEntry> {
        let (stack, mut users) = (self.request.stack, Users::new(self.after));
        let records = Resource::in_tree(self.before, stack);
        let leftovers = Vec::from_iter(records.filter(|record| {
            record.is_live()
                && record.state != Phase::INIT_COMPLETE
                && !record.is_serving(self.after)
        }));
        let doubts = self.doubts(&leftovers);
        let mut others = BTreeMap::<ResourceId, _>::new();
        // The most certain change beneath each owner.
        let mut inside = BTreeMap::<&str, Effect>::new();
        for record in leftovers {
            let verdict = self.of_leftover(record, doubts, &mut users);
            note_change(&mut inside, &record.name, verdict.0);
            others.insert(record.id, (record, verdict));
        }
        let mut entries = Vec::new();
        // A path sorts after its owner's, so the reverse order visits an owner's contents before
        // the owner.
        for member in Member::in_tree(self.after, stack).rev() {
            let (record, (effect, mut reason)) =
                self.of_member(member, inside.get(member.name().as_str()).copied());
            note_change(&mut inside, member.name(), effect);
            if let Some((_, (Effect::Keep | Effect::Retain, _))) =
                record.and_then(|old| others.remove(&old.id))
            {
                reason += "; the old object is not deleted";
            }
            if matches!(effect, Effect::Update | Effect::Unknown | Effect::Fail) {
                for alternative in self.alternatives(member) {
                    let verdict = (Effect::Unknown, "it may serve the name instead".into());
                    (others.entry(alternative.id)).and_modify(|other| other.1 = verdict);
                }
            }
            entries.push(PreviewEntry {
                name: member.name().clone(),
                resource_type: self.type_of(member),
                resource: record.map(|record| record.id),
                effect,
                reason,
            });
        }
        for (record, (effect, reason)) in others.into_values() {
            let now = self.after.peek(&record.id).unwrap_or(record);
            entries.push(PreviewEntry {
                name: record.name.clone(),
                resource_type: now.resource_type.clone(),
                resource: Some(record.id),
                effect,
                reason,
            });
        }
        entries.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
        entries
    }

    fn doubts(&self, leftovers: &[&Row<Resource>]) -> Doubts {
        let view = self.after;
        let now = || (leftovers.iter()).filter_map(|old| view.peek::<Resource>(&old.id));
        let mut assumed = (now().filter(|record| record.reason == ASSUMED))
            .filter_map(|record| Object::of(view, &record.id));
        let has_verdict = |record: &Resource| self.observed.verdicts.contains_key(&record.name);
        let has_skipped = !self.preview.unreadable.is_empty();
        Doubts {
            may_stay: (has_skipped && self.request.is_rollback())
                || assumed.any(|object| gate::adopter(view, object).is_some()),
            may_go: has_skipped || now().any(|record| record.is_live() && has_verdict(record)),
        }
    }

    fn type_of(&self, member: &Member) -> SmolStr {
        let Some(mut record) = member.record(self.after).map(|row| Resource::clone(row)) else {
            return SmolStr::default();
        };
        if !member.definition.resource_type.is_empty() {
            record.retype(self.after, &member.definition);
        }
        record.resource_type
    }

    /// The records that could serve a member instead, if the host serves that member.
    fn alternatives(&self, member: &Member) -> impl Iterator<Item = &Row<Resource>> {
        let definition = &member.definition;
        Resource::named(self.before, member.stack, member.name()).filter(move |record| {
            let object =
                Object::get(self.before, record.object()).filter(|old| old.is_host_served());
            let fits =
                object.is_some_and(|object| object.resource_type == definition.resource_type);
            let is_whole = record.is_created() && !record.missing;
            (fits || definition.is_uncertain)
                && (is_whole || record.state == Phase::CREATE_IN_PROGRESS)
        })
    }

    /// The nearest owner of a path whose contents cannot be foreseen.
    fn unreadable_owner<'p>(&self, path: &'p str) -> Option<&'p str> {
        owners_of(path).find(|owner| self.preview.unreadable.contains(*owner))
    }

    /// The record that a member's entry is about, and what happens to it.
    fn of_member(
        &self,
        member: &Member,
        inside: Option<Effect>,
    ) -> (Option<&Row<Resource>>, Verdict) {
        let (path, definition) = (member.name(), &member.definition);
        let old = member.record(self.before);
        if let Some(why) = self.preview.failures.get(path) {
            return (old, (Effect::Fail, why.clone()));
        }
        let owner = owners_of(path).next().filter(|_| definition.is_uncertain);
        if let Some(owner) = self.unreadable_owner(path).or(owner) {
            return (old, (Effect::Unknown, depends_on(owner)));
        }
        if let Some(verdict) = self.observed.verdicts.get(path) {
            return (old, verdict.clone());
        }
        let Some(record) = old.filter(|old| old.state != Phase::INIT_COMPLETE) else {
            return self.of_new(member);
        };
        let objects = Object::of(self.before, &record.id).zip(Object::of(self.after, &record.id));
        let Some((was, is)) = objects.filter(|_| definition.kind != Kind::Host) else {
            return (old, (Effect::Keep, String::new()));
        };
        let changes = changes(&Difference::new(definition, &is.inputs, is.secrecy), was);
        let verdict = changes.unwrap_or_else(|| match (inside, self.preview.awaited.get(path)) {
            _ if record.state.progress != Progress::Complete => {
                (Effect::Update, format!("it is {}", record.state))
            }
            (Some(Effect::Unknown) | None, Some(awaited)) => (Effect::Unknown, depends_on(awaited)),
            (Some(Effect::Unknown), None) => {
                (Effect::Unknown, "its nested stack may change".into())
            }
            (Some(_), _) => (Effect::Update, "its nested stack changes".into()),
            (None, None) => (Effect::Keep, String::new()),
        });
        (old, verdict)
    }

    /// Like [`of_member`](Self::of_member), for a member that gets a new object. The member may
    /// already have a record that has not started.
    fn of_new(&self, member: &Member) -> (Option<&Row<Resource>>, Verdict) {
        let definition = &member.definition;
        let make = (definition.external_id.as_ref()).map_or(Effect::Create, |_| Effect::Adopt);
        let new = member.record(self.after);
        let old = new.and_then(|new| self.before.peek::<Resource>(&new.replaces?));
        let Some((new, old)) = new.zip(old.filter(|old| old.is_live() && !old.is_busy())) else {
            return (member.record(self.before), (make, String::new()));
        };
        let object = Object::get(self.before, old.object());
        let why = match () {
            () if old.missing => return (Some(old), (make, "its object is missing".into())),
            () if old.notes.kind == Kind::Host && !old.is_created() => {
                format!("it is {}", old.state)
            }
            () if old.marked_for_replacement => "it is marked for replacement".into(),
            () if definition.kind != Kind::Host => "it has another type, index_var or owner".into(),
            () if object.is_some_and(|old| old.resource_type != definition.resource_type) => {
                let shown = self.after.peek::<Resource>(&old.id).unwrap_or(old);
                format!("it was a {}", shown.resolved())
            }
            () if old.notes.owner != new.notes.owner => "its owner is replaced".into(),
            () => "it had another external_id".into(),
        };
        (Some(old), (Effect::Replace, why))
    }

    fn of_leftover(&self, record: &Resource, doubts: Doubts, users: &mut Users<'_>) -> Verdict {
        if let Some(owner) = self.unreadable_owner(&record.name) {
            return (Effect::Unknown, depends_on(owner));
        }
        let now = self.after.peek::<Resource>(&record.id);
        if let Some(held) = now.filter(|now| now.is_live()) {
            return self.of_held(held, doubts, users);
        }
        let why = match Member::of(self.after, record.stack, &record.name) {
            _ if record.state == Phase::DELETE_IN_PROGRESS && record.is_busy() => {
                "it is DELETE_IN_PROGRESS"
            }
            Some(_) => "another record serves the name",
            None => "it is not in the template",
        };
        let object = Object::of(self.after, &record.id);
        let is_left = object.is_some_and(|object| object.presence != Presence::Gone);
        let was_there = Object::of(self.before, &record.id).is_some_and(|old| old.may_exist());
        let is_doubted = |other: &Row<Resource>| self.preview.unreadable.contains(&other.name);
        let mut others = Resource::of_object(self.after, record.object());
        let (effect, why) = match now.map_or("", |now| &now.reason) {
            _ if !was_there => (Effect::Forget, "it has no object"),
            ASSUMED if self.observed.has_unknowns => {
                (Effect::Unknown, "its deletion_policy is not known yet")
            }
            ASSUMED => (Effect::Retain, "its deletion_policy cannot be evaluated"),
            TAKEN_OVER if is_left && others.any(is_doubted) => (Effect::Unknown, TAKEN_OVER),
            TAKEN_OVER if is_left => (Effect::Retain, TAKEN_OVER),
            _ if doubts.may_stay && !record.is_busy() => {
                (Effect::Unknown, "an object that stays may use it")
            }
            RETAINED => (Effect::Retain, why),
            _ => (Effect::Delete, why),
        };
        (effect, why.into())
    }

    fn of_held(&self, record: &Row<Resource>, doubts: Doubts, users: &mut Users<'_>) -> Verdict {
        let view = self.after;
        let kept = match doubts.may_go {
            true => Effect::Unknown,
            false => Effect::Keep,
        };
        match gate::fate(view, self.request, record) {
            Fate::Hold(Hold::Spared) => {
                let why = "it is older than the request that is rolled back";
                (Effect::Keep, why.into())
            }
            Fate::Hold(Hold::Adopted(by)) => {
                let effect = match self.request.state.operation {
                    Operation::Delete => Effect::Fail,
                    _ => Effect::Keep,
                };
                (effect, format!("stack {by:?} has adopted it"))
            }
            Fate::Hold(Hold::Contents) => (kept, "an object in its nested stack stays".into()),
            _ => {
                let serving = users.find(record, |user| user.is_serving(view));
                let why = match (serving, users.find(record, |_| true)) {
                    (Some(user), _) => format!("{:?} holds its id", user.name),
                    (_, Some(user)) => {
                        format!("an object of {:?} that stays may use it", user.name)
                    }
                    _ => "an object that stays may use it".into(),
                };
                (kept, why)
            }
        }
    }
}

fn note_change<'p>(inside: &mut BTreeMap<&'p str, Effect>, path: &'p str, effect: Effect) {
    for owner in owners_of(path).filter(|_| effect != Effect::Keep) {
        let most_certain = inside.entry(owner).or_insert(effect);
        if effect != Effect::Unknown {
            *most_certain = effect;
        }
    }
}
