//! What must never happen to an object, judged from the cloud and from what anyone can read.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::testing::Cloud;
use orchstate::{Action, ActionKind, DeletionPolicy, ListedResource, Operation, Outcome, Phase};
use serde_json::Value;

/// A stack and its cloud at one moment.
pub struct Scene<'a> {
    pub cloud: &'a Cloud,
    pub state: Phase,
    /// The resources of the current template.
    pub resources: &'a Value,
    /// The records that are not deleted.
    pub live: Vec<ListedResource>,
    pub in_flight: &'a [Action],
}

impl Scene<'_> {
    /// Whether the stack still answers for an object.
    pub fn has(&self, id: &str) -> bool {
        self.live
            .iter()
            .any(|record| record.physical_id() == Some(id))
            || self
                .in_flight
                .iter()
                .any(|action| Cloud::object_of(action).as_deref() == Some(id))
    }

    /// The object of each name that has been brought to the current template.
    pub fn serving(&self) -> BTreeMap<&str, &str> {
        let unfinished = [
            Phase::INIT_COMPLETE,
            Phase::CREATE_FAILED,
            Phase::UPDATE_FAILED,
        ];
        let done = self.live.iter().filter(|record| {
            record.is_current()
                && !record.state().is_in_progress()
                && !unfinished.contains(&record.state())
        });
        done.filter_map(|record| Some((record.name(), record.physical_id()?)))
            .collect()
    }

    fn looks_reached(&self) -> bool {
        self.serving().len() == self.resources.as_object().unwrap().len()
    }

    fn objects_named(&self, name: &str) -> impl Iterator<Item = String> {
        let records = self
            .live
            .iter()
            .filter(move |record| record.name() == name && !record.is_missing());
        let actions = self
            .in_flight
            .iter()
            .filter(move |action| action.name() == name);
        let recorded = records.filter_map(|record| record.physical_id().map(String::from));
        recorded.chain(
            actions
                .filter(|a| matches!(a.kind(), ActionKind::Update | ActionKind::Check))
                .filter_map(Cloud::object_of),
        )
    }
}

/// Requests are counted from 1, and a rollback has the number of the one that it undoes.
#[derive(Default)]
pub struct Judge {
    request: usize,
    /// Counts rollbacks too.
    traversal: usize,
    /// The request and the traversal in which each action was claimed.
    claims: BTreeMap<orchstate::ActionId, (usize, usize)>,
    made_in: BTreeMap<String, usize>,
    /// The traversal from which on each object must be retained.
    retained: BTreeMap<String, usize>,
    /// The same for the object of a create in flight, which is its name's only once it is reported.
    retained_once_made: BTreeMap<orchstate::ActionId, usize>,
    ever_retained: BTreeSet<String>,
    /// The last template that was reached, and the objects that served it.
    reached: Option<(Value, BTreeSet<String>)>,
    /// What `reached` was when this request began, if it is going back to that.
    originals: BTreeSet<String>,
    /// The objects that the host has given up.
    forfeit: BTreeSet<String>,
    /// Those that it wants deleted first, in this traversal.
    in_the_way: BTreeSet<String>,
    /// The name and object of the last report, which may have begun a rollback that let it go.
    last_reported: Option<(String, String)>,
    /// What each object has ever depended on, directly.
    ever_used: BTreeMap<String, BTreeSet<String>>,
}

impl Judge {
    /// A request or a rollback has just been accepted.
    pub fn begin(&mut self, before: &Scene<'_>, resources: &Value, is_rollback: bool) {
        self.request += usize::from(!is_rollback);
        self.traversal += 1;
        self.in_the_way.clear();
        let reached = self
            .reached
            .iter()
            .filter(|(template, _)| template == resources);
        self.originals = reached.flat_map(|(_, objects)| objects.clone()).collect();
        for (name, resource) in resources.as_object().unwrap() {
            if resource["deletion_policy"] == "Retain" {
                let creates = before
                    .in_flight
                    .iter()
                    .filter(|it| it.name() == name && it.kind() == ActionKind::Create);
                self.retained_once_made
                    .extend(creates.map(|it| (*it.id(), self.traversal)));
                let reported = self.last_reported.take_if(|(of, _)| of == name);
                self.ever_retained.extend(reported.map(|(_, id)| id));
                before
                    .objects_named(name)
                    .for_each(|id| self.retain(id, self.traversal));
            }
        }
    }

    pub fn give_up(&mut self, id: &str) {
        self.forfeit.insert(id.into());
    }

    pub fn claim(&mut self, scene: &Scene<'_>, action: &Action) {
        self.claims
            .insert(*action.id(), (self.request, self.traversal));
        let Some(id) = Cloud::object_of(action) else {
            return;
        };
        if action.kind() == ActionKind::Delete {
            self.judge_delete(scene, &id);
        } else if action.kind() != ActionKind::Check {
            let serving = scene.serving();
            let written = &scene.resources[action.name()];
            let named = ["v", "link"].map(|key| written["properties"][key]["get_attr"][0].as_str());
            let named = named
                .into_iter()
                .chain([written["depends_on"].as_str()])
                .flatten();
            let used = named
                .filter_map(|name| serving.get(name))
                .map(|id| id.to_string());
            self.ever_used
                .entry(id.clone())
                .or_default()
                .extend(used.chain(scene.cloud.used_by(action)));
            if action.deletion_policy() == DeletionPolicy::Retain {
                self.ever_retained.insert(id);
            }
        }
    }

