//! Two provisioners that compete for starts, and reconcile on stale listings, and their cloud.

mod judge;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use orchstate::fleet::{Label, ProvisioningPolicy, Start};
use orchstate::testing::{CallId, InstanceCall, Instances, Remote, Reply, Service};
use orchstate::{Error, FleetError, InstanceId, Life, MachineId, Nonce, View};

use super::bell::Bell;
use super::host::Host;
use super::must;
use super::tally::Situation::*;
pub use judge::Judge;

/// Shorter than a slow call, so that some starts outlive their leases.
const LEASE: Duration = Duration::from_secs(20);

pub const POLICY: ProvisioningPolicy = ProvisioningPolicy::new()
    .lease(LEASE)
    .listing_lag(Duration::from_secs(30));

pub struct Machines {
    pub cloud: Remote<Instances>,
    provisioners: [Provisioner; 2],
    pub judge: Judge,
    /// The label of every start that any history has claimed.
    labels: BTreeSet<Label>,
    /// The instances that any history has asked to stop.
    stopped: BTreeSet<(InstanceId, Label)>,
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
            cloud: Remote::new(Instances::default(), &host.time.truth),
            provisioners: provisioners(host),
            judge: Judge::default(),
            labels: BTreeSet::new(),
            stopped: BTreeSet::new(),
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

    /// The provisioners outlive a return to a backup, and go on with the lost history's starts. They drop its plans.
    pub fn go_back(&mut self, host: &mut Host, judge: Judge) {
        self.judge = judge;
        self.judge.begin_history(host);
        while self.cloud_turn(host, 0).is_some() {}
        for me in &mut self.provisioners {
            me.bell = host.bell(host.state.watch_provisioning());
            (me.tasks).retain(|task| !matches!(task, Task::Reconcile(_) | Task::Stop(..)));
        }
        // To the restored state, an instance that the lost history has stopped has vanished.
        let cloud = &mut self.cloud.service;
        for (instance, label) in &self.stopped {
            if cloud.nonce(instance).is_none() {
                cloud.add(instance.clone(), label.clone(), Nonce::bootstrap());
                cloud.vanish(instance);
            }
        }
    }

    /// Has a provisioner list the cloud, as a real one does about once a minute.
    pub fn look_again(&mut self) {
        self.provisioners[0].must_look_again = true;
    }

    /// An Alive machine whose instance the lost history has stopped.
    pub fn bereft(&self, view: &View) -> Option<MachineId> {
        let is_gone = |instance| self.cloud.service.nonce(instance).is_none();
        let mut alive = view.machines().filter(|row| row.life().is_alive());
        alive
            .find(|row| row.instance().is_some_and(is_gone))
            .map(|row| row.id().clone())
    }

    /// The operator stops the instances that the plan has as unknown. Each must be from before a return to a backup.
    pub fn stop_unknown(&mut self, view: &View) {
        let plan = view.provisioner_plan(self.cloud.service.running());
        for instance in plan.unknown() {
            assert!(self.judge.is_disowned(plan.label_of(instance)), "{plan:?}");
            let stop = InstanceCall::Stop(instance.clone());
            must(self.cloud.service.judge(view, &stop));
            self.cloud.service.serve(&stop, None);
        }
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
                    assert!(
                        self.labels.insert(start.label().clone()),
                        "the label of {start:?} repeats"
                    );
                    self.judge.note_claim(host, &start);
                    me.tasks.push_front(Task::Start(start));
                }
            }
            Task::Start(start) => {
                let request = InstanceCall::Start(start.label().clone(), start.nonce().clone());
                let call = must(self.cloud.send(&host.view(), request));
                me.tasks.push_front(Task::Await(call, Some(start)));
            }
            Task::List => (me.tasks).push_front(Task::Reconcile(self.cloud.service.list())),
            Task::Reconcile(listing) => {
                let stops = self.judge.reconcile(host, listing).into_iter();
                me.tasks
                    .extend(stops.map(|(instance, label)| Task::Stop(instance, label)));
            }
            Task::Stop(instance, label) => {
                self.stopped.insert((instance.clone(), label.clone()));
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
                    self.judge.record(host, &start, &instance);
                }
                (Some(reply), Some(start)) => {
                    (host.seen).note_if(reply == Reply::TimedOut, InstanceStartedWithoutAnswer);
                    self.judge.fail(host, &start);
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
            self.look_again();
        }
        Some(())
    }

    pub fn check(&self, host: &Host, view: &View) {
        let provisioned = view.machines().filter(|row| row.instance().is_some());
        assert!(provisioned.map(|row| row.id()).eq(host.ledger.rows.keys()));
        host.ledger.check(view);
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
