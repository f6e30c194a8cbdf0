//! Compares a preview with what its request then does.

use std::collections::BTreeSet;

use super::model::is_within;
use super::model::{Answer, Claim, Direction, Ledger, Listed, Listing, Role};
use super::state::{Judge, TrackedStack};
use crate::testing::FindingKind::Mispreviewed;
use crate::testing::{Cloud, Finding};
use crate::{ActionId, ActionKind, Effect, Phase, Preview, PreviewEntry, Progress};
use crate::{StackId, View};

/// A preview that is kept for comparison with what its request then does. [`Cloud::expect`] returns
/// one. The cloud must be [told](Cloud::tell) about the stack's requests.
///
/// Each entry for an object must come true or be [unknown](Effect::Unknown), and each action must
/// have an entry. A preview assumes that updates succeed in place and that creates give new ids. If
/// the cloud answers otherwise, only the entries that depend on that answer are excused.
#[derive(Clone, Debug)]
#[must_use]
pub struct PreviewCheck {
    stack: StackId,
    preview: Preview,
    before: Listing,
    /// The number of the stack's traversal before the request.
    traversal: usize,
    /// The actions that had ended at the time of the preview.
    ended: BTreeSet<ActionId>,
    /// The actions that were in flight at that time.
    in_flight: BTreeSet<ActionId>,
}

impl Cloud {
    /// Keeps the preview of a request that is about to be made, to compare later with what
    /// happened.
    pub fn expect(&self, view: &View, stack: &StackId, preview: Preview) -> PreviewCheck {
        let Judge { stacks, ledger, .. } = self.stack_judge();
        let is_open = |id: &ActionId| ledger.claims.get(id).is_some_and(|claim| claim.is_open);
        let (in_flight, ended) = ledger.claims.keys().copied().partition(is_open);
        PreviewCheck {
            stack: *stack,
            preview,
            before: Listing::read(view, stack),
            traversal: (stacks.get(stack)).map_or(0, |tracked| tracked.traversal.number),
            ended,
            in_flight,
        }
    }
}

impl PreviewCheck {
    /// Compares the preview with what happened. Call this after the request has ended and the cloud
    /// has [checked](Cloud::check) the final state. The comparison is skipped if an action has
    /// failed since the preview. Do not call this for a request that was cancelled or timed out.
    ///
    /// # Errors
    ///
    /// [`Mispreviewed`].
    pub fn check(&self, cloud: &Cloud) -> Result<(), Finding> {
        let Judge { stacks, ledger, .. } = cloud.stack_judge();
        let Some(tracked) = stacks.get(&self.stack) else {
            return Ok(());
        };
        let since = (ledger.claims.iter())
            .filter(|(id, claim)| claim.stack == self.stack && !self.ended.contains(id));
        let all = Vec::from_iter(since.clone().map(|(_, claim)| claim));
        let has_result =
            |claim: &&Claim| !matches!(claim.answer, None | Some(Answer::Failed | Answer::Busy));
        if !all.iter().all(has_result) {
            return Ok(());
        }
        let new = since.filter(|(id, _)| !self.in_flight.contains(id));
        let comparison = Comparison {
            check: self,
            tracked,
            ledger,
            new: new.map(|(_, claim)| claim).collect(),
            surprises: all
                .iter()
                .copied()
                .filter(|claim| claim.is_surprise())
                .collect(),
            all,
        };
        comparison.run()
    }
}

struct Comparison<'a> {
    check: &'a PreviewCheck,
    tracked: &'a TrackedStack,
    ledger: &'a Ledger,
    /// `all` has the actions that have ended since the preview. `new` has only those that were also
    /// claimed after the preview.
    all: Vec<&'a Claim>,
    new: Vec<&'a Claim>,
    /// The actions whose answers no preview can know.
    surprises: Vec<&'a Claim>,
}

