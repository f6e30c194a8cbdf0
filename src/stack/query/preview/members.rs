//! What a request would do for each resource of its template.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::diff::Foreseen;
use super::entry::{Effect, PreviewEntry};
use crate::stack::converge::{Candidates, EXTERNAL_ID_CHANGED, Route};
use crate::stack::model::held::IdSearch;
use crate::stack::model::request::Request;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Definition, Target, post_order};
use crate::stack::{Phase, Resource, ResourceId, ResourceValues};
use crate::store::{Row, View};

/// What the update nodes would leave.
#[derive(Default)]
pub(super) struct Forecast {
    pub(super) entries: Vec<PreviewEntry>,
    /// The records that may serve their names instead of those in the entries.
    pub(super) reserves: Vec<ResourceId>,
    /// Each record whose physical id would be among the values of a resource, and that one's name.
    pub(super) held: Vec<(ResourceId, SmolStr)>,
}

struct Outlook<'a> {
    effect: Effect,
    record: Option<&'a Row<Resource>>,
    reason: String,
}

impl Forecast {
    pub(super) fn of(view: &View, request: &Request) -> Self {
        let members: Vec<_> = owned_by::<Member, _, _>(view, &request.stack).collect();
        let places = |member: &&Row<Member>| -> Vec<usize> {
            let names = member.definition.requires.iter();
            names
                .filter_map(|name| members.binary_search_by(|m| m.name().cmp(name)).ok())
                .collect()
        };
        let requires: Vec<_> = members.iter().map(places).collect();
        let (mut forecast, mut search) = (Self::default(), IdSearch::default());
        // The resources so far that no action would change, and so are the only ones known.
        let mut known = BTreeMap::new();
        for member in post_order(&requires)
            .into_iter()
            .filter_map(|at| members.get(at))
        {
            let (definition, candidates) =
                (&member.definition, Candidates::of(view, request, member));
            let outlook = match Foreseen::new(definition, &known, view.setting()) {
                Ok(foreseen) => {
                    let held = search.newly_held_in(view, member.stack, &foreseen.inputs);
                    (forecast.held).extend(held.into_iter().map(|id| (id, member.name().clone())));
                    foresee(definition, &candidates, &foreseen)
                }
                Err(error) => {
                    let record = member.serving.and_then(|id| view.peek(&id));
                    Outlook::new(Effect::Fail, record, error)
                }
            };
            known.extend(
                outlook
                    .target(view, definition)
                    .map(|t| (member.name().clone(), t)),
            );
            let resource = outlook.record.map(|record| record.id);
            if matches!(
                outlook.effect,
                Effect::Update | Effect::Unknown | Effect::Fail
            ) {
                forecast
                    .reserves
                    .extend(candidates.reserves().filter(|id| Some(*id) != resource));
            }
            forecast.entries.push(PreviewEntry {
                name: definition.name.clone(),
                resource_type: definition.resource_type.clone(),
                resource,
                effect: outlook.effect,
                reason: outlook.reason,
            });
        }
        forecast
    }
}

fn foresee<'a>(to: &Definition, candidates: &Candidates<'a>, foreseen: &Foreseen) -> Outlook<'a> {
    let make = to
        .external_id
        .as_ref()
        .map_or(Effect::Create, |_| Effect::Adopt);
    match candidates.route(&[], |values| foreseen.equals(values)) {
        Route::Wait(record) => Outlook::new(
            Effect::Unknown,
            Some(record),
            format_args!("it is {}", record.state),
        ),
        Route::Refuse(record) => Outlook::new(Effect::Fail, Some(record), EXTERNAL_ID_CHANGED),
        Route::Keep(record, values) if values.is_in_doubt => Outlook::new(
            Effect::Unknown,
            Some(record),
            "its object may have been deleted",
        ),
        Route::Keep(record, _) => Outlook::new(Effect::Keep, Some(record), ""),
        Route::Create(Some(old)) if old.is_live() => {
            let why = match () {
                () if old.missing => return Outlook::new(make, Some(old), "its object is missing"),
                () if !old.is_created() => format!("it is {}", old.state),
                () if old.marked_for_replacement => "it is marked for replacement".into(),
                () if old.resource_type != to.resource_type => {
                    format!("it was a {}", old.resource_type)
                }
                () => "it had another external_id".into(),
            };
            Outlook::new(Effect::Replace, Some(old), why)
        }
        Route::Create(_) => Outlook::new(make, candidates.unstarted(), ""),
        Route::Update(record, values) => {
            let changed = Vec::from_iter(foreseen.changes(values)).join(", ");
            // Any record may turn out to be equal, and would then serve without an update.
            let may_be_equal = |(other, values): (&Row<Resource>, &Row<ResourceValues>)| {
                let is_stale = other.state == Phase::UPDATE_FAILED || values.is_outdated;
                foreseen.changes(values).is_empty() && !(other.id == record.id && is_stale)
            };
            let awaited = foreseen.awaited.as_ref();
            let (effect, why) = match awaited.filter(|_| candidates.candidates().any(may_be_equal))
            {
                Some(name) => (
                    Effect::Unknown,
                    format!("depends on the result for {name:?}"),
                ),
                None if !changed.is_empty() => (Effect::Update, format!("changes {changed}")),
                None if values.is_outdated => {
                    (Effect::Update, "an object that it uses was lost".into())
                }
                None => (Effect::Update, "its last update failed".into()),
            };
            Outlook::new(effect, Some(record), why)
        }
    }
}

impl<'a> Outlook<'a> {
    fn new(effect: Effect, record: Option<&'a Row<Resource>>, reason: impl ToString) -> Self {
        let reason = reason.to_string();
        Self {
            effect,
            record,
            reason,
        }
    }

    /// What references could read of the resource, if that is known now.
    fn target(&self, view: &'a View, definition: &'a Definition) -> Option<Target<'a>> {
        match self.effect {
            Effect::Keep => {
                let values = view.peek::<ResourceValues>(&self.record?.id)?;
                let target = values.target();
                let is_checked = values.lacks(&definition.attributes_read);
                let attributes = target.attributes.filter(|_| !is_checked);
                Some(Target {
                    attributes,
                    ..target
                })
            }
            Effect::Adopt => Some(Target {
                physical_id: definition.external_id.as_ref(),
                attributes: None,
                secrecy: definition.secrecy,
            }),
            _ => None,
        }
    }
}
