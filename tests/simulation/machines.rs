//! Two provisioners that compete for starts, and reconcile on stale listings, and their cloud.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orchstate::fleet::{Label, ProvisioningPolicy, Start};
use orchstate::testing::{CallId, InstanceCall, Instances, Remote, Reply};
use orchstate::{Blocker, Error, FleetError, InstanceId, Life, MachineId, Timestamp, View};

use super::bell::Bell;
use super::controller::Address;
use super::host::{Failure, Host};
use super::must;
use super::tally::Situation::*;

/// Shorter than a slow call, so that some starts outlive their leases.
const LEASE: Duration = Duration::from_secs(20);

pub const POLICY: ProvisioningPolicy = ProvisioningPolicy::new()
    .lease(LEASE)
    .listing_lag(Duration::from_secs(30));

pub struct Machines {
    pub cloud: Remote<Instances>,
    provisioners: [Provisioner; 2],
    /// The oracle's record of each machine's newest start, which survives a crash.
    newest: BTreeMap<MachineId, Attempt>,
}

struct Attempt {
    label: Label,
    number: u32,
    /// The end of its lease, or of its backoff once it has failed. No other start may come earlier.
    until: Timestamp,
    has_failed: bool,
}

struct Provisioner {
    bell: Bell,
    /// Whether the cloud may have changed in a way that no row shows.
    must_look_again: bool,
    tasks: VecDeque<Task>,
}

