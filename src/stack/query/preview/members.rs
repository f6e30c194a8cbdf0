//! What a request would do for one resource that the host serves.

use super::diff::Foreseen;
use super::entry::Effect;
use crate::stack::converge::{Candidates, EXTERNAL_ID_CHANGED, Route};
use crate::stack::template::Definition;
use crate::stack::{Phase, Resource, ResourceValues};
use crate::store::Row;

pub(super) struct Outlook {
    pub(super) effect: Effect,
    pub(super) record: Option<Row<Resource>>,
    pub(super) reason: String,
}

pub(super) fn foresee(
    to: &Definition,
    candidates: &Candidates<'_>,
    foreseen: &Foreseen,
    is_equal: impl Fn(&ResourceValues) -> bool,
) -> Outlook {
    let make = to
        .external_id
        .as_ref()
        .map_or(Effect::Create, |_| Effect::Adopt);
    match candidates.route(&[], |values| foreseen.awaited.is_none() && is_equal(values)) {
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
                () if *old.resolved() != to.resource_type => format!("it was a {}", old.resolved()),
                () if old.notes.owner != candidates.owner => "its owner is replaced".into(),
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
                Some(name) => (Effect::Unknown, depends_on(name)),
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

pub(super) fn depends_on(name: &str) -> String {
    format!("depends on the result for {name:?}")
}

impl Outlook {
    pub(super) fn new(
        effect: Effect,
        record: Option<&Row<Resource>>,
        reason: impl ToString,
    ) -> Self {
        Self {
            effect,
            record: record.cloned(),
            reason: reason.to_string(),
        }
    }
}
