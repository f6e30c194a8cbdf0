//! Rival provisioners that crash at any step, on a cloud that lags, loses instances, gives ids out again and serves
//! another state too.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orchstate::fleet::{Label, Start};
use orchstate::testing::{Fault, InstanceCall, Instances, Service, pick};
use orchstate::{InstanceId, InstanceStatus, Life, MachineId, State, Timestamp, Watcher};
use proptest::prelude::*;

use crate::support;
use crate::world::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Add,
    AddContainer(u8),
    Destroy(u8),
    Force(u8),
    Claim(usize),
    /// A provisioner lists the cloud's instances, and later reconciles by that.
    List(usize),
    /// The cloud answers a provisioner's listing with nothing.
    ListNothing(usize),
    /// A provisioner does the next thing that it has to do.
    Act(usize, Option<Fault>),
    /// A provisioner forgets all that it had to do.
    Crash(usize),
    /// The host restarts from its image, and every provisioner with it.
    Restart,
    Wait(u64),
    Vanish(u8),
    /// The other state starts an instance, or stops one of its own.
    Neighbour(bool),
}

fn step() -> impl Strategy<Value = Step> {
    let fault = prop::option::weighted(
        0.2,
        prop::sample::select(&[Fault::Fails, Fault::FailsHalfway]),
    );
    let provisioner = || 0..3_usize;
    prop_oneof![
        4 => Just(Step::Add),
        1 => any::<u8>().prop_map(Step::AddContainer),
        1 => any::<u8>().prop_map(Step::Destroy),
        1 => any::<u8>().prop_map(Step::Force),
        6 => provisioner().prop_map(Step::Claim),
        5 => provisioner().prop_map(Step::List),
        1 => provisioner().prop_map(Step::ListNothing),
        24 => (provisioner(), fault).prop_map(|(which, fault)| Step::Act(which, fault)),
        2 => provisioner().prop_map(Step::Crash),
        1 => Just(Step::Restart),
        3 => (1..400_u64).prop_map(Step::Wait),
        1 => any::<u8>().prop_map(Step::Vanish),
        2 => any::<bool>().prop_map(Step::Neighbour),
    ]
}

enum Task {
    Run(Start),
    Record(Start, InstanceId),
    Fail(Start),
    Reconcile(Vec<(InstanceId, Label)>),
    Stop(InstanceId, Label),
}

struct Run {
    world: World,
    watcher: Watcher,
    cloud: Instances,
    tasks: [VecDeque<Task>; 3],
    neighbour: State,
    boots: u64,
    /// The end of the lease of each start that has been neither failed nor listed.
    leases: BTreeMap<Label, Timestamp>,
}

impl Run {
    fn new(cloud: Instances) -> Self {
        let world = World::new();
        Self {
            watcher: world.state.watch_provisioning(),
            neighbour: world.clock.builder().seed(0).build().unwrap(),
            world,
            cloud,
            tasks: Default::default(),
            boots: 1,
            leases: BTreeMap::new(),
        }
    }

    fn take(&mut self, step: Step) {
        let (state, view) = (self.world.state.clone(), self.world.view());
        let on_machine =
            |which, work: &dyn Fn(&mut orchstate::Transaction<'_>, &_) -> Result<(), _>| {
                pick(view.machines(), which)
                    .map(|machine| state.transact(|tx| work(tx, machine.id())));
            };
        let had_work = self.has_work();
        woke(&mut self.watcher);
        match step {
            Step::Add => drop(self.world.add_machine()),
            Step::AddContainer(which) => on_machine(which, &|tx, id| {
                tx.add_machine(ubuntu().inside(id, "lxd")).map(drop)
            }),
            Step::Destroy(which) => on_machine(which, &|tx, id| tx.destroy_machine(id)),
            Step::Force(which) => on_machine(which, &|tx, id| tx.force_machine(id)),
            Step::Claim(which) => self.claim(which),
            Step::List(which) => self.tasks[which].push_back(Task::Reconcile(self.cloud.list())),
            Step::ListNothing(which) => self.tasks[which].push_back(Task::Reconcile(Vec::new())),
            Step::Act(which, fault) => self.act(which, fault),
            Step::Crash(which) => self.tasks[which].clear(),
            Step::Restart => self.restart(),
            Step::Wait(seconds) => {
                self.world.advance(Duration::from_secs(seconds));
                self.world.ok(|tx| tx.expire());
            }
            Step::Vanish(which) => {
                let ours = self
                    .cloud
                    .running()
                    .filter(|(id, _)| self.cloud.nonce(id).is_some());
                pick(ours, which)
                    .into_iter()
                    .for_each(|(id, _)| self.cloud.vanish(&id));
            }
            Step::Neighbour(starts) => self.act_as_neighbour(starts),
        }
        let view = self.world.view();
        view.check_invariants().unwrap();
        self.cloud.check(&view).unwrap();
        for (id, label) in self.cloud.running() {
            let machine = view.machine(label.machine());
            let is_over = !machine.is_ok_and(|machine| machine.life() != Life::Dead);
            let is_admitted = |nonce| view.authenticate_machine(label.machine(), nonce).is_ok();
            assert!(
                !(is_over && self.cloud.nonce(&id).is_some_and(is_admitted)),
                "the agent of a Dead or removed machine was admitted"
            );
        }
        assert!(
            had_work || !self.has_work() || woke(&mut self.watcher),
            "a wake-up was missed"
        );
    }

    /// Whether there is a start to claim, or a machine to mark Dead.
    fn has_work(&self) -> bool {
        let fork = self.world.state.fork();
        !fork.transact(|tx| tx.claim_starts(1)).unwrap().is_empty()
            || !fork.snapshot().provisioner_plan([]).mark_dead().is_empty()
    }

