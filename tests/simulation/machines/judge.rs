//! A provisioner's commits, each held against the judge's record of starts, labels and instances.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::{Label, Start};
use orchstate::{Blocker, Error, FleetError, InstanceId, MachineId, View};

use super::super::addresses::{self, Address};
use super::super::host::{Failure, Host};
use super::super::tally::{Excuse::*, Situation::*};
use super::super::time::{End, Scale};
use super::LEASE;

/// It survives a crash, and a backup holds a copy.
#[derive(Clone, Default)]
pub struct Judge {
    /// Each machine's newest start.
    newest: BTreeMap<MachineId, Attempt>,
    /// The labels of the starts that led to this state, including those from before a backup that it went back to.
    known: BTreeSet<Label>,
    /// The labels that the state has given since it last went back to a backup.
    given: BTreeSet<Label>,
    /// The labels of the instances that the state has recorded or adopted.
    recorded: BTreeSet<Label>,
}

#[derive(Clone)]
struct Attempt {
    label: Label,
    number: u32,
    /// The end of its lease, or of its backoff once it has failed. No other start may come earlier.
    until: End,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Claimed,
    Failed,
    /// A return to a backup has ended its claim. That counts as a failure only if its lease had ended before.
    Released {
        may_have_lapsed: bool,
    },
}

impl Judge {
    /// The state that starts from a backup has given no label, and has no start in flight.
    pub fn begin_history(&mut self, host: &Host) {
        self.given.clear();
        for attempt in self
            .newest
            .values_mut()
            .filter(|attempt| attempt.stage == Stage::Claimed)
        {
            let may_have_lapsed = host.time.is_over(attempt.until) != Some(false);
            attempt.stage = Stage::Released { may_have_lapsed };
        }
    }

    /// Whether a label is from before the last return to a backup.
    pub fn is_disowned(&self, label: &Label) -> bool {
        !self.given.contains(label)
    }

    /// A machine gets a start only while it needs one, and only after its last lease or backoff.
    pub fn note_claim(&mut self, host: &mut Host, start: &Start) {
        let (view, id) = (host.view(), start.machine());
        assert!(needs_instance(&view, id));
        assert!(
            (id.parent()).is_none_or(|parent| view.machine(&parent).unwrap().instance().is_some())
        );
        self.known.insert(start.label().clone());
        self.given.insert(start.label().clone());
        let attempt = Attempt {
            label: start.label().clone(),
            number: start.attempt(),
            until: host.lease_of(LEASE),
            stage: Stage::Claimed,
        };
        let Some(earlier) = self.newest.insert(id.clone(), attempt) else {
            return assert_eq!(start.attempt(), 1);
        };
        if let Stage::Released { may_have_lapsed } = earlier.stage {
            let may_count = host
                .seen
                .excuses(may_have_lapsed, ReleasedStartMayHaveLapsed);
            assert!(
                (earlier.number..=earlier.number + u32::from(may_count)).contains(&start.attempt())
            );
            return host.seen.note(StartOfABackupOfferedAgain);
        }
        let is_over = host.is_over(earlier.until, StartsLeaseOrBackoffMayBeOver);
        assert!(is_over != Some(false), "{start:?} comes too early");
        assert_eq!(start.attempt(), earlier.number + 1);
        host.seen.note(match earlier.stage {
            Stage::Failed => StartRepeatedAfterBackoff,
            _ => StartTakenOverAfterItsLease,
        });
    }

    /// A start that is still running backs off, and the failure of any other changes nothing.
    pub fn fail(&mut self, host: &mut Host, start: &Start) {
        let (before, id) = (host.view(), start.machine());
        let attempt = self.newest.get_mut(id).filter(|attempt| {
            attempt.label == *start.label()
                && attempt.stage == Stage::Claimed
                && needs_instance(&before, id)
        });
        let is_over = (attempt.as_ref()).map_or(Some(true), |attempt| {
            host.is_over(attempt.until, StartsLeaseOrBackoffMayBeOver)
        });
        let failed = host.must(|tx| {
            tx.fail_start(start, "no quota")?;
            Ok((tx.now(), tx.blockers(id).unwrap_or_default()))
        });
        let Some((now, waits)) = failed else { return };
        assert!(
            is_over.is_none_or(|is_over| is_over != host.has_written),
            "{start:?} fails: {waits:?}"
        );
        if let Some(attempt) = attempt.filter(|_| host.has_written) {
            let Blocker::StartFailed {
                reason,
                until: Some(until),
            } = &waits[0]
            else {
                panic!("machine {id} does not back off: {waits:?}");
            };
            assert!(reason == "no quota" && *until > now);
            (attempt.until, attempt.stage) =
                (host.period_of(Scale::Passed, *until - now), Stage::Failed);
        }
    }

