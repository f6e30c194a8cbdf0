//! Plays a history: takes its steps, gives the workers their turns, and calls the judges.

use std::time::Duration;

use orchstate::testing::{FleetOperation, pick};
use orchstate::{Digest, Revision, Timestamp};

use super::addresses::NEWEST_RELEASE;
use super::backups::Backup;
use super::controller::{Controller, PUBLISH};
use super::history::{Actor, EVERYBODY, History, Selection, Setup, Step};
use super::host::Host;
use super::leases::Leases;
use super::machines::Machines;
use super::mirrors::Client;
use super::model::LONGEST_WAIT;
use super::stacks::Stacks;
use super::tally::{Excuse::*, Seen, Situation::*};
use super::timer::{Timer, check_deadlines};
use super::units::{Units, check_status};
use super::users;

#[derive(Debug, PartialEq)]
pub struct Ending {
    pub seen: Seen,
    /// Of the state after the last step.
    digest: Digest,
}

/// Panics at the first thing that is wrong.
pub fn play(history: &History) -> Ending {
    let mut world = World::new(history.setup);
    for step in &history.steps {
        world.take(step);
        world.check_if_changed();
    }
    let digest = world.host.view().digest().unwrap();
    world.stop_faults();
    if !(world.host.seen).excuses(!history.settles_before_teardown, TornDownWithoutSettling) {
        world.settle();
    }
    world.destroy_everything();
    world.check_nothing_is_left();

    let mut seen = world.host.seen;
    seen.steps = history.steps.len() as u64;
    Ending { seen, digest }
}

pub struct World {
    pub host: Host,
    pub machines: Machines,
    pub stacks: Stacks,
    pub units: Units,
    pub leases: Leases,
    pub controller: Controller,
    pub timer: Timer,
    mirrors: Vec<Client>,
    pub backups: Vec<Backup>,
    /// How many states have been loaded, by restarts and reloads.
    loads: u64,
    /// How much time has passed since every call to the cloud of objects had arrived.
    waited: Duration,
    /// What the checks of each kind last saw. Unless that changes, they would find what they found then.
    checked: Checked,
}

#[derive(Default)]
struct Checked {
    /// The revision and the count of loads, for the checks that look only at rows.
    rows: Option<(Revision, u64)>,
    units: Option<(Revision, u64)>,
    /// The same with the count of mirrors.
    mirrors: Option<(Revision, u64, usize)>,
    /// The same with the count of turns, in which the clouds change.
    clouds: Option<(Revision, u64, u64)>,
    /// The same with the true time and the wall clock.
    ends: Option<(Revision, u64, [Timestamp; 2])>,
}

/// Stores what a check is about to see, and tells whether that is new.
fn is_new<T: PartialEq + Copy>(last: &mut Option<T>, now: T) -> bool {
    last.replace(now) != Some(now)
}

