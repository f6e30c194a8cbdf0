//! Plays a history: its steps, then rest, then the destruction of everything.

use std::time::Duration;

use orchstate::testing::{FleetOperation, pick};
use orchstate::{Digest, Progress, Revision, StackEvent};

use super::controller::Controller;
use super::history::{Actor, EVERYBODY, History, Selection, Setup, Step};
use super::host::Host;
use super::machines::Machines;
use super::mirrors::Client;
use super::model::LONGEST_WAIT;
use super::stacks::Stacks;
use super::tally::{Seen, Situation::*};
use super::timer::{Timer, check_deadlines};
use super::units::Units;
use super::users;

/// Far more rounds than any history needs to come to rest.
const PATIENCE: usize = 2000;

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
        let before = world.progress();
        world.take(step);
        if world.progress() != before {
            world.check_everything();
        }
    }
    let digest = world.host.view().digest().unwrap();
    world.stop_faults();
    if history.settles_before_teardown {
        world.settle();
    }
    world.destroy_everything();
    world.check_nothing_is_left();

    let mut seen = world.host.seen;
    seen.steps = history.steps.len() as u64;
    seen.commits = world.host.view().revision().get();
    Ending { seen, digest }
}

struct World {
    host: Host,
    machines: Machines,
    stacks: Stacks,
    units: Units,
    controller: Controller,
    timer: Timer,
    mirrors: Vec<Client>,
    /// How many crashes and reloads there have been.
    restores: u64,
    /// How much time has passed since every call to the cloud of objects had arrived.
    waited: Duration,
    /// The revision and the count of restores at which the fleet's model was last compared.
    modelled: (Revision, u64),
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
            restores: 0,
            waited: Duration::ZERO,
            modelled: (host.view().revision(), 0),
            host,
        };
        world.stacks.restart(&mut world.host);
        world.units.restart(&mut world.host);
        world.controller.restart(&world.host);
        (0..5).for_each(|application| world.ask(FleetOperation::Deploy { application }));
        world
    }

    /// Unless this changes, the checks would find what they found before.
    fn progress(&self) -> (Revision, u64, u64, usize) {
        let (revision, turns) = (self.host.view().revision(), self.host.seen.turns);
        (revision, turns, self.restores, self.mirrors.len())
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Fleet(request) => self.ask(request),
            Step::Stack(ref request) => drop(self.stacks.request(&mut self.host, request)),
            Step::Run(rounds) => self.work(&EVERYBODY, rounds, 0),
            Step::Work {
                ref actors,
                rounds,
                pick,
            } => self.work(actors, rounds, pick),
            Step::Reboot { machine, zone } => drop(users::reboot(&mut self.host, machine, zone)),
            Step::Chatter(unit) => drop(self.chatter(unit)),
            Step::Wait(seconds) => self.wait(Duration::from_secs(seconds.into())),
            Step::InstanceFault(fault) => self.machines.cloud.inject(fault),
            Step::ObjectFault(kind, fault, calls) => {
                (0..calls).for_each(|_| {
                    self.stacks
                        .cloud
                        .inject_if(fault, move |it| it.kind() == kind)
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
            Step::Script(script) => self.units.scripts.push_back(script),
            Step::RepeatReports => {
                self.stacks.repeat_report(&mut self.host);
                self.units.repeat_report(&mut self.host);
            }
            Step::Crash => self.host.crash(),
            Step::CrashInCommit(crash) => self.host.journal.crash(crash),
            Step::Checkpoint => self.host.checkpoint(),
            Step::Reload => {
                self.host.reload();
                self.restores += 1;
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

    fn ask(&mut self, request: FleetOperation) {
        users::request(&mut self.host, &mut self.units, request);
        self.check_units();
    }

    fn wait(&mut self, time: Duration) {
        self.waited += time;
        if self.waited > Duration::from_secs(300) {
            self.waited = Duration::ZERO;
            self.stacks.deliver_all();
        }
        self.host.clock.advance(time);
    }

    /// The model objects if a change waits for too long.
    fn chatter(&mut self, unit: u8) -> Option<()> {
        let unit = pick(self.host.view().units(), unit)?.id().clone();
        for _ in 0..LONGEST_WAIT + 2 {
            self.units.chatter(&mut self.host, &unit)?;
            self.units.catch_up(&self.host.view());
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
    fn round(&mut self, actors: &[Actor], pick: u8) -> bool {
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
            Actor::Provisioner(_) | Actor::InstanceCloud => self.machines.check(&self.host.view()),
            Actor::StackWorker(_) | Actor::ObjectCloud | Actor::Timer => self.check_stacks(),
            Actor::UnitAgent => self.check_units(),
            Actor::Controller(_) => {}
        }
        Some(())
    }

    fn replace_crashed_workers(&mut self) {
        let host = &mut self.host;
        if std::mem::take(&mut host.has_restarted) {
            self.machines.restart(host);
            self.stacks.restart(host);
            self.units.restart(host);
            self.controller.restart(host);
            self.timer = Timer::new(host);
            (self.mirrors.iter_mut()).for_each(|mirror| mirror.reconnect(host));
            self.restores += 1;
        }
    }

    fn check_everything(&mut self) {
        let view = self.host.view();
        (view.check_invariants()).unwrap_or_else(|broken| panic!("{broken}"));
        self.machines.check(&view);
        self.machines.check_nonces(&view);
        self.check_units();
        self.check_stacks();
        self.stacks.check_listings(&view, &mut self.host.seen);
        Units::check_status(&view);
        check_deadlines(&view, &self.stacks);
        self.check_mirrors(false);
        let is_held = self.units.is_gate_holding_back(&view);
        (self.host.seen).note_if(is_held, ApplicationSettingsHeldAtTheGate);
    }

    fn check_units(&mut self) {
        let view = self.host.view();
        let now = (view.revision(), self.restores);
        if std::mem::replace(&mut self.modelled, now) != now {
            self.units.check(&view, &mut self.host.seen);
        }
        self.units.is_forced = false;
    }

    fn check_stacks(&mut self) {
        self.stacks.check(&self.host.view(), &mut self.host.seen);
    }

    fn check_mirrors(&mut self, lazy_too: bool) {
        for mirror in self.mirrors.iter_mut().filter(|m| lazy_too || !m.is_lazy) {
            mirror.catch_up(&mut self.host);
        }
    }

    fn stop_faults(&mut self) {
        self.host.journal.crash(None);
        self.machines.cloud.heal();
        self.stacks.cloud.heal();
        self.controller.faults.clear();
        self.units.scripts.clear();
    }

    /// Lets everybody work, and time pass, until nobody is awake or waiting for the clock.
    fn run_until_idle(&mut self) {
        for round in 0..PATIENCE {
            if self.round(&EVERYBODY, (round % 60) as u8) {
                continue;
            }
            let alarms = [
                self.timer.alarm,
                self.machines.cloud.next_reply(),
                self.stacks.cloud.next_reply(),
                self.controller.next_end(),
            ];
            let Some(next) = alarms.into_iter().flatten().min() else {
                return self.check_everything();
            };
            self.host.clock.set(next.max(self.host.now()));
        }
        panic!("it does not settle");
    }

    /// Does the little that only users can: places units, and retries what has failed.
    fn settle(&mut self) {
        let view = self.host.view();
        for _ in view.units().filter(|unit| unit.machine().is_none()) {
            let (unit, machine) = (0, None);
            self.ask(FleetOperation::Place { unit, machine });
        }
        for _ in view.failed_hooks() {
            let (hook, skip) = (0, false);
            self.ask(FleetOperation::Resolve { hook, skip });
        }
        self.run_until_idle();
        for stack in self.host.view().stacks() {
            if stack.state().progress == Progress::Failed {
                self.stacks.insist(&mut self.host, stack);
                self.run_until_idle();
            }
            // No request can have a retained object deleted first.
            if (self.host.view().stack(stack.id()))
                .is_ok_and(|it| it.reason().contains("deleted first"))
            {
                self.stacks.delete(&mut self.host, stack.id(), None);
                self.run_until_idle();
            }
        }
        self.check_at_rest();
    }

    fn check_at_rest(&mut self) {
        let view = self.host.view();
        self.machines.check_at_rest(&view);
        self.units.check_at_rest(&view);
        self.stacks.check_at_rest(&view);
        self.controller.check_at_rest(&view);
        assert_eq!(view.next_deadline(), None);
        self.check_mirrors(true);
    }

    fn destroy_everything(&mut self) {
        let view = self.host.view();
        for name in view.applications().map(|row| row.name()) {
            self.host.must(|tx| tx.destroy_application(name));
            self.check_units();
        }
        for stack in view.stacks() {
            self.stacks.delete(&mut self.host, stack.id(), None);
        }
        // A machine cannot be destroyed until its containers have gone, so each pass takes a layer.
        for _ in 0..=view.machines().count() {
            let view = self.host.view();
            let machines = view.machines().map(|row| row.id());
            for id in machines.filter(|id| view.containers(id).next().is_none()) {
                self.host.must(|tx| tx.destroy_machine(id));
            }
            self.settle();
            if self.host.view().machines().next().is_none() {
                break;
            }
        }
    }

    /// Only counters, retained objects and the allowed history of deleted stacks may remain.
    fn check_nothing_is_left(&mut self) {
        let view = self.host.view();
        let mut left = self.host.state.stats().rows;
        left.remove("counters");
        let mut image = Vec::new();
        view.write_image(&mut image).unwrap();
        for row in self.host.state.inspect(&*image) {
            let row = serde_json::to_string(&row.unwrap().with_secrets()).unwrap();
            assert!(
                !row.contains("machines/"),
                "a removed machine has left {row}"
            );
        }
        // Actions, hooks and starts keep one row of counts each.
        assert!(left.remove("orchstate.queues") <= Some(3));
        let kept = view.deleted_stacks().count();
        assert!(kept as u64 <= self.host.setup.stack_history);
        assert_eq!(left.remove("stacks"), Some(kept));
        assert!((view.rows::<StackEvent>()).all(|event| view.stack(event.stack()).is_ok()));
        left.remove("stack_events");
        left.retain(|_, rows| *rows > 0);
        assert!(left.is_empty(), "rows are left: {left:?}");

        self.check_stacks();
        let is_retained = !self.stacks.cloud.service.objects().is_empty();
        (self.host.seen).note_if(is_retained, RetainedObjectOutlivedItsStack);
    }
}
