//! Two provisioners that act on stale plans, and crash, against one cloud.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::Label;
use orchstate::{InstanceId, Life, MachineId, Nonce, ProvisionerPlan};
use proptest::prelude::*;

use crate::support;
use crate::world::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Add,
    AddContainer(usize),
    Destroy(usize),
    Force(usize),
    /// A provisioner lists the cloud's instances, to plan from later.
    List(usize),
    Plan(usize),
    /// A provisioner does the next thing that it had planned.
    Act(usize),
    /// A provisioner forgets its plan, and any instance that it has not recorded.
    Crash(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let (machine, provisioner) = (0..8usize, 0..2usize);
    prop_oneof![
        2 => Just(Step::Add),
        1 => machine.clone().prop_map(Step::AddContainer),
        1 => machine.clone().prop_map(Step::Destroy),
        1 => machine.prop_map(Step::Force),
        3 => provisioner.clone().prop_map(Step::List),
        3 => provisioner.clone().prop_map(Step::Plan),
        12 => provisioner.clone().prop_map(Step::Act),
        1 => provisioner.prop_map(Step::Crash),
    ]
}

enum Task {
    Start(Label),
    Record(MachineId, InstanceId),
    MarkDead(MachineId),
    Stop(InstanceId),
    Remove(MachineId),
}

fn tasks(plan: &ProvisionerPlan) -> Vec<Task> {
    (plan.labels().iter().cloned().map(Task::Start))
        .chain(plan.mark_dead().iter().cloned().map(Task::MarkDead))
        .chain(plan.stop().iter().cloned().map(Task::Stop))
        .chain(plan.remove().iter().cloned().map(Task::Remove))
        .collect()
}

struct Cloud {
    world: World,
    running: BTreeMap<InstanceId, Label>,
    started: u64,
}

impl Cloud {
    /// Does a task, and returns the one that follows from it.
    fn perform(&mut self, task: Task) -> Option<Task> {
        match task {
            Task::Start(label) => {
                self.started += 1;
                let instance: InstanceId = id(&format!("i-{}", self.started));
                self.running.insert(instance.clone(), label.clone());
                return Some(Task::Record(label.machine().clone(), instance));
            }
            // A loser does nothing about it, and leaves its instance to a later plan.
            Task::Record(machine, instance) => drop(
                (self.world.state)
                    .transact(|tx| tx.set_provisioned(&machine, instance, &Nonce::random())),
            ),
            Task::MarkDead(machine) => self.world.ok(|tx| tx.mark_machine_dead(&machine)),
            Task::Stop(instance) => drop(self.running.remove(&instance)),
            Task::Remove(machine) => self.world.ok(|tx| tx.remove_machine(&machine)),
        }
        None
    }

    fn in_use(&self) -> BTreeSet<InstanceId> {
        let view = self.world.view();
        let living = view
            .machines()
            .filter(|machine| machine.life() != Life::Dead);
        living
            .filter_map(|machine| machine.instance().cloned())
            .collect()
    }

    fn plan(&self) -> ProvisionerPlan {
        self.world.view().provisioner_plan(self.running.clone())
    }
}

proptest! {
    #![proptest_config(support::config(256))]

    #[test]
    fn no_instance_in_use_is_stopped_and_none_leaks(steps in prop::collection::vec(step(), 0..150)) {
        let mut cloud = Cloud { world: World::new(), running: BTreeMap::new(), started: 0 };
        let mut listed = [BTreeMap::new(), BTreeMap::new()];
        let mut planned = [Vec::new(), Vec::new()];
        let mut watcher = cloud.world.state.watch_provisioning();
        for step in steps {
            let (state, before) = (cloud.world.state.clone(), cloud.world.view());
            let machines: Vec<_> = before.machines().map(|row| row.id()).collect();
            let pick = |n: usize| machines[n % machines.len()];
            woke(&mut watcher);
            match step {
                Step::Add => drop(cloud.world.add_machine()),
                Step::List(p) => listed[p] = cloud.running.clone(),
                Step::Plan(p) => planned[p] = tasks(&before.provisioner_plan(listed[p].clone())),
                Step::Act(p) => {
                    let next = planned[p].pop().and_then(|task| cloud.perform(task));
                    planned[p].extend(next);
                }
                Step::Crash(p) => planned[p].clear(),
                _ if machines.is_empty() => {}
                Step::AddContainer(n) => {
                    drop(state.transact(|tx| tx.add_machine(ubuntu().inside(pick(n), "lxd"))));
                }
                Step::Destroy(n) => drop(state.transact(|tx| tx.destroy_machine(pick(n)))),
                Step::Force(n) => cloud.world.ok(|tx| tx.force_machine(pick(n))),
            }
            prop_assert!(cloud.in_use().iter().all(|i| cloud.running.contains_key(i)));
            let replanned = before.provisioner_plan(cloud.running.clone()) != cloud.plan();
            prop_assert!(woke(&mut watcher) || !replanned, "a wake-up was missed");
        }

        for _ in 0..4 {
            for task in tasks(&cloud.plan()) {
                cloud.perform(task).and_then(|next| cloud.perform(next));
            }
        }
        prop_assert!(cloud.plan().is_empty());
        prop_assert!(cloud.running.keys().eq(&cloud.in_use()));
        let view = cloud.world.view();
        prop_assert!(view.machines().all(|m| m.life().is_alive() && m.instance().is_some()));
    }
}
