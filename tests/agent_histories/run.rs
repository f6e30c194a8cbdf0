//! Takes each step on the engine and on the model.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use orchstate::fleet::{
    Address, AddressScope, Charm, SecretOwner, SecretSpec, TaskSpec, TaskState,
};
use orchstate::testing::ManualClock;
use orchstate::{
    ApplicationName, ApplicationSpec, Endpoint, Error, MachineSpec, Nonce, Snapshot, State,
    Transaction, UnitId,
};
use serde_json::json;

use crate::agents::Running;
use crate::judge::{Watchers, assert_hidden};
use crate::model::{Model, Task};
use crate::secrets::{Change, Edit, Grant, Made, Verdict};
use crate::steps::{Call, End, Request, Step, Verb};

pub const MAX_UNITS: usize = 9;
/// Every text that must stay out of events, errors and `Debug` output starts with this.
pub const HIDDEN: &str = "hush-";
const APPLICATIONS: [&str; 3] = ["db", "web", "log"];
const LEADERSHIP: Duration = Duration::from_secs(900);

pub struct Run {
    pub state: State,
    pub clock: ManualClock,
    pub model: Model,
    pub running: BTreeMap<UnitId, Running>,
    pub watchers: Watchers,
    /// The marks of all tasks that were ever claimed, in lost histories too.
    pub tasks_run: BTreeSet<String>,
    /// How many batches have passed each unit over while it could have been served.
    pub passed_over: BTreeMap<UnitId, usize>,
    /// What has happened, for the report of a failure.
    pub trail: Vec<String>,
    backup: Option<(Vec<u8>, Model)>,
    marks: u64,
}

impl Run {
    /// Starts with related, settled applications on three machines, and a secret of the model's.
    pub fn new() -> Self {
        let clock = ManualClock::new();
        let state = clock.builder().build().unwrap();
        let mut run = Self {
            watchers: Watchers::new(&state),
            state,
            clock,
            model: Model::default(),
            running: BTreeMap::new(),
            tasks_run: BTreeSet::new(),
            passed_over: BTreeMap::new(),
            trail: Vec::new(),
            backup: None,
            marks: 0,
        };
        for number in 0..3 {
            let spec = MachineSpec::new("ubuntu@24.04");
            run.attempt(|tx| tx.inject_machine(spec, format!("i-{number}"), &Nonce::random()))
                .unwrap();
        }
        use Request::*;
        for (request, one, other) in [
            (Deploy, 0, 0),
            (Deploy, 1, 0),
            (Deploy, 2, 0),
            (AddUnit, 0, 0),
            (AddUnit, 0, 1),
            (AddUnit, 1, 0),
            (AddUnit, 1, 2),
            (Relate, 0, 0),
            (Relate, 1, 0),
            (Elect, 0, 0),
            (AddSecret, 0, 0),
            (GrantSecret, 0, 1),
        ] {
            run.take(&Step::Ask(request, one, other));
        }
        run.work(45);
        // A start that was refused would let every history pass without testing anything.
        assert_eq!(
            (run.view().units().count(), run.view().relations().count()),
            (6, 3)
        );
        // The leader of `db` shares a secret that expires and rotates, and `web/0` reads both secrets.
        for (unit, calls) in [
            (0, [Call(Verb::Add, 1, 15), Call(Verb::Grant, 1, 4)]),
            (4, [Call(Verb::Get, 1, 0), Call(Verb::Get, 2, 0)]),
        ] {
            let (calls, end) = (calls.into(), Some(End::Succeeds));
            run.take(&Step::Act {
                unit,
                leased: false,
                calls,
                end,
            });
        }
        run
    }

    pub fn take(&mut self, step: &Step) {
        if !matches!(step, Step::Act { .. }) {
            self.trail.push(format!("{step:?}"));
        }
        match *step {
            Step::Ask(request, one, other) => _ = self.ask(request, one, other),
            Step::Wait { seconds } => {
                self.clock.advance(Duration::from_secs(seconds));
                while self.attempt(|tx| tx.expire()).unwrap() > 0 {}
                self.end_overdue_hooks();
            }
            Step::Act {
                unit,
                leased,
                ref calls,
                end,
            } => _ = self.act(unit, leased, calls, end),
            Step::ClaimBatch { limit, leased } => _ = self.claim_batch(limit, leased),
            Step::Report { hook, end } => {
                if let Some(unit) = pick(self.running.keys().cloned(), hook) {
                    self.report(&unit, end);
                }
            }
            Step::Work { hooks } => _ = self.work(hooks),
            Step::Flood { unit } => _ = self.flood(unit),
            Step::Release => {
                assert_eq!(
                    self.attempt(|tx| tx.release_hooks()),
                    Some(self.running.len())
                );
                self.lose_hooks(|_| true);
            }
            Step::Restart => _ = self.state.restore(self.image().as_slice()).unwrap(),
            Step::TakeBackup => self.backup = Some((self.image(), self.model.clone())),
            Step::RestoreBackup => self.restore_backup(),
        }
        self.check();
    }