impl Comparison<'_> {
    fn run(&self) -> Result<(), Finding> {
        let entries = self.check.preview.entries();
        let says = |effect| entries.iter().any(|entry| entry.effect() == effect);
        let has_failed = (self.tracked.phase)
            .is_some_and(|phase| phase.progress == Progress::Failed)
            || self.has_rolled_back_by_itself();
        if has_failed {
            let is_foreseen = says(Effect::Fail) || says(Effect::Unknown);
            let is_held = !self.ledger.adopted.is_empty();
            return self.unless(is_foreseen || is_held || !self.surprises.is_empty(), || {
                "the request fails unforeseen: no entry says so".into()
            });
        }
        self.unless(!says(Effect::Fail) || !self.surprises.is_empty(), || {
            "the request does not fail: an entry says that it would".into()
        })?;
        for entry in entries {
            let record = entry.resource().and_then(|id| self.check.before.record(id));
            let is_true = self.comes_true(entry, record) || self.is_excused(entry.path(), record);
            self.unless(is_true, || {
                format!(
                    "an entry says {}, wrongly: {}",
                    entry.effect(),
                    entry.path()
                )
            })?;
        }
        for claim in self
            .new
            .iter()
            .filter(|claim| claim.kind != ActionKind::Check)
        {
            let record = self.check.before.record(&claim.record);
            let is_foreseen = entries.iter().any(|entry| self.foresees(entry, claim));
            let is_new = record.is_none_or(|record| record.state == Phase::INIT_COMPLETE);
            let is_unnamed = is_new && self.is_in_unknown_group(&claim.path);
            self.unless(
                is_foreseen || is_unnamed || self.is_excused(&claim.path, record),
                || format!("no entry foresees the {}: {}", claim.kind, claim.path),
            )?;
        }
        Ok(())
    }

    fn has_rolled_back_by_itself(&self) -> bool {
        self.tracked.traversal.number > self.check.traversal + 1
    }

    fn unless(&self, holds: bool, what: impl FnOnce() -> String) -> Result<(), Finding> {
        Mispreviewed.unless(holds, || format!("{}, in\n{}", what(), self.check.preview))
    }

    fn comes_true(&self, entry: &PreviewEntry, record: Option<&Listed>) -> bool {
        let is_object = self
            .tracked
            .evaluation
            .expected_objects
            .contains_key(entry.path());
        let is_object = match (entry.effect(), record) {
            (Effect::Create | Effect::Replace, _) | (_, None) => {
                is_object && !entry.resource_type().contains(['.', ':'])
            }
            (_, Some(record)) => record.role == Role::Object,
        };
        if !is_object {
            return true;
        }
        let is_own = |claim: &&&Claim| Some(&claim.record) == entry.resource();
        let is_updated =
            (self.new.iter().filter(is_own)).any(|claim| claim.kind == ActionKind::Update);
        let is_create =
            |claim: &&Claim| claim.kind == ActionKind::Create && claim.path == entry.path();
        let is_deleted =
            record.is_some_and(|record| self.all.iter().any(|claim| claim.deletes(record)));
        let is_listed =
            record.is_some_and(|record| self.tracked.listing.record(&record.id).is_some());
        let object = record.and_then(|record| record.object.as_ref());
        let is_shared = object.is_some_and(|id| self.check.before.of_object(id).count() > 1);
        let was_busy = record.is_some_and(|record| record.state.is_in_progress());
        match entry.effect() {
            Effect::Keep => !is_updated && !is_deleted && (is_listed || is_shared),
            // A create that was in flight may have had older values.
            Effect::Create | Effect::Replace => {
                self.all.iter().any(is_create) && (!is_updated || was_busy)
            }

            Effect::Update => self
                .all
                .iter()
                .filter(is_own)
                .any(|claim| claim.kind == ActionKind::Update),
            Effect::Delete => is_deleted,
            Effect::Retain => !is_updated && !is_deleted && !is_listed,
            Effect::Forget => !is_listed && (!is_deleted || is_shared || was_busy),
            Effect::Adopt | Effect::Unknown | Effect::Fail => true,
        }
    }

    fn foresees(&self, entry: &PreviewEntry, claim: &Claim) -> bool {
        let record = entry.resource().and_then(|id| self.check.before.record(id));
        match (entry.effect(), claim.kind) {
            (Effect::Unknown, _) => is_within(&claim.path, entry.path()),
            (Effect::Create | Effect::Replace, ActionKind::Create) => claim.path == entry.path(),
            (Effect::Update | Effect::Create | Effect::Replace, ActionKind::Update) => {
                entry.resource() == Some(&claim.record)
            }
            (Effect::Delete | Effect::Replace, ActionKind::Delete) => {
                record.is_some_and(|record| claim.deletes(record))
            }
            _ => false,
        }
    }

    fn is_in_unknown_group(&self, path: &str) -> bool {
        let mut groups = self.tracked.evaluation.groups.iter();
        groups.any(|group| group.reads_list && is_within(path, &group.path))
    }

    /// Whether the fate of a path, or of one of its records, depends on an answer that no preview
    /// can know.
    fn is_excused(&self, path: &str, record: Option<&Listed>) -> bool {
        let object = record.and_then(|record| {
            let mut own = self.all.iter().filter(|claim| claim.record == record.id);
            (record.object.as_deref()).or_else(|| own.find_map(|claim| claim.object.as_deref()))
        });
        let expected = self.tracked.evaluation.expected_objects.get(path);
        self.surprises.iter().any(|surprise| {
            // After a surprise, the path has another object or other attributes, which affects its
            // dependents.
            let served = self.tracked.evaluation.expected_objects.get(&surprise.path);
            let served = served.and_then(|expected| expected.served_by.as_ref());
            let waits = |id| expected.is_some_and(|expected| expected.waits_for.contains(id));
            let is_downstream =
                served.is_some_and(|(_, id)| waits(id)) || surprise.object.iter().any(waits);
            // The surprising action's object may stay although it was to be deleted, and so may all
            // that it uses.
            let held = self.ledger.may_be_used_by(surprise.object.as_deref());
            let adopted = self.ledger.adopted.iter().map(|(id, _)| id.as_str());
            let mut kept = self.ledger.may_be_used_by(adopted.clone());
            kept.extend(adopted);
            let is_adopted = surprise
                .object
                .as_deref()
                .is_some_and(|id| kept.contains(id));
            let may_stay = surprise.reuses_id
                || is_adopted
                || self.tracked.traversal.direction != Direction::Forward;
            let is_upstream = may_stay && object.is_some_and(|id| held.contains(id));
            let is_same =
                surprise.path == path || (object.is_some() && object == surprise.object.as_deref());
            is_same || is_downstream || is_upstream
        })
    }
}

impl Claim {
    fn is_surprise(&self) -> bool {
        self.reuses_id || self.answer != Some(Answer::Done)
    }

    fn deletes(&self, record: &Listed) -> bool {
        let has_object = record.object.is_some() && self.object == record.object;
        self.kind == ActionKind::Delete && (self.record == record.id || has_object)
    }
}