impl World {
    fn new(setup: Setup) -> Self {
        let host = Host::new(setup);
        let mut world = Self {
            machines: Machines::new(&host),
            stacks: Stacks::new(&host),
            units: Units::new(&host),
            controller: Controller::default(),
            timer: Timer::new(&host),
            mirrors: Vec::from_iter(Client::new(&host, Selection::All, 0, false, false)),
            leases: Leases::default(),
            backups: Vec::new(),
            loads: 0,
            waited: Duration::ZERO,
            checked: Checked::default(),
            host,
        };
        world.stacks.restart(&mut world.host);
        world.units.restart(&mut world.host);
        world.controller.restart(&world.host);
        (0..5).for_each(|application| world.ask(FleetOperation::Deploy { application }));
        world
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Fleet(request) => self.ask(request),
            Step::Stack(ref request) => {
                let done = self.stacks.request(&mut self.host, request);
                self.host.seen.needs(done, StackRequestDidNothing);
            }
            Step::Secret(call) => {
                let done = self.units.secrets.operate(&mut self.host, call);
                self.host.seen.needs(done, OperatorsSecretCallDidNothing);
            }
            Step::Run(rounds) => self.work(&EVERYBODY, rounds, 0),
            Step::Work {
                ref actors,
                rounds,
                pick,
            } => self.work(actors, rounds, pick),
            Step::Reboot { machine, zone } => {
                let done = users::reboot(&mut self.host, machine, zone);
                self.host.seen.needs(done, RebootDidNothing);
            }
            Step::Chatter(unit) => {
                let done = self.chatter(unit);
                self.host.seen.needs(done, ChatterWasCutShort);
            }
            Step::Wait(seconds) => {
                let length = Duration::from_secs(seconds.into());
                self.deliver_calls_before(length);
                self.host.time.pass(length);
            }
            Step::ClockSteps(seconds) => self.step_clock(seconds),
            Step::InstanceFault(fault) => self.machines.cloud.inject(fault),
            Step::ObjectFault(kind, fault, calls) => {
                (0..calls).for_each(|_| {
                    self.stacks
                        .cloud
                        .inject_if(fault, move |action| action.kind() == kind)
                });
            }
            Step::JobFault(fault) => self.controller.faults.push_back(fault),
            Step::WorkerDies(which) => self
                .stacks
                .lose_worker(&mut self.host, usize::from(which % 2)),
            Step::Fork(operation) => {
                let (fork, before) = (self.host.state.fork(), self.host.view());
                fork.transact(|tx| operation.apply(tx)).unwrap();
                fork.snapshot().check_invariants().unwrap();
                assert_eq!(self.host.view().position(), before.position());
            }
            Step::Script(ref script) => self.units.scripts.push_back(script.clone()),
            Step::RepeatReports => self.repeat_reports(),
            Step::Outage {
                seconds,
                is_planned,
            } => self.go_down(Duration::from_secs(seconds.into()), is_planned),
            Step::Upgrade {
                to_newest,
                tear,
                falls_back,
            } => {
                let old = self.host.ledger.release;
                if !self
                    .host
                    .seen
                    .excuses(old == NEWEST_RELEASE, ReleaseWasTheNewest)
                {
                    let release = if to_newest { NEWEST_RELEASE } else { old + 1 };
                    self.host.upgrade(release, tear, falls_back);
                    self.note_work_through_migration(old);
                }
            }
            Step::Backup => self.back_up(),
            Step::GoBack(which) => self.go_back(which),
            Step::CrashInCommit(crash) => self.host.journal.crash(crash),
            Step::Checkpoint => self.host.checkpoint(),
            Step::Reload => {
                self.host.reload();
                self.loads += 1;
            }
            Step::Follow {
                selection,
                pick,
                lazy,
                net,
            } => (self.mirrors).extend(Client::new(&self.host, selection, pick, lazy, net)),
            Step::CatchUp => self.check_mirrors(true),
        }
        self.replace_crashed_workers();
    }

    pub fn ask(&mut self, request: FleetOperation) {
        let done = users::request(&mut self.host, &mut self.units, &mut self.leases, request);
        self.host.seen.needs(done, FleetRequestDidNothing);
        self.check_units();
    }

    pub fn repeat_reports(&mut self) {
        self.stacks.repeat_reports(&mut self.host);
        self.units.repeat_reports(&mut self.host);
        self.controller.repeat_reports(&mut self.host);
    }

    /// Calls reach the cloud of objects well within their leases, as the manual asks of a host.
    fn deliver_calls_before(&mut self, wait: Duration) {
        self.waited += wait;
        if self.waited > Duration::from_secs(300) {
            self.waited = Duration::ZERO;
            self.stacks.deliver_all();
        }
    }

    fn step_clock(&mut self, seconds: i32) {
        // A host that counts downtime takes a step forward for downtime if it crashes before it records the time.
        if self.host.setup.counts_downtime {
            self.deliver_calls_before(Duration::from_secs(seconds.max(0).unsigned_abs().into()));
        }
        self.host.time.step_wall_clock(seconds);
        self.host.upsets[0] += 1;
        let has_timeout = self.stacks.deadlines(&self.host.view()).next().is_some();
        self.host
            .seen
            .note_if(has_timeout, ClockSteppedUnderAStacksTimeout);
    }

    fn go_down(&mut self, length: Duration, is_planned: bool) {
        if is_planned && self.host.must(|tx| tx.record_time()).is_some() {
            self.host.time.note_recorded();
        }
        self.deliver_calls_before(length);
        self.host.time.pass_down(length);
        self.host.crash();
        self.host.upsets[1] += u64::from(!length.is_zero());
        let has_timeout = self.stacks.deadlines(&self.host.view()).next().is_some();
        (self.host.seen).note_if(
            has_timeout && !length.is_zero(),
            HostDownUnderAStacksTimeout,
        );
    }

    fn note_work_through_migration(&mut self, old_release: u32) {
        let (view, has_migrated) = (self.host.view(), self.host.ledger.release > old_release);
        let queue = view.queue_stats(PUBLISH).unwrap();
        let has_work = view.hooks_in_flight().count() + view.actions_in_flight().count() > 0;
        let seen = &mut self.host.seen;
        seen.note_if(has_migrated && has_work, MigratedWithWorkInFlight);
        seen.note_if(
            has_migrated && queue.waiting + queue.claimed > 0,
            MigratedWithKeysQueued,
        );
    }

    /// The model objects if a change waits for too long.
    fn chatter(&mut self, unit: u8) -> Option<()> {
        let unit = pick(self.host.view().units(), unit)?.id().clone();
        for _ in 0..LONGEST_WAIT + 2 {
            self.units.chatter(&mut self.host, &unit)?;
            self.units.judge.model.catch_up(&self.host.view());
            self.units.run_directly(&mut self.host, &unit)?;
            self.check_units();
            self.host.view().unit(&unit).ok()?;
        }
        self.host.seen.note(UnitKeptBusy);
        Some(())
    }

    fn work(&mut self, actors: &[Actor], rounds: u8, pick: u8) {
        for round in 0..rounds {
            if !self.round(actors, pick + round) {
                break;
            }
        }
    }

    /// Whether anybody had anything to do.
    pub fn round(&mut self, actors: &[Actor], pick: u8) -> bool {
        let turns = (actors.iter().zip(pick..)).filter_map(|(actor, n)| self.turn(*actor, n));
        turns.count() > 0
    }

    /// A turn makes at most one commit, and is followed by the checks of its own part.
    fn turn(&mut self, actor: Actor, pick: u8) -> Option<()> {
        let host = &mut self.host;
        match actor {
            Actor::Provisioner(which) => self.machines.provisioner_turn(host, which),
            Actor::InstanceCloud => self.machines.cloud_turn(host, pick),
            Actor::StackWorker(which) => self.stacks.worker_turn(host, which, pick),
            Actor::ObjectCloud => self.stacks.cloud.deliver(pick).map(drop),
            Actor::Controller(which) => self.controller.turn(host, which),
            Actor::UnitAgent => self.units.turn(host, pick),
            Actor::Timer => self.timer.turn(host, &self.stacks),
        }?;
        host.seen.turns += 1;
        self.replace_crashed_workers();
        match actor {
            Actor::Provisioner(_) | Actor::InstanceCloud => {
                self.machines.check(&self.host, &self.host.view())
            }
            Actor::StackWorker(_) | Actor::ObjectCloud | Actor::Timer => self.check_stacks(),
            Actor::UnitAgent => self.check_units(),
            Actor::Controller(_) => {}
        }
        Some(())
    }

    fn replace_crashed_workers(&mut self) {
        if self.host.has_restarted {
            self.machines.restart(&mut self.host);
            self.replace_all_but_provisioners();
        }
    }

    pub fn replace_all_but_provisioners(&mut self) {
        let host = &mut self.host;
        host.has_restarted = false;
        self.stacks.restart(host);
        self.units.restart(host);
        self.controller.restart(host);
        self.timer = Timer::new(host);
        (self.mirrors.iter_mut()).for_each(|mirror| mirror.reconnect(host));
        self.loads += 1;
    }

    /// Runs every check that could now find something new.
    pub fn check_if_changed(&mut self) {
        let (view, turns) = (self.host.view(), self.host.seen.turns);
        let (revision, loads) = (view.revision(), self.loads);
        if is_new(&mut self.checked.rows, (revision, loads)) {
            (view.check_invariants()).unwrap_or_else(|broken| panic!("{broken}"));
            self.check_units();
            self.stacks.check_listings(&view, &mut self.host.seen);
            check_status(&view, &mut self.host.seen);
            let is_held = self.units.judge.is_gate_holding_back(&view);
            (self.host.seen).note_if(is_held, ApplicationSettingsHeldAtTheGate);
        }
        if is_new(&mut self.checked.clouds, (revision, loads, turns)) {
            self.machines.check(&self.host, &view);
            self.machines.check_nonces(&view);
            self.check_stacks();
        }
        if is_new(
            &mut self.checked.mirrors,
            (revision, loads, self.mirrors.len()),
        ) {
            self.check_mirrors(false);
        }
        let clocks = [self.host.now(), self.host.time.host.now()];
        if is_new(&mut self.checked.ends, (revision, loads, clocks)) {
            self.leases.check(&mut self.host, &view);
            self.controller.check(&view, &self.host.time);
            self.machines.judge.check_backoffs(&self.host, &view);
            check_deadlines(
                &view,
                &self.host.time,
                self.leases.ends().chain(self.stacks.deadlines(&view)),
            );
        }
    }

    pub fn check_units(&mut self) {
        let (view, units) = (self.host.view(), &mut self.units);
        if is_new(&mut self.checked.units, (view.revision(), self.loads)) {
            units
                .judge
                .check(&view, &mut units.secrets, &mut self.host.seen);
        }
        units.judge.is_forced = false;
    }

    pub fn check_stacks(&mut self) {
        self.stacks.check(&self.host.view(), &mut self.host.seen);
    }

    pub fn check_mirrors(&mut self, lazy_too: bool) {
        for mirror in self
            .mirrors
            .iter_mut()
            .filter(|mirror| lazy_too || !mirror.is_lazy)
        {
            mirror.catch_up(&mut self.host);
        }
    }
}
