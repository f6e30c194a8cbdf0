//! The invariants of queues.

use std::collections::BTreeSet;

use super::entry::{Entry, Lane, Rank, Stage};
use super::tally::Tally;
use crate::store::{Audit, View};
use crate::work::Due;

pub(crate) fn audit(view: &View, audit: &mut Audit) {
    let mut numbers = BTreeSet::new();
    for tally in view.rows::<Tally>() {
        let mut require = |holds, rule| audit.require::<Tally>(tally, holds, rule);
        require(numbers.insert(tally.number), "no two queues share a number");
        let entries = |lane| Entry::ranked_from(view, tally.number, lane, Rank::FIRST);
        let lanes = [Lane::Waiting, Lane::Delayed, Lane::Claimed, Lane::Parked];
        let is_counted = lanes
            .into_iter()
            .all(|lane| entries(lane).count() == tally.count(lane));
        require(is_counted, "it counts its queue's entries");
        let places = Vec::from_iter(entries(Lane::Waiting).map(|entry| entry.stage));
        let is_in_line = |stage: &Stage| matches!(stage, Stage::Waiting(place) if (tally.front..=tally.back).contains(place));
        let are_apart = places.is_sorted_by(|one, next| one != next);
        require(
            are_apart && places.iter().all(is_in_line),
            "each waiting key has a place of its own in the line",
        );
        let ends = lanes
            .into_iter()
            .flat_map(entries)
            .filter_map(|entry| entry.stage.end())
            .count();
        let timed = tally.timed(view).into_iter().flatten().count();
        require(
            timed == ends,
            "each lease and delay is on a scale of its queue",
        );
        require(
            Due::of(view, tally.name.0.due(), &tally.name.1).is_some() == (ends > 0),
            "it has a deadline just while a lease or a delay runs",
        );
    }
    for entry in view.rows::<Entry>() {
        audit.require::<Entry>(entry, numbers.contains(&entry.queue), "its queue exists");
    }
}
