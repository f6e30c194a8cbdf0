//! Two provisioners that compete, on stale listings and stale plans, and their cloud.

use std::collections::VecDeque;

use orchstate::fleet::Label;
use orchstate::testing::{CallId, InstanceCall, Instances, Remote, Reply};
use orchstate::{Error, FleetError, InstanceId, MachineId, Nonce, View};

use super::bell::Bell;
use super::controller::Address;
use super::fleet_world::id;
use super::host::{Failure, Host};
use super::must;
use super::tally::Situation::*;

pub struct Machines {
    pub cloud: Remote<Instances>,
    provisioners: [Provisioner; 2],
    nonces: u32,
}

struct Provisioner {
    bell: Bell,
    /// Whether the cloud may have changed in a way that no row shows.
    must_look_again: bool,
    tasks: VecDeque<Task>,
}

enum Task {
    Plan(Vec<(InstanceId, Label)>),
    Start(Label),
    Stop(InstanceId),
    Await(CallId, Option<(Label, Nonce)>),
    MarkDead(MachineId),
    Remove(MachineId),
}

fn provisioners(host: &Host) -> [Provisioner; 2] {
    [(); 2].map(|()| Provisioner {
        bell: host.bell(host.state.watch_provisioning()),
        must_look_again: false,
        tasks: VecDeque::new(),
    })
}

impl Machines {
    pub fn new(host: &Host) -> Self {
        Self {
            cloud: Remote::new(Instances::default(), &host.clock),
            provisioners: provisioners(host),
            nonces: 0,
        }
    }

    pub fn restart(&mut self, host: &mut Host) {
        let mut tasks = self.provisioners.iter().flat_map(|p| &p.tasks);
        let was_starting = tasks.any(|task| matches!(task, Task::Await(_, Some(_))));
        host.seen.note_if(was_starting, CrashBetweenStartAndRecord);
        self.provisioners = provisioners(host);
        self.cloud.hang_up(|_| true);
    }

    pub fn provisioner_turn(&mut self, host: &mut Host, which: usize) -> Option<()> {
        let me = &mut self.provisioners[which];
        let Some(task) = me.tasks.pop_front() else {
            (me.bell.rang() | std::mem::take(&mut me.must_look_again)).then_some(())?;
            me.tasks
                .push_back(Task::Plan(self.cloud.service.running().collect::<Vec<_>>()));
            return Some(());
        };
        match task {
            Task::Plan(listed) => {
                let plan = host.view().provisioner_plan(listed);
                me.tasks = (plan.mark_dead().iter().cloned().map(Task::MarkDead))
                    .chain(plan.stop().iter().cloned().map(Task::Stop))
                    .chain(plan.remove().iter().cloned().map(Task::Remove))
                    .chain(plan.labels().iter().cloned().map(Task::Start))
                    .collect();
            }
            Task::Start(label) => {
                self.nonces += 1;
                let nonce: Nonce = id(&format!("nonce-{}", self.nonces));
                let call = must(self.cloud.send(
                    &host.view(),
                    InstanceCall::Start(label.clone(), nonce.clone()),
                ));
                (me.tasks).push_front(Task::Await(call, Some((label, nonce))));
            }
            Task::Stop(instance) => {
                let call = must(self.cloud.send(&host.view(), InstanceCall::Stop(instance)));
                me.tasks.push_front(Task::Await(call, None));
            }
            Task::Await(call, start) => match (self.cloud.receive(call), start) {
                (None, start) => {
                    me.tasks.push_front(Task::Await(call, start));
                    return None;
                }
                (Some(Reply::Answered(Some(instance))), Some((label, nonce))) => {
                    me.must_look_again |= !record(host, label.machine(), &instance, &nonce);
                }
                (Some(reply), start) => {
                    host.seen.note_if(
                        reply == Reply::TimedOut && start.is_some(),
                        InstanceStartedWithoutAnswer,
                    );
                    me.must_look_again = true;
                }
            },
            Task::MarkDead(machine) => drop(host.must(|tx| tx.mark_machine_dead(&machine))),
            Task::Remove(machine) => drop(host.must(|tx| {
                tx.remove::<Address>(&machine)?;
                tx.remove_machine(&machine)
            })),
        }
        Some(())
    }

    pub fn cloud_turn(&mut self, host: &mut Host, pick: u8) -> Option<()> {
        // No row shows a call that lands after its caller crashed. A real host looks on a timer.
        if !self.cloud.deliver(pick)? {
            host.seen.note(InstanceCallOutlivedItsCaller);
            self.provisioners[0].must_look_again = true;
        }
        Some(())
    }

    pub fn check(&self, view: &View) {
        let provisioned = view.machines().filter(|row| row.instance().is_some());
        let addressed = view.rows::<Address>().map(|address| &address.machine);
        assert!(provisioned.map(|row| row.id()).eq(addressed));
        must(self.cloud.service.check(view));
    }

    /// Of all the instances started for a machine, only the recorded one can prove itself.
    pub fn check_nonces(&self, view: &View) {
        for (instance, label) in self.cloud.service.running() {
            let (label, nonce) = (
                label.machine(),
                self.cloud.service.nonce(&instance).unwrap(),
            );
            let is_recorded = (view.machine(label)).is_ok_and(|m| m.instance() == Some(&instance));
            assert_eq!(view.authenticate_machine(label, nonce).is_ok(), is_recorded);
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        assert!((view.machines()).all(|row| row.life().is_alive() && row.instance().is_some()));
        must(self.cloud.service.check_at_rest(view));
    }
}

/// The address is written first, so that a refusal has something to undo.
fn record(host: &mut Host, machine: &MachineId, instance: &InstanceId, nonce: &Nonce) -> bool {
    let address = Address {
        machine: machine.clone(),
        zone: 0,
        boots: 0,
    };
    let before = host.view().machine(machine);
    let is_wanted = before.is_ok_and(|row| row.life().is_alive() && row.instance().is_none());
    let result = host.commit(|tx| {
        tx.atomically(|tx| {
            tx.put(address)?;
            tx.set_provisioned(machine, instance, nonce)
        })
    });
    assert_eq!(matches!(result, Err(Failure::Refused(_))), !is_wanted);
    if let Err(Failure::Refused(error)) = &result {
        host.seen.note(match error {
            Error::Fleet(FleetError::AlreadyProvisioned { .. }) => ProvisionerLostTheRace,
            _ => MachineDiedWhileStarting,
        });
    }
    result.is_ok()
}
