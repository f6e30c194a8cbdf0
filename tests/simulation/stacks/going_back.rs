//! How the judge of stacks follows a return to a backup.
//!
//! The kit's cloud and its judge are one value, so a backup holds a copy of both. The lost history's work is then laid
//! over that copy. An object that it deleted is lost behind its stack's back. An object that it made is a *stray*, which
//! only a create from the backup may name again. Its updates are undone, since the cloud has no way to be told of them.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::testing::Cloud;
use orchstate::{Action, ActionId, ActionKind, Outcome, Resource, ResourceId, StackId, View};

use super::super::host::{Failure, Host};
use super::super::tally::{Excuse::*, Seen, Situation::*};
use super::super::time::End;
use super::{Stacks, is_in_flight};

pub struct Backup {
    cloud: Cloud,
    deadlines: BTreeMap<StackId, Option<End>>,
    /// The actions and the records that the image holds, which keep their ids.
    actions: BTreeSet<ActionId>,
    records: BTreeSet<ResourceId>,
}

/// What the judge knows of the histories that were lost.
#[derive(Default)]
pub struct Losses {
    /// The newest claim of each action in any history.
    claimed: BTreeMap<ActionId, Action>,
    /// The ids of the actions that only lost histories had.
    spent: BTreeSet<ActionId>,
    /// The actions that the restored backup holds, and that a lost history had claimed.
    inherited: BTreeSet<ActionId>,
    /// The objects that only lost histories knew, and whose records the restored backup does not hold.
    strays: BTreeSet<String>,
    /// The actions that workers had when the last history was lost.
    unreported: Vec<Action>,
}

impl Stacks {
    pub fn back_up(&self, view: &View) -> Backup {
        Backup {
            cloud: self.cloud.service.clone(),
            deadlines: self.deadlines.clone(),
            actions: view.rows::<Action>().map(|action| *action.id()).collect(),
            records: view.rows::<Resource>().map(|record| *record.id()).collect(),
        }
    }

    pub fn go_back(&mut self, host: &mut Host, backup: &Backup) {
        self.deliver_all();
        let lost = std::mem::replace(&mut self.cloud.service, backup.cloud.clone());
        let (losses, seen) = (&mut self.losses, &mut host.seen);
        for (id, then) in backup.cloud.objects() {
            match lost.objects().get(id) {
                Some(now) => {
                    _ = seen.excuses(
                        now.properties != then.properties,
                        LostHistorysUpdateOfAnObjectUndone,
                    )
                }
                // An earlier return to a backup has left it running.
                None if losses.strays.contains(id) => {}
                None => {
                    self.cloud.service.lose(id);
                    seen.note(ObjectDeletedByALostHistory);
                }
            }
        }
        losses.strays.extend(lost.objects().keys().cloned());
        let creates = losses
            .claimed
            .values()
            .filter(|action| backup.records.contains(action.resource()));
        let known = BTreeSet::from_iter(creates.filter_map(Cloud::object_of));
        (losses.strays)
            .retain(|id| !known.contains(id) && !backup.cloud.objects().contains_key(id));
        seen.note_if(!losses.strays.is_empty(), ObjectLeftByALostHistory);

        (losses.inherited, losses.spent) = losses
            .claimed
            .keys()
            .partition(|id| backup.actions.contains(id));
        losses.unreported = Vec::from_iter(self.held.keys().map(|id| losses.claimed[id].clone()));
        losses.unreported.extend(self.last_reported.take());
        self.held.clear();
        self.deadlines = backup.deadlines.clone();
    }
}

impl Losses {
    /// No new action has the id of a lost one, or touches a stray. An action that keeps its id stays the same work.
    pub fn judge_claim(&mut self, action: &Action, seen: &mut Seen) {
        assert!(
            !self.spent.contains(action.id()),
            "the id of {action:?} repeats"
        );
        let object = Cloud::object_of(action);
        let is_stray = object.is_some_and(|id| self.strays.contains(&id));
        assert!(!is_stray, "{action:?} is for an object of a lost history");
        if let Some(earlier) = self.claimed.insert(*action.id(), action.clone()) {
            let work = |action: &Action| -> (ActionKind, ResourceId) {
                (action.kind(), *action.resource())
            };
            assert_eq!(work(&earlier), work(action), "the id of {action:?} repeats");
        }
        seen.note_if(
            self.inherited.contains(action.id()),
            ActionOfABackupDoneAgain,
        );
    }

    pub fn was_delete_claimed(&self, object: &str) -> bool {
        (self.claimed.values()).any(|action| {
            action.kind() == ActionKind::Delete && action.physical_id() == Some(object)
        })
    }

    pub fn repeat_reports(&self, host: &mut Host) {
        for action in &self.unreported {
            let is_same = is_in_flight(&host.view(), action);
            if !host
                .seen
                .excuses(is_same, LostActionWasClaimedAgainAsTheSameAttempt)
            {
                let result = host.commit(|tx| {
                    tx.report_attempt(action.id(), action.attempt(), Outcome::failed("lost"))
                });
                assert!(
                    matches!(result, Err(Failure::Refused(_))),
                    "{action:?} is of a lost history, and counts"
                );
                host.seen.note(ActionOfALostHistoryRefused);
            }
        }
    }
}
