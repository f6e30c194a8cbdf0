//! What a request would do with the objects that its template leaves over.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::entry::{Effect, PreviewEntry};
use super::forecast::Forecast;
use crate::stack::converge::{Disposal, TAKEN_OVER, is_vague_id, leftovers};
use crate::stack::model::held::IdSearch;
use crate::stack::model::request::Request;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::member::Member;
use crate::stack::template::Kind;
use crate::stack::{Action, ActionKind, Phase, Resource, ResourceId, ResourceValues};
use crate::store::{Row, View};

type Prediction = (Effect, String);

/// The entries of a forecast, and one for each other record.
pub(super) fn add_leftovers(
    view: &View,
    request: &Request,
    forecast: Forecast,
) -> Vec<PreviewEntry> {
    let stays = |entry: &&PreviewEntry| {
        !matches!(
            entry.effect,
            Effect::Replace | Effect::Create | Effect::Adopt
        )
    };
    let staying = forecast.entries.iter().filter(stays);
    let staying: BTreeMap<_, _> = staying
        .filter_map(|e| Some((e.resource?, e.effect)))
        .collect();
    let mut found = leftovers(view, request.stack, staying.keys().copied());
    found.retain(|record| record.state != Phase::INIT_COMPLETE);
    let in_flight = view.lookup(Action::IN_FLIGHT, &request.stack);
    let judge = Judge {
        view,
        request,
        in_flight: in_flight
            .map(|action| (action.resource, &**action))
            .collect(),
        staying,
        reserves: forecast.reserves.iter().copied().collect(),
    };
    let mut ends: BTreeMap<_, _> = found.iter().map(|r| (r.id, judge.alone(r))).collect();
    judge.share_objects(&found, &mut ends);
    judge.keep_used(&forecast, &mut ends);
    for id in &forecast.reserves {
        let why = "it may serve the name instead".into();
        ends.entry(*id)
            .and_modify(|end| *end = (Effect::Unknown, why));
    }

    let mut entries = forecast.entries;
    for entry in &mut entries {
        let end = entry.resource.and_then(|id| ends.remove(&id));
        if let Some((Effect::Keep | Effect::Retain, _)) = end {
            entry.reason += "; the old object is not deleted";
        }
    }
    entries.extend(found.iter().filter_map(|record| {
        let (effect, reason) = ends.remove(&record.id)?;
        Some(PreviewEntry {
            name: record.name.clone(),
            resource_type: record.resource_type.clone(),
            resource: Some(record.id),
            effect,
            reason,
        })
    }));
    entries.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
    entries
}

struct Judge<'a> {
    view: &'a View,
    request: &'a Request,
    in_flight: BTreeMap<ResourceId, &'a Action>,
    /// The records that the template's entries keep or try to.
    staying: BTreeMap<ResourceId, Effect>,
    reserves: BTreeSet<ResourceId>,
}