    pub fn view(&self) -> Snapshot {
        self.state.snapshot()
    }

    /// A hidden text that has not been used before.
    pub fn mark(&mut self) -> String {
        self.marks += 1;
        format!("{HIDDEN}{}", self.marks)
    }

    /// Runs an operation that may be refused. A refusal must leave no write, and quote nothing hidden.
    pub fn attempt<T: Debug>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Option<T> {
        let before = self.view().revision();
        let result = self.state.transact(|tx| Ok(work(tx))).unwrap();
        assert_hidden(&format!("{result:?}"));
        if let Err(error) = &result {
            assert_hidden(&error.to_string());
            assert_eq!(self.view().revision(), before, "{error} left writes");
            self.trail.push(format!("    refused: {error}"));
        }
        result.ok()
    }

    pub fn queue_task(&mut self, unit: &UnitId, parallel: bool) {
        let (name, mark) = (if parallel { "inspect" } else { "repair" }, self.mark());
        let id = self
            .attempt(|tx| tx.queue_task(unit, name, &json!({"mark": mark})))
            .unwrap();
        self.watchers.tasks.push_front(self.state.watch_task(&id));
        self.watchers.tasks.truncate(8);
        let task = Task {
            unit: unit.clone(),
            mark,
            parallel,
            state: TaskState::Pending,
            result: None,
            log: Vec::new(),
        };
        self.model.tasks.insert(id, task);
    }

    pub fn destroy_everything(&mut self) {
        for application in 0..APPLICATIONS.len() {
            self.take(&Step::Ask(Request::DestroyApplication, application, 0));
        }
        self.settle();
        for machine in self.view().machines() {
            self.attempt(|tx| tx.force_machine(machine.id())).unwrap();
            self.attempt(|tx| tx.remove_machine(machine.id())).unwrap();
        }
        self.check();
    }

    fn image(&self) -> Vec<u8> {
        let mut image = Vec::new();
        self.view().write_image(&mut image).unwrap();
        image
    }

    fn restore_backup(&mut self) {
        let Some((image, model)) = self.backup.clone() else {
            return;
        };
        self.state.restore_backup(image.as_slice()).unwrap();
        self.lose_hooks(|_| true);
        while self.attempt(|tx| tx.expire()).unwrap() > 0 {}
        self.model = model;
        self.passed_over.clear();
        for task in self
            .model
            .tasks
            .values_mut()
            .filter(|task| !task.state.is_finished())
        {
            task.state = TaskState::Failed;
        }
    }

    fn ask(&mut self, request: Request, one: usize, other: usize) -> Option<()> {
        let view = self.view();
        let unit = pick(view.units().map(|unit| unit.id().clone()), one);
        let machine = pick(view.machines().map(|machine| machine.id().clone()), other);
        let failed = pick(view.failed_hooks().cloned(), one);
        match request {
            Request::Deploy => self
                .attempt(|tx| tx.add_application(application_spec(one)))
                .map(drop),
            Request::AddUnit => {
                let is_alive = |id: &_| view.machine(id).unwrap().life() == orchstate::Life::Alive;
                let machine =
                    machine.filter(|id| is_alive(id) && view.units().count() < MAX_UNITS)?;
                let unit = self.attempt(|tx| tx.add_unit(&application(one % 2)))?;
                self.attempt(|tx| tx.assign_unit(&unit, &machine))
            }
            Request::Relate => {
                let (one, other) = [
                    ("web:client", "db:server"),
                    ("log:host", "db:logs"),
                    ("log:any", "web"),
                ][one % 3];
                self.attempt(|tx| tx.add_relation(one, other)).map(drop)
            }
            Request::Elect => {
                for name in (0..3).map(application) {
                    let lease = self
                        .attempt(|tx| tx.elect_leader(&name, LEADERSHIP))
                        .flatten();
                    if let Some(before) = view.lease(&name) {
                        assert_eq!(
                            lease.unwrap().holder(),
                            before.holder(),
                            "an election unseated a leader"
                        );
                    }
                }
                Some(())
            }
            Request::Lead => {
                let unit = unit?;
                self.attempt(|tx| tx.claim_leadership(&unit, LEADERSHIP / 10))
                    .map(drop)
            }
            Request::SetAddresses => {
                let machine = machine?;
                let addresses = (0..one % 3).map(|host| {
                    Address::new(format!("10.0.{}.{host}", one % 7), AddressScope::Public)
                });
                self.attempt(|tx| tx.set_addresses(&machine, addresses))
            }
            Request::SetPeriod => {
                let period = [None, Some(300), Some(2000)][one % 3].map(Duration::from_secs);
                if self.model.period != period {
                    (self.model.period, self.model.period_set_at) =
                        (period, Some(self.clock.now()));
                }
                self.attempt(|tx| tx.set_update_status_period(period))
            }
            Request::QueueTask => {
                self.queue_task(&unit?, other.is_multiple_of(3));
                Some(())
            }
            Request::CancelTask => {
                let id = pick(self.model.tasks.keys().rev().take(4).cloned(), one)?;
                let accepted = self.attempt(|tx| tx.cancel_task(&id)).is_some();
                let state = &mut self.model.tasks.get_mut(&id).unwrap().state;
                assert_eq!(
                    accepted,
                    matches!(state, TaskState::Pending | TaskState::Cancelled)
                );
                accepted.then(|| *state = TaskState::Cancelled)
            }
            Request::Retry => {
                let hook = failed?;
                self.attempt(|tx| tx.retry_hook(hook.id()))
            }
            Request::Skip => {
                let hook = failed?;
                self.attempt(|tx| tx.skip_hook(hook.id()))?;
                self.model
                    .note_finish(&view, hook.unit(), hook.kind(), self.clock.now());
                Some(())
            }
            Request::AddSecret
            | Request::UpdateSecret
            | Request::RemoveSecret
            | Request::GrantSecret
            | Request::RevokeSecret => self.ask_about_secret(request, one, other),
            Request::DestroyUnit => unit.and_then(|unit| self.attempt(|tx| tx.destroy_unit(&unit))),
            Request::ForceUnit => unit.and_then(|unit| self.attempt(|tx| tx.force_unit(&unit))),
            Request::DestroyRelation => {
                let relation = pick(view.relations(), one)?;
                self.attempt(|tx| tx.destroy_relation(relation.id()))
            }
            Request::DestroyApplication => {
                self.attempt(|tx| tx.destroy_application(&application(one)))
            }
            Request::ForceApplication => self.attempt(|tx| tx.force_application(&application(one))),
            Request::ForceMachine => {
                machine.and_then(|machine| self.attempt(|tx| tx.force_machine(&machine)))
            }
        }
    }