enum Task {
    Claim,
    Start(Start),
    List,
    Reconcile(Vec<(InstanceId, Label)>),
    Stop(InstanceId, Label),
    Await(CallId, Option<Start>),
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
            newest: BTreeMap::new(),
        }
    }

    /// The starts that the old provisioners held are adopted, or come back when their leases end.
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
            me.tasks.extend([Task::Claim, Task::List]);
            return self.provisioner_turn(host, which);
        };
        match task {
            Task::Claim => {
                // One claims a start at a time, and the other lets its later starts wait.
                for start in host
                    .must(|tx| tx.claim_starts(1 + 2 * which))
                    .unwrap_or_default()
                {
                    note_claim(&mut self.newest, host, &start);
                    me.tasks.push_front(Task::Start(start));
                }
            }
            Task::Start(start) => {
                let request = InstanceCall::Start(start.label().clone(), start.nonce().clone());
                let call = must(self.cloud.send(&host.view(), request));
                me.tasks.push_front(Task::Await(call, Some(start)));
            }
            Task::List => (me.tasks).push_front(Task::Reconcile(self.cloud.service.list())),
            Task::Reconcile(listing) => me.tasks.extend(reconcile(host, listing)),
            Task::Stop(instance, label) => {
                let request = InstanceCall::StopIfLabelled(instance, label);
                let call = must(self.cloud.send(&host.view(), request));
                me.tasks.push_front(Task::Await(call, None));
            }
            Task::Await(call, start) => match (self.cloud.receive(call), start) {
                (None, start) => {
                    me.tasks.push_front(Task::Await(call, start));
                    return None;
                }
                (Some(Reply::Answered(Some(instance))), Some(start)) => {
                    record(host, &start, &instance);
                }
                (Some(reply), Some(start)) => {
                    (host.seen).note_if(reply == Reply::TimedOut, InstanceStartedWithoutAnswer);
                    fail(&mut self.newest, host, &start);
                }
                (Some(_), None) => me.must_look_again = true,
            },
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

    /// Of all the instances started for a machine, only the recorded one can prove itself. Each
    /// other is told why it cannot.
    pub fn check_nonces(&self, view: &View) {
        for (instance, label) in self.cloud.service.running() {
            let (id, nonce) = (
                label.machine(),
                self.cloud.service.nonce(&instance).unwrap(),
            );
            let verdict = view.authenticate_machine(id, nonce);
            let Ok(row) = view.machine(id) else {
                assert!(matches!(
                    verdict,
                    Err(Error::Fleet(FleetError::NotFound { .. }))
                ));
                continue;
            };
            let (machine, is_recorded) = (id.clone(), row.instance() == Some(&instance));
            let expected = match (row.life(), row.instance()) {
                (Life::Dead, _) => Err(FleetError::MachineDead { machine }),
                _ if is_recorded => Ok(()),
                (Life::Alive, None) => Err(FleetError::NotProvisioned { machine }),
                _ => Err(FleetError::WrongInstance { machine }),
            };
            assert_eq!(verdict, expected.map_err(Error::Fleet));
            assert_eq!(row.check_provisioned(nonce), is_recorded);
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        assert!((view.machines()).all(|row| row.life().is_alive() && row.instance().is_some()));
        assert!(
            view.machines()
                .all(|row| view.blockers(row.id()).unwrap().is_empty())
        );
        must(self.cloud.service.check_at_rest(view));
    }
}

/// A machine gets a start only while it needs one, and only after its last lease or backoff.
fn note_claim(newest: &mut BTreeMap<MachineId, Attempt>, host: &mut Host, start: &Start) {
    let (view, id) = (host.view(), start.machine());
    assert!(needs_instance(&view, id));
    assert!(
        id.parent()
            .is_none_or(|parent| view.machine(&parent).unwrap().instance().is_some())
    );
    let attempt = Attempt {
        label: start.label().clone(),
        number: start.attempt(),
        until: host.now() + LEASE,
        has_failed: false,
    };
    let Some(earlier) = newest.insert(id.clone(), attempt) else {
        return assert_eq!(start.attempt(), 1);
    };
    assert!(earlier.until <= host.now(), "{start:?} comes too early");
    assert_ne!(*start.label(), earlier.label);
    assert_eq!(start.attempt(), earlier.number + 1);
    host.seen.note(match earlier.has_failed {
        true => StartRepeatedAfterBackoff,
        false => StartTakenOverAfterItsLease,
    });
}

/// A start that is still running backs off, and the failure of any other changes nothing.
fn fail(newest: &mut BTreeMap<MachineId, Attempt>, host: &mut Host, start: &Start) -> Option<()> {
    let (before, id) = (host.view(), start.machine());
    let attempt = newest.get_mut(id).unwrap();
    let is_running = attempt.label == *start.label()
        && attempt.until > host.now()
        && needs_instance(&before, id);
    host.must(|tx| tx.fail_start(start, "no quota"))?;
    if !is_running {
        assert_eq!(host.view().machine(id).ok(), before.machine(id).ok());
        return None;
    }
    let waits = host.view().blockers(id).unwrap();
    let Blocker::StartFailed {
        reason,
        until: Some(until),
    } = &waits[0]
    else {
        panic!("machine {id} does not back off: {waits:?}");
    };
    assert!(reason == "no quota" && *until > host.now());
    (attempt.until, attempt.has_failed) = (*until, true);
    Some(())
}

/// The address is written first, so that a refusal has something to undo.
fn record(host: &mut Host, start: &Start, instance: &InstanceId) {
    let (before, id) = (host.view(), start.machine());
    let is_adopted = (before.machine(id))
        .is_ok_and(|row| row.life().is_alive() && row.instance() == Some(instance));
    let result = host.commit(|tx| {
        tx.atomically(|tx| {
            tx.put(first_address(id))?;
            tx.set_provisioned(id, instance, start.nonce())
        })
    });
    let is_wanted = is_adopted || needs_instance(&before, id);
    assert_eq!(matches!(result, Err(Failure::Refused(_))), !is_wanted);
    host.seen.note_if(is_adopted, AdoptedInstanceRecorded);
    if let Err(Failure::Refused(error)) = &result {
        host.seen.note(match error {
            Error::Fleet(FleetError::AlreadyProvisioned { .. }) => ProvisionerLostTheRace,
            _ => MachineDiedWhileStarting,
        });
    }
}

/// Gives the instances to stop. The host's own rows follow the machines in the same transaction.
fn reconcile(host: &mut Host, listing: Vec<(InstanceId, Label)>) -> Vec<Task> {
    let plan = host.must(|tx| {
        let preview = tx.provisioner_plan(listing.clone());
        let plan = tx.reconcile_instances(listing)?;
        assert_eq!(plan, preview);
        for instance in plan.adopt() {
            tx.put(first_address(plan.label_of(instance).machine()))?;
        }
        for machine in plan.remove() {
            tx.remove::<Address>(machine)?;
        }
        Ok(plan)
    });
    let plan = plan.unwrap_or_default();
    assert!(plan.unknown().is_empty(), "{plan:?}");
    host.seen.note_if(!plan.adopt().is_empty(), InstanceAdopted);
    let stop =
        |instance: &InstanceId| Task::Stop(instance.clone(), plan.label_of(instance).clone());
    plan.stop().iter().map(stop).collect()
}

fn needs_instance(view: &View, id: &MachineId) -> bool {
    (view.machine(id)).is_ok_and(|row| row.life().is_alive() && row.instance().is_none())
}

fn first_address(machine: &MachineId) -> Address {
    Address {
        machine: machine.clone(),
        zone: 0,
        boots: 0,
    }
}