impl Judge<'_> {
    /// What would become of a leftover that no other record had anything to do with.
    fn alone(&self, record: &Resource) -> Prediction {
        let (action, policy) = (
            self.in_flight.get(&record.id),
            record.policy_in_force(self.view),
        );
        let disposal =
            match action.filter(|_| self.view.peek::<ResourceValues>(&record.id).is_none()) {
                Some(create) => Disposal::of_object(self.request, create.traversal, policy),
                None => Disposal::of(self.view, self.request, record),
            };
        let why = match Member::of(self.view, record.stack, &record.name) {
            Some(_) => "another record serves the name",
            None => "it is not in the template",
        };
        let drops_policy = |action: &Action| {
            action.kind == ActionKind::Update
                && !record.notes.policy_is_newer
                && action.deletion_policy() != policy
        };
        let (effect, why) = match (disposal, action) {
            (_, Some(action)) if action.kind == ActionKind::Delete => {
                (Effect::Delete, "it is DELETE_IN_PROGRESS")
            }
            (Disposal::Retain, Some(action)) if drops_policy(action) => {
                (Effect::Unknown, "its deletion_policy is being updated")
            }
            (Disposal::Delete, _) => (Effect::Delete, why),
            (Disposal::Retain, _) => (Effect::Retain, why),
            (Disposal::Forget(_), _) => (Effect::Forget, "it has no object"),
            (Disposal::Spare, _) => (
                Effect::Keep,
                "it is older than the request that is rolled back",
            ),
        };
        (effect, why.into())
    }

    /// An object is deleted once at most, and not if any of its records would keep it.
    fn share_objects(&self, found: &[Row<Resource>], ends: &mut BTreeMap<ResourceId, Prediction>) {
        let view = self.view;
        let members = owned_by::<Member, _, _>(view, &self.request.stack);
        let adopted: BTreeSet<_> = members
            .filter_map(|m| {
                Some((
                    &m.definition.resource_type,
                    m.definition.external_id.as_ref()?,
                ))
            })
            .collect();
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        for record in found
            .iter()
            .filter(|it| it.may_have_object() && it.notes.kind == Kind::Host)
        {
            let values = view.peek::<ResourceValues>(&record.id);
            if let Some(id) = values.and_then(|values| values.physical_id.as_ref()) {
                objects
                    .entry((record.resolved(), id))
                    .or_default()
                    .push(record);
            }
        }
        for ((resource_type, id), records) in objects {
            if records
                .iter()
                .any(|record| record.state == Phase::DELETE_IN_PROGRESS)
            {
                continue;
            }
            let all = Resource::of_object(view, self.request.stack, resource_type, id);
            let kept = all.filter_map(|record| match self.reserves.contains(&record.id) {
                true => Some(&Effect::Unknown),
                false => self.staying.get(&record.id),
            });
            let kept = kept.max_by_key(|effect| **effect == Effect::Keep);
            let safest = records.iter().filter_map(|record| ends.get(&record.id));
            let order = [
                Effect::Delete,
                Effect::Unknown,
                Effect::Retain,
                Effect::Keep,
            ];
            let safest = safest.max_by_key(|(effect, _)| order.iter().position(|e| e == effect));
            let end = match (kept, safest) {
                _ if adopted.contains(&(resource_type, id)) => (Effect::Retain, TAKEN_OVER.into()),
                (Some(Effect::Keep), _) => (Effect::Retain, TAKEN_OVER.into()),
                (Some(_), _) => (Effect::Unknown, TAKEN_OVER.into()),
                (None, Some(safest)) => safest.clone(),
                (None, None) => continue,
            };
            ends.extend(records.iter().map(|record| (record.id, end.clone())));
        }
    }

    /// Whatever is used by something that stays, stays too.
    fn keep_used(&self, forecast: &Forecast, ends: &mut BTreeMap<ResourceId, Prediction>) {
        let view = self.view;
        let is_serving = |record: &Resource| self.staying.contains_key(&record.id);
        let held = forecast.held.iter().filter(|(id, _)| {
            let leftover = view.peek::<Resource>(id).filter(|_| ends.contains_key(id));
            leftover.is_some_and(|leftover| !is_vague_id(view, leftover, is_serving))
        });
        let held = held.map(|(id, by)| (*id, (Effect::Keep, format!("{by:?} holds its id"))));
        let mut kept: VecDeque<_> = held.collect();
        let spared = ends
            .iter()
            .filter(|(_, (effect, _))| *effect == Effect::Keep);
        kept.extend(spared.map(|(id, end)| (*id, end.clone())));

        // What is certain is at the front, and so is seen first.
        let (mut seen, mut search) = (BTreeSet::new(), IdSearch::default());
        while let Some((id, (effect, why))) = kept.pop_front() {
            let stored = view.peek::<Resource>(&id).zip(ends.get_mut(&id));
            let Some((record, end)) = stored.filter(|_| seen.insert(id)) else {
                continue;
            };
            if record.state == Phase::DELETE_IN_PROGRESS || end.0 == Effect::Forget {
                continue;
            }
            if end.1 != TAKEN_OVER && end.0 != Effect::Keep {
                *end = (effect, why);
            }
            let mut used = Requirements::of(view, &id);
            if let Some(values) = view
                .peek::<ResourceValues>(&id)
                .filter(|it| it.kind == Kind::Host)
            {
                used.extend(search.newly_held_in(view, record.stack, &values.inputs));
            }
            let why = format!("an object of {:?} that stays may use it", record.name);
            for id in used {
                match effect == Effect::Keep
                    && !record.is_busy()
                    && !self.reserves.contains(&record.id)
                {
                    true => kept.push_front((id, (Effect::Keep, why.clone()))),
                    false => kept.push_back((id, (Effect::Unknown, why.clone()))),
                }
            }
        }
    }
}