    fn claim(&mut self, which: usize) {
        let now = self.world.now();
        self.leases.retain(|_, end| *end > now);
        for start in self.world.ok(|tx| tx.claim_starts(2)) {
            assert!(
                self.leases.keys().all(|it| it.machine() != start.machine()),
                "a machine got a second start while its first was in flight"
            );
            self.leases.insert(start.label().clone(), now + MINUTE * 5);
            self.tasks[which].push_back(Task::Run(start));
        }
    }

    fn act(&mut self, which: usize, fault: Option<Fault>) {
        let (world, tasks) = (&self.world, &mut self.tasks[which]);
        match tasks.pop_front() {
            None => {}
            Some(Task::Run(start)) => {
                let call = InstanceCall::Start(start.label().clone(), start.nonce().clone());
                // A client tries a call again by itself, which starts a twin unless the cloud is idempotent.
                let answer = (self.cloud.serve(&call, fault)).or_else(|| {
                    (start.attempt() % 2 == 0).then(|| self.cloud.serve(&call, None))?
                });
                tasks.push_back(match answer {
                    Some(instance) => Task::Record(start, instance),
                    None => Task::Fail(start),
                });
            }
            // A loser does nothing about it, and leaves its instance to a later plan.
            Some(Task::Record(start, instance)) => drop(
                world
                    .state
                    .transact(|tx| tx.set_provisioned(start.machine(), instance, start.nonce())),
            ),
            Some(Task::Fail(start)) => {
                self.leases.remove(start.label());
                world.ok(|tx| tx.fail_start(&start, "the cloud said no"));
            }
            Some(Task::Reconcile(listing)) => {
                for (_, label) in &listing {
                    self.leases.remove(label);
                }
                let before = alive_machines(world);
                let plan = world.ok(|tx| tx.reconcile_instances(listing));
                assert_eq!(alive_machines(world), before, "a listing ended a machine");
                let stop = |id: &InstanceId| Task::Stop(id.clone(), plan.label_of(id).clone());
                tasks.extend(plan.stop().iter().map(stop));
            }
            Some(Task::Stop(id, label)) => {
                let call = InstanceCall::StopIfLabelled(id, label);
                self.cloud.judge(&world.view(), &call).unwrap();
                self.cloud.serve(&call, fault);
            }
        }
    }

    fn act_as_neighbour(&mut self, starts: bool) {
        let theirs = self
            .cloud
            .running()
            .find(|(id, _)| self.cloud.nonce(id).is_none());
        match theirs.filter(|_| !starts) {
            Some((id, _)) => self.cloud.vanish(&id),
            None => {
                let claim = |tx: &mut orchstate::Transaction<'_>| {
                    tx.add_machine(ubuntu()).and_then(|_| tx.claim_starts(1))
                };
                let start = self.neighbour.transact(claim).unwrap().remove(0);
                self.cloud.start_for_another(start.label().clone());
            }
        }
    }

    fn restart(&mut self) {
        let mut image = Vec::new();
        self.world.view().write_image(&mut image).unwrap();
        self.boots += 1;
        self.world.state = self.world.clock.builder().seed(self.boots).build().unwrap();
        self.world.state.restore(&*image).unwrap();
        (self.watcher, self.tasks) = (self.world.state.watch_provisioning(), Default::default());
    }

    /// One provisioner works on with no fault, and an operator forces each machine that shows as missing.
    fn settle(&mut self) {
        self.tasks = Default::default();
        for _ in 0..40 {
            for step in [
                Step::List(0),
                Step::Claim(0),
                Step::Claim(0),
                Step::Wait(100),
            ] {
                self.take(step);
                while !self.tasks[0].is_empty() {
                    self.act(0, None);
                }
            }
            for machine in self.world.view().machines().rev() {
                if machine.instance_status().value() == InstanceStatus::Missing
                    && self.is_gone(machine)
                {
                    self.world.ok(|tx| tx.force_machine(machine.id()));
                }
            }
        }
    }

    fn is_gone(&self, machine: &orchstate::Machine) -> bool {
        !(self.cloud.running())
            .any(|(id, label)| machine.instance() == Some(&id) && label == machine.label())
    }
}

fn alive_machines(world: &World) -> Vec<MachineId> {
    let view = world.view();
    let alive = view.machines().filter(|it| it.life().is_alive());
    alive.map(|machine| machine.id().clone()).collect()
}

proptest! {
    #![proptest_config(support::config(200))]

    #[test]
    #[ignore = "slow"]
    fn nothing_in_use_or_anothers_is_stopped_nothing_leaks_and_each_machine_gets_one_instance_that_can_log_in(
        (lag, reuses_ids, is_idempotent) in (0..3_usize, any::<bool>(), any::<bool>()),
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let cloud = Instances::default().lagging(lag);
        let cloud = if reuses_ids { cloud.reusing_ids() } else { cloud };
        let mut run = Run::new(if is_idempotent { cloud.idempotent() } else { cloud });
        steps.into_iter().for_each(|step| run.take(step));
        run.settle();

        let view = run.world.view();
        run.cloud.check_at_rest(&view).unwrap();
        for machine in view.machines() {
            let is_admitted = |(id, _): &(InstanceId, Label)| {
                (run.cloud.nonce(id)).is_some_and(|nonce| view.authenticate_machine(machine.id(), nonce).is_ok())
            };
            prop_assert_eq!(run.cloud.running().filter(is_admitted).count(), 1, "{:?}", machine);
            prop_assert!(machine.life().is_alive() && view.blockers(machine.id()).unwrap().is_empty());
        }
    }
}
