//! A naive model of all that a backup holds, and of the hooks that it calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::fleet::{TaskId, TaskState};
use orchstate::{ApplicationName, HookKind, Snapshot, Timestamp, UnitId};

use crate::secrets::{Secrets, Window, manages};

const REPEAT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub secrets: Secrets,
    pub tasks: BTreeMap<TaskId, Task>,
    pub units: BTreeMap<UnitId, Unit>,
    /// The one value in each application's leader settings.
    pub leader_settings: BTreeMap<ApplicationName, String>,
    pub period: Option<Duration>,
    pub period_set_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub unit: UnitId,
    /// Its parameter, which no other task of any history has.
    pub mark: String,
    pub parallel: bool,
    pub state: TaskState,
    pub result: Option<String>,
    pub log: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub installed: bool,
    pub stopped: bool,
    /// When it finished `start` or its last `update-status`.
    pub reported_at: Option<Timestamp>,
    pub ports: BTreeSet<String>,
    pub version: String,
    /// The leader's value that it last wrote or was told of.
    pub heard: Option<String>,
    pub claim: Option<Claim>,
}

/// What was so when a unit claimed its last hook.
#[derive(Clone, Debug)]
pub struct Claim {
    pub at: Timestamp,
    pub latest_revision: u64,
    pub leader_value: Option<String>,
}

/// Whether to list the hooks that the docs allow, or only those that they promise.
#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    May,
    Must,
}

impl Model {
    /// Follows the engine in which units and applications exist.
    pub fn prune(&mut self, view: &Snapshot) {
        self.secrets.prune(view);
        self.leader_settings
            .retain(|name, _| view.application(name).is_ok());
        self.units.retain(|unit, _| view.unit(unit).is_ok());
        for unit in view.units() {
            self.units.entry(unit.id().clone()).or_default();
        }
        for task in self.tasks.values_mut() {
            if !task.state.is_finished() && view.unit(&task.unit).is_err() {
                task.state = TaskState::Cancelled;
            }
        }
    }

    pub fn note_claim(&mut self, unit: &UnitId, kind: &HookKind, now: Timestamp) {
        let secret = kind.secret().and_then(|id| self.secrets.0.get(id));
        self.units.get_mut(unit).unwrap().claim = Some(Claim {
            at: now,
            latest_revision: secret.map_or(0, |secret| secret.latest()),
            leader_value: self.leader_settings.get(unit.application()).cloned(),
        });
    }

    /// Counts a hook as done, after its writes. The view is the one from before its report.
    pub fn note_finish(&mut self, view: &Snapshot, id: &UnitId, kind: &HookKind, now: Timestamp) {
        let unit = self.units.get_mut(id).unwrap();
        let claim = unit.claim.clone().unwrap();
        let again = Window {
            may: claim.at + REPEAT,
            must: now + REPEAT,
        };
        let secret = kind.secret().and_then(|id| self.secrets.0.get_mut(id));
        match (kind, secret) {
            (HookKind::Install, _) => unit.installed = true,
            (HookKind::Stop | HookKind::Remove, _) => unit.stopped = true,
            (HookKind::Start | HookKind::UpdateStatus, _) => unit.reported_at = Some(now),
            (HookKind::LeaderSettingsChanged, _)
                if unit.heard.as_ref() != self.leader_settings.get(id.application()) =>
            {
                unit.heard = claim.leader_value;
            }
            (HookKind::SecretChanged { .. }, Some(secret)) => {
                if let Some(reader) = secret.readers.get_mut(id) {
                    reader.told = reader.told.max(claim.latest_revision);
                }
            }
            (HookKind::SecretRotate { secret: id }, Some(secret)) => {
                secret.rotate_again = view
                    .secret(id)
                    .unwrap()
                    .next_rotation()
                    .map(|time| (time, again));
            }
            (HookKind::SecretExpired { revision, .. }, Some(secret)) => {
                if let Some(revision) = secret.revisions.get_mut(revision)
                    && revision.expires.is_some_and(|time| time <= claim.at)
                {
                    revision.expired_again = Some(again);
                }
            }
            (HookKind::SecretRemove { revision, .. }, Some(secret)) => {
                if let Some(revision) = secret.revisions.get_mut(revision) {
                    revision.told_obsolete = true;
                }
            }
            _ => {}
        }
    }

    /// The secret hooks of a unit that is Alive, installed and without a failed hook.
    pub fn secret_hooks(
        &self,
        view: &Snapshot,
        unit: &UnitId,
        now: Timestamp,
        due: Due,
    ) -> Vec<HookKind> {
        let has_come = |again: Window| {
            now >= if due == Due::May {
                again.may
            } else {
                again.must
            }
        };
        let mut hooks = Vec::new();
        for (&id, secret) in &self.secrets.0 {
            let newest = if due == Due::May {
                secret.highest
            } else {
                secret.latest()
            };
            if secret
                .readers
                .get(unit)
                .is_some_and(|reader| reader.told < newest)
            {
                hooks.push(HookKind::SecretChanged { secret: id });
            }
            if !manages(view, Some(unit), &secret.owner) {
                continue;
            }
            if let Some(scheduled) = view.secret(&id).unwrap().next_rotation()
                && scheduled <= now
                && secret
                    .rotate_again
                    .is_none_or(|(time, again)| time != scheduled || has_come(again))
            {
                hooks.push(HookKind::SecretRotate { secret: id });
            }
            for (&number, revision) in &secret.revisions {
                if revision.expires.is_some_and(|time| time <= now)
                    && revision.expired_again.is_none_or(has_come)
                {
                    hooks.push(HookKind::SecretExpired {
                        secret: id,
                        revision: number,
                    });
                }
                if secret.is_obsolete(number) && !revision.told_obsolete {
                    hooks.push(HookKind::SecretRemove {
                        secret: id,
                        revision: number,
                    });
                }
            }
        }
        hooks
    }

    /// A change of the period starts the count again.
    pub fn status_is_owed(&self, unit: &UnitId, now: Timestamp) -> bool {
        let set = self.period.zip(self.period_set_at);
        self.status_is_due(unit, now) && set.is_some_and(|(period, since)| since + period <= now)
    }

    pub fn status_is_due(&self, unit: &UnitId, now: Timestamp) -> bool {
        self.period
            .zip(self.units[unit].reported_at)
            .is_some_and(|(period, since)| since + period <= now)
    }
}