    fn judge_delete(&self, scene: &Scene<'_>, id: &str) {
        if !scene.cloud.objects().contains_key(id) {
            return;
        }
        assert!(
            !self.retained.contains_key(id),
            "harm: {id} is deleted under Retain"
        );
        let is_older = self
            .made_in
            .get(id)
            .is_some_and(|made_in| *made_in < self.request);
        let is_rollback = scene.state.operation == Operation::Rollback;
        assert!(
            !(is_rollback && is_older),
            "harm: {id} is deleted by a rollback that did not make it"
        );
        if self.in_the_way.contains(id) {
            return;
        }
        assert!(
            !self.originals.contains(id) || self.forfeit.contains(id),
            "harm: {id} is deleted by going back to the template that it served",
        );
        let serves =
            |record: &ListedResource| record.is_current() && record.physical_id() == Some(id);
        let others = scene
            .live
            .iter()
            .filter(|r| r.state() != Phase::DELETE_IN_PROGRESS);
        assert!(
            !others.into_iter().any(serves),
            "harm: {id} is deleted while it serves a name"
        );
        let existing = scene
            .cloud
            .objects()
            .iter()
            .filter(|(user, _)| scene.has(user));
        let existing = existing
            .filter(|(_, object)| object.uses.contains(id))
            .map(|(user, _)| user.clone());
        let coming = scene.in_flight.iter().filter(|action| {
            matches!(action.kind(), ActionKind::Create | ActionKind::Update)
                && scene.cloud.used_by(action).contains(id)
        });
        for user in existing.chain(coming.filter_map(Cloud::object_of)) {
            assert!(
                self.leads_to(id, &user),
                "harm: {id} is deleted while {user} uses it"
            );
        }
        assert!(
            scene.looks_reached(),
            "harm: {id} is deleted before the template is reached"
        );
    }

    /// Whether a use may close a cycle, of which something has to go first.
    fn leads_to(&self, from: &str, to: &str) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(id) = next.pop() {
            if seen.insert(id) {
                next.extend(
                    self.ever_used
                        .get(id)
                        .into_iter()
                        .flatten()
                        .map(String::as_str),
                );
            }
        }
        seen.contains(to) && seen.iter().any(|id| Cloud::is_keyed(id))
    }

    /// The cloud is about to do an action, whole or in part.
    pub fn perform(&mut self, scene: &Scene<'_>, action: &Action) {
        let Some(id) = Cloud::object_of(action).filter(|_| action.kind() == ActionKind::Create)
        else {
            return;
        };
        let is_listed = scene
            .live
            .iter()
            .any(|record| record.physical_id() == Some(&id));
        // Nothing tells a stack that a create has found an object which it once let go.
        if !is_listed || !scene.cloud.objects().contains_key(&id) {
            self.made_in.insert(id, self.claims[action.id()].0);
        }
    }

    pub fn report(&mut self, action: &Action, outcome: &Outcome) {
        let (_, traversal) = self.claims[action.id()];
        let Some(id) = Cloud::object_of(action) else {
            return;
        };
        let result = serde_json::to_value(outcome).unwrap()["result"].take();
        self.last_reported = Some((action.name().into(), id.clone()));
        let has_object = !serde_json::to_value(outcome).unwrap()["physical_id"].is_null();
        if let Some(since) = self
            .retained_once_made
            .remove(action.id())
            .filter(|_| has_object)
        {
            self.retain(id.clone(), since);
        }
        let is_own = traversal == self.traversal;
        let retains = action.deletion_policy() == DeletionPolicy::Retain;
        match result.as_str() {
            Some("created") if retains => self.retain(id, traversal),
            Some("created" | "updated") if !retains => {
                self.retained
                    .retain(|other, since| *other != id || *since > traversal);
            }
            Some("delete-first") if is_own => {
                self.give_up(&id);
                self.in_the_way.insert(id);
            }
            Some("needs-replacement") if is_own => drop(self.originals.remove(&id)),
            Some("deleted" | "missing") => {
                self.give_up(&id);
                self.retained.remove(&id);
            }
            _ => {}
        }
    }

    /// The cloud has done an action, and the stack took it for failed without hearing so.
    pub fn miss(&mut self, action: &Action, outcome: &Outcome) {
        assert_ne!(action.kind(), ActionKind::Create, "its object's id is lost");
        if *outcome == Outcome::deleted() {
            self.report(action, outcome);
        }
    }

    /// Takes in whatever has changed, and checks that nothing has leaked.
    pub fn observe(&mut self, scene: &Scene<'_>) {
        let serving = scene.serving();
        for (name, id) in &serving {
            if scene.resources[name]["deletion_policy"] != "Retain" {
                self.retained.remove(*id);
            }
        }
        self.retained.retain(|id, _| scene.has(id));
        if scene.state.operation != Operation::Check && scene.looks_reached() {
            let objects = serving.values().map(|id| id.to_string());
            let is_certain = scene.state.progress == orchstate::Progress::Complete;
            let is_same = self
                .reached
                .as_ref()
                .is_some_and(|(template, _)| template == scene.resources);
            if is_certain {
                self.reached = Some((scene.resources.clone(), objects.collect()));
            } else if !is_same {
                self.reached = None;
            } else if let Some((_, served)) = &mut self.reached {
                served.retain(|id| serving.values().any(|serving| serving == id));
            }
        }
        for id in scene.cloud.objects().keys() {
            assert!(
                scene.has(id) || self.ever_retained.contains(id),
                "{id} has leaked"
            );
        }
    }

    fn retain(&mut self, id: String, since: usize) {
        self.ever_retained.insert(id.clone());
        let held = self.retained.entry(id).or_default();
        *held = since.max(*held);
    }
}