    fn ask_about_secret(&mut self, request: Request, one: usize, other: usize) -> Option<()> {
        let (view, content) = (self.view(), self.mark());
        let spec = SecretSpec::new().content([("password", &content)]);
        let change = Change {
            content: Some(content),
            ..Change::default()
        };
        let owned = self
            .model
            .secrets
            .0
            .iter()
            .filter(|(_, secret)| secret.owner == SecretOwner::Model);
        let chosen = pick(owned.map(|(id, secret)| (*id, secret.highest)), one);
        let grant = Grant {
            relation: None,
            application: application(other),
            unit: None,
        };
        let (id, edit) = match (request, chosen) {
            (Request::AddSecret, _) => (
                self.attempt(|tx| tx.add_secret(spec)).unwrap(),
                Edit::Add(SecretOwner::Model, change),
            ),
            (_, None) => return None,
            (Request::UpdateSecret, Some((id, _))) => {
                self.attempt(|tx| tx.update_secret(&id, spec)).unwrap();
                (id, Edit::Set(change))
            }
            (Request::RemoveSecret, Some((id, highest))) => {
                let revision = Some(other as u64 % (highest + 1)).filter(|number| *number > 0);
                self.attempt(|tx| tx.remove_secret(&id, revision))?;
                (id, Edit::Remove(revision))
            }
            (Request::GrantSecret, Some((id, _))) => {
                self.attempt(|tx| tx.grant_secret(&id, &grant.application))?;
                (id, Edit::Grant(grant))
            }
            (_, Some((id, _))) => {
                self.attempt(|tx| tx.revoke_secret(&id, &grant.application))
                    .unwrap();
                self.model.secrets.0.get_mut(&id)?.grants.remove(&grant);
                return Some(());
            }
        };
        assert_ne!(
            self.model
                .secrets
                .apply(&view, None, id, &edit, &mut Made::new()),
            Verdict::Refuse
        );
        Some(())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let recent = &self.trail[self.trail.len().saturating_sub(60)..];
            eprintln!("The history ended with:\n{}", recent.join("\n"));
        }
    }
}

pub fn pick<T>(items: impl IntoIterator<Item = T>, number: usize) -> Option<T> {
    let items: Vec<T> = items.into_iter().collect();
    let place = number.checked_rem(items.len())?;
    items.into_iter().nth(place)
}

fn application(number: usize) -> ApplicationName {
    APPLICATIONS[number % APPLICATIONS.len()].parse().unwrap()
}

fn application_spec(number: usize) -> ApplicationSpec {
    let name = APPLICATIONS[number % APPLICATIONS.len()];
    let task = TaskSpec::new().parameter("mark", json!({"type": "string"}));
    let charm = Charm::new(name)
        .task("repair", task.clone())
        .task("inspect", task.parallel());
    let charm = match name {
        "db" => charm
            .endpoint(Endpoint::provider("server", "sql"))
            .endpoint(Endpoint::provider("logs", "syslog"))
            .endpoint(Endpoint::peer("ring", "gossip")),
        "web" => charm.endpoint(Endpoint::requirer("client", "sql")),
        _ => charm
            .subordinate()
            .endpoint(Endpoint::requirer("host", "syslog").container_scoped())
            .endpoint(Endpoint::requirer("any", "juju-info").container_scoped()),
    };
    ApplicationSpec::new(name).charm(charm)
}