    /// The address is written first, so that a refusal has something to undo.
    pub fn record(&mut self, host: &mut Host, start: &Start, instance: &InstanceId) {
        let (before, id) = (host.view(), start.machine());
        let is_adopted = (before.machine(id))
            .is_ok_and(|row| row.life().is_alive() && row.instance() == Some(instance));
        let result = host.commit(|tx| {
            tx.atomically(|tx| {
                addresses::put(tx, Address::first(id))?;
                tx.set_provisioned(id, instance, start.nonce())
            })
        });
        let is_known = self.known.contains(start.label());
        let is_wanted = is_adopted || (is_known && needs_instance(&before, id));
        assert_eq!(
            matches!(result, Err(Failure::Refused(_))),
            !is_wanted,
            "{start:?}: {result:?}"
        );
        host.seen.note_if(is_adopted, AdoptedInstanceRecorded);
        match &result {
            Ok(()) => self.note_recorded(host, start.label()),
            Err(Failure::Refused(error)) => host.seen.note(match error {
                _ if !is_known => StartOfALostHistoryRefused,
                Error::Fleet(FleetError::AlreadyProvisioned { .. }) => ProvisionerLostTheRace,
                _ => MachineDiedWhileStarting,
            }),
            Err(Failure::Lost) => {}
        }
    }

    /// Gives the instances to stop. The host's own rows follow the machines in the same transaction.
    pub fn reconcile(
        &mut self,
        host: &mut Host,
        listing: Vec<(InstanceId, Label)>,
    ) -> Vec<(InstanceId, Label)> {
        let plan = host.must(|tx| {
            let preview = tx.provisioner_plan(listing.clone());
            let plan = tx.reconcile_instances(listing)?;
            assert_eq!(plan, preview);
            for instance in plan.adopt() {
                addresses::put(tx, Address::first(plan.label_of(instance).machine()))?;
            }
            (plan.remove().iter()).try_for_each(|machine| addresses::remove(tx, machine))?;
            Ok(plan)
        });
        let plan = plan.unwrap_or_default();
        let labels = |instances: &[InstanceId]| {
            Vec::from_iter(instances.iter().map(|id| plan.label_of(id).clone()))
        };
        for label in labels(plan.adopt()) {
            assert!(
                self.known.contains(&label),
                "{label} is of a lost history, and is adopted"
            );
            self.note_recorded(host, &label);
            host.seen.note(InstanceAdopted);
            host.seen
                .note_if(self.is_disowned(&label), InstanceOfABackupsStartAdopted);
        }
        for label in labels(plan.unknown()) {
            assert!(
                self.is_disowned(&label),
                "{label} is this history's, and is unknown"
            );
            host.seen.note(InstanceOfALostHistoryUnknown);
        }
        for label in labels(plan.stop()) {
            assert!(
                !needs_instance(&host.view(), label.machine()),
                "{label} is stopped, and its machine needs an instance"
            );
            let is_own = !self.is_disowned(&label) || self.recorded.contains(&label);
            assert!(
                is_own,
                "{label} may serve a lost history, and is stopped unasked"
            );
        }
        host.ledger.rows.retain(|id, _| !plan.remove().contains(id));
        plan.stop()
            .iter()
            .cloned()
            .zip(labels(plan.stop()))
            .collect()
    }

    /// Each backoff that the state shows ends when it should by true time.
    pub fn check_backoffs(&self, host: &Host, view: &View) {
        let failed = self
            .newest
            .iter()
            .filter(|(_, attempt)| attempt.stage == Stage::Failed);
        for (id, attempt) in failed.filter(|(id, _)| needs_instance(view, id)) {
            let shown = view
                .blockers(id)
                .unwrap()
                .into_iter()
                .find_map(|blocker| match blocker {
                    Blocker::StartFailed { until, .. } => until,
                    _ => None,
                });
            let shown = shown.unwrap_or(host.time.host.now());
            host.time.check_shown(
                format_args!("the backoff of machine {id}"),
                shown,
                attempt.until,
            );
        }
    }

    fn note_recorded(&mut self, host: &mut Host, label: &Label) {
        host.ledger.put(Address::first(label.machine()));
        self.recorded.insert(label.clone());
    }
}

fn needs_instance(view: &View, id: &MachineId) -> bool {
    (view.machine(id)).is_ok_and(|row| row.life().is_alive() && row.instance().is_none())
}
