//! The end of a history: the faults stop, the host comes to rest, and everything is destroyed.

use orchstate::testing::FleetOperation;
use orchstate::{InstanceStatus, Progress, StackEvent};

use super::history::EVERYBODY;
use super::tally::{Excuse::*, Situation::*};
use super::world::World;

/// Far more rounds than any history needs to come to rest.
const PATIENCE: usize = 2000;

impl World {
    pub fn stop_faults(&mut self) {
        self.host.journal.crash(None);
        self.machines.cloud.heal();
        self.stacks.cloud.heal();
        self.controller.faults.clear();
        self.units.heal();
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
                return self.check_if_changed();
            };
            self.host.time.pass(next - self.host.now());
        }
        panic!("it does not settle");
    }

    /// Does the little that only users can: places units, retries what has failed, and clears up after a lost history.
    pub fn settle(&mut self) {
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
        self.give_up_bereft_machines();
        self.machines.stop_unknown(&self.host.view());
        for stack in self.host.view().stacks() {
            if stack.state().progress == Progress::Failed {
                self.stacks.insist(&mut self.host, stack);
                self.run_until_idle();
            }
            let is_stuck = self.stacks.is_stuck(&self.host.view(), stack.id());
            if self.host.seen.excuses(is_stuck, StackCouldOnlyBeDeleted) {
                self.stacks.delete(&mut self.host, stack.id(), None);
                self.run_until_idle();
            }
        }
        self.check_at_rest();
    }

    /// A machine whose instance the lost history has stopped shows as missing, and the operator forces it.
    fn give_up_bereft_machines(&mut self) {
        while let Some(id) = self.machines.bereft(&self.host.view()) {
            // One listing starts the wait for listings that lag, and the next comes after that wait.
            for _ in 0..2 {
                self.machines.look_again();
                self.run_until_idle();
            }
            let view = self.host.view();
            assert_eq!(
                view.machine(&id).unwrap().instance_status().value(),
                InstanceStatus::Missing
            );
            self.host.seen.note(InstanceMissingAfterGoingBack);
            let machine = view.machines().position(|row| *row.id() == id).unwrap() as u8;
            self.ask(FleetOperation::DestroyMachine {
                machine,
                force: true,
            });
            self.run_until_idle();
        }
    }

    fn check_at_rest(&mut self) {
        let view = self.host.view();
        self.machines.check_at_rest(&view);
        self.units.judge.check_at_rest(&view);
        self.units.secrets.check_at_rest(&view);
        self.stacks.check_at_rest(&view);
        self.controller.check_at_rest(&view);
        assert_eq!(view.next_deadline(), None);
        self.check_mirrors(true);
    }

    pub fn destroy_everything(&mut self) {
        self.units.secrets.remove_the_operators(&mut self.host);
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

    /// Only counters, the model's id, the data's version, retained objects and the allowed history of deleted
    /// stacks may remain.
    pub fn check_nothing_is_left(&mut self) {
        let view = self.host.view();
        let mut left = self.host.state.stats().rows;
        for table in ["counters", "orchstate.model", "orchstate.schema"] {
            left.remove(table);
        }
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
