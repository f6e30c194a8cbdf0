//! Two provisioners that compete, on stale listings and stale plans, and their cloud.

use std::collections::{BTreeMap, VecDeque};

use orchstate::fleet::Label;
use orchstate::{
    Error, FleetError, Index, Indexes, InstanceId, Life, MachineId, Nonce, Record, View, Writable,
};
use serde::{Deserialize, Serialize};

use super::bell::Bell;
use super::fleet_world::id;
use super::history::Fate;
use super::host::{Failure, Host};
use super::line::{Line, Reply, Ticket};
use super::tally::Situation::*;

/// A table of the host's own, with a row for each provisioned machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub machine: MachineId,
    pub zone: u8,
    pub boots: u32,
}

impl Address {
    pub const BY_ZONE: Index<Self, u8> = Index::new("zone", |address| address.zone);
}

impl Record for Address {
    const TABLE: &'static str = "addresses";
    type Key = MachineId;

    fn key(&self) -> MachineId {
        self.machine.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_ZONE);
    }
}

impl Writable for Address {}

pub struct Machines {
    /// A start answers with its instance, and a failure or a stop with none.
    pub line: Line<Request, Option<InstanceId>>,
    pub fates: VecDeque<Fate>,
    running: BTreeMap<InstanceId, (Label, Nonce)>,
    provisioners: [Provisioner; 2],
    nonces: u32,
    started: u32,
}

pub enum Request {
    Start(Label, Nonce),
    Stop(InstanceId),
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
    Await(Ticket, Option<(Label, Nonce)>),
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
            line: Line::default(),
            fates: VecDeque::new(),
            running: BTreeMap::new(),
            provisioners: provisioners(host),
            nonces: 0,
            started: 0,
        }
    }

    pub fn restart(&mut self, host: &mut Host) {
        let mut tasks = self.provisioners.iter().flat_map(|p| &p.tasks);
        let was_starting = tasks.any(|task| matches!(task, Task::Await(_, Some(_))));
        host.seen.note_if(was_starting, CrashBetweenStartAndRecord);
        self.provisioners = provisioners(host);
        self.line.hang_up();
    }

    pub fn provisioner_turn(&mut self, host: &mut Host, which: usize) -> Option<()> {
        let me = &mut self.provisioners[which];
        let Some(task) = me.tasks.pop_front() else {
            (me.bell.rang() | std::mem::take(&mut me.must_look_again)).then_some(())?;
            me.tasks.push_back(Task::Plan(listing(&self.running)));
            return Some(());
        };
        match task {
            Task::Plan(listed) => {
                let plan = host.view().plan_provisioning(listed);
                me.tasks = (plan.mark_dead().iter().cloned().map(Task::MarkDead))
                    .chain(plan.stop().iter().cloned().map(Task::Stop))
                    .chain(plan.remove().iter().cloned().map(Task::Remove))
                    .chain(plan.labels().iter().cloned().map(Task::Start))
                    .collect();
            }
            Task::Start(label) => {
                self.nonces += 1;
                let nonce: Nonce = id(&format!("nonce-{}", self.nonces));
                let ticket = (self.line).send(Request::Start(label.clone(), nonce.clone()));
                (me.tasks).push_front(Task::Await(ticket, Some((label, nonce))));
            }
            Task::Stop(instance) => {
                let ticket = self.line.send(Request::Stop(instance));
                me.tasks.push_front(Task::Await(ticket, None));
            }
            Task::Await(ticket, start) => match (self.line.receive(ticket, host.now()), start) {
                (None, start) => {
                    me.tasks.push_front(Task::Await(ticket, start));
                    return None;
                }
                (Some(Reply::Answered(Some(instance))), Some((label, nonce))) => {
                    me.must_look_again |= !record(host, label.machine(), &instance, &nonce);
                }
                (Some(_), _) => me.must_look_again = true,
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
        let call = self.line.accept(pick)?;
        let fate = self.fates.pop_front().unwrap_or(Fate::Succeeds);
        let mut answer = None;
        match (call.request, fate) {
            (_, Fate::Fails) | (Request::Stop(_), Fate::FailsHalfway) => {}
            (Request::Start(label, nonce), _) => {
                self.started += 1;
                let instance: InstanceId = id(&format!("i-{}", self.started));
                self.running.insert(instance.clone(), (label, nonce));
                answer = Some(instance).filter(|_| fate != Fate::FailsHalfway);
                let is_silent = matches!(fate, Fate::Silent { .. });
                host.seen.note_if(is_silent, InstanceStartedWithoutAnswer);
            }
            (Request::Stop(instance), _) => drop(self.running.remove(&instance)),
        }
        // No row shows a call that lands after its caller crashed. A real host looks on a timer.
        if call.ticket.is_none() {
            host.seen.note(InstanceCallOutlivedItsCaller);
            self.provisioners[0].must_look_again = true;
        }
        self.line.answer(call.ticket, fate, host.now(), answer);
        Some(())
    }

    pub fn check(&self, view: &View) {
        let provisioned = view.machines().filter(|row| row.instance().is_some());
        let addressed = view.rows::<Address>().map(|address| &address.machine);
        assert!(provisioned.map(|row| row.id()).eq(addressed));
        for machine in view.machines() {
            let id = machine.id();
            assert!(id.parent().is_none_or(|parent| {
                view.machine(&parent).is_ok_and(|row| row.life().is_alive())
            }));
            if machine.life() == Life::Dead {
                assert_eq!(machine.unit_count(), 0);
            } else if let Some(instance) = machine.instance() {
                let label = self.running.get(instance).map(|(label, _)| label.machine());
                assert_eq!(label, Some(id), "{instance} was stopped while in use");
            }
        }
    }

    /// Of all the instances started for a machine, only the recorded one can prove itself.
    pub fn check_nonces(&self, view: &View) {
        for (instance, (label, nonce)) in &self.running {
            let label = label.machine();
            let is_recorded = (view.machine(label)).is_ok_and(|m| m.instance() == Some(instance));
            assert_eq!(view.authenticate_machine(label, nonce).is_ok(), is_recorded);
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        let plan = view.plan_provisioning(listing(&self.running));
        assert!(plan.is_empty(), "the provisioners slept through {plan:?}");
        assert!((view.machines()).all(|row| row.life().is_alive() && row.instance().is_some()));
        assert_eq!(self.running.len(), view.machines().count(), "a leak");
    }
}

fn listing(running: &BTreeMap<InstanceId, (Label, Nonce)>) -> Vec<(InstanceId, Label)> {
    let labelled = (running.iter()).map(|(instance, (label, _))| (instance.clone(), label.clone()));
    labelled.collect()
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
