//! A simulated cloud of instances, for provisioners.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::FindingKind::{Leak, LiveDeleted, Stuck, Unconverged};
use super::{Fault, Finding, Service};
use crate::fleet::Label;
use crate::{InstanceId, Life, Machine, Nonce, View};

/// A cloud that starts and stops instances, and objects to stopping one that a machine still uses or that is
/// another state's. A start answers with its instance, and a failure or a stop with none.
///
/// By default it is a simple cloud. It can be made to lag, to give ids out again and to take labels for
/// idempotency keys, and its instances can vanish.
///
/// ```
/// use orchstate::testing::{InstanceCall, Instances, Service};
/// use orchstate::{MachineSpec, State};
///
/// let (state, mut cloud) = (State::new(), Instances::default().lagging(1).reusing_ids());
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let start = state.transact(|tx| tx.claim_starts(1))?.remove(0);
/// cloud.serve(&InstanceCall::Start(start.label().clone(), start.nonce().clone()), None);
///
/// let mut reconcile = || state.transact(|tx| tx.reconcile_instances(cloud.list()));
/// assert_eq!([reconcile()?.adopt().len(), reconcile()?.adopt().len()], [0, 1]);
/// cloud.check_at_rest(&state.snapshot())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Instances {
    running: BTreeMap<InstanceId, Instance>,
    /// The instances that have gone without being stopped.
    vanished: BTreeSet<(InstanceId, Label)>,
    /// What the next listings show, oldest first.
    listings: VecDeque<Vec<(InstanceId, Label)>>,
    /// The instance that each label has been answered with, if labels are idempotency keys.
    answers: Option<BTreeMap<Label, InstanceId>>,
    reuses_ids: bool,
    started: u64,
}

#[derive(Clone, Debug)]
struct Instance {
    label: Label,
    /// Another state's has none.
    nonce: Option<Nonce>,
}

/// What a provisioner asks of [`Instances`].
#[derive(Clone, Debug)]
pub enum InstanceCall {
    /// To start one. Each such call starts another, unless the cloud is [idempotent](Instances::idempotent).
    Start(Label, Nonce),
    /// To stop one, if it runs.
    Stop(InstanceId),
    /// To stop one, if it runs and has this label.
    StopIfLabelled(InstanceId, Label),
}

impl Instances {
    /// Has each [listing](Self::list) show what ran as of this many listings earlier.
    #[must_use]
    pub fn lagging(mut self, listings: usize) -> Self {
        self.listings = vec![Vec::from_iter(self.running()); listings].into();
        self
    }

    /// Has each new instance take the lowest id that is free.
    #[must_use]
    pub fn reusing_ids(mut self) -> Self {
        self.reuses_ids = true;
        self
    }

    /// Has it answer a label that it knows with the same instance again, and start none.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.answers.get_or_insert_default();
        self
    }

    /// What runs at this moment.
    pub fn running(&self) -> impl Iterator<Item = (InstanceId, Label)> {
        (self.running.iter()).map(|(id, instance)| (id.clone(), instance.label.clone()))
    }

    /// What it says is running, as [`reconcile_instances`](crate::Transaction::reconcile_instances) takes it.
    pub fn list(&mut self) -> Vec<(InstanceId, Label)> {
        self.listings.push_back(self.running().collect());
        self.listings.pop_front().unwrap_or_default()
    }

    /// The nonce that a running instance was started with.
    #[must_use]
    pub fn nonce(&self, instance: &InstanceId) -> Option<&Nonce> {
        self.running.get(instance)?.nonce.as_ref()
    }

    /// Adds an instance that it did not start, for an injected machine.
    pub fn add(&mut self, instance: InstanceId, label: Label, nonce: Nonce) {
        let nonce = Some(nonce);
        self.running.insert(instance, Instance { label, nonce });
    }

    /// Starts an instance for another state that shares the cloud, with one of that state's labels.
    pub fn start_for_another(&mut self, label: Label) -> Option<InstanceId> {
        self.start(label, None)
    }

    /// Has an instance go, though nobody has stopped it.
    pub fn vanish(&mut self, instance: &InstanceId) {
        let gone = self.running.remove_entry(instance);
        (self.vanished).extend(gone.map(|(id, instance)| (id, instance.label)));
    }

    /// Checks that each instance which a machine that is not Dead records is running, unless it has
    /// [vanished](Self::vanish), and was started for it with the nonce that it records.
    ///
    /// # Errors
    ///
    /// [`LiveDeleted`] if it does not run, and otherwise [`Unconverged`].
    pub fn check(&self, view: &View) -> Result<(), Finding> {
        self.in_use(view).try_for_each(|(machine, instance)| {
            let (id, running) = (machine.id(), self.running.get(instance));
            let Instance { label, nonce } = running.ok_or_else(|| {
                LiveDeleted.found(format!("instance {instance} of machine {id} does not run"))
            })?;
            let has_nonce = nonce
                .as_ref()
                .is_some_and(|it| machine.check_provisioned(it));
            Unconverged.unless(*label == machine.label() && has_nonce, || {
                format!("instance {instance} has another label or nonce than machine {id}")
            })
        })
    }

    /// [`check`](Self::check) for when the provisioner has nothing left to do. Each Alive machine has its instance,
    /// nothing else runs but other states' instances, and the plan is empty and has just those for unknown.
    ///
    /// # Errors
    ///
    /// Those of `check`, [`Leak`] and [`Stuck`].
    pub fn check_at_rest(&self, view: &View) -> Result<(), Finding> {
        self.check(view)?;
        let plan = view.provisioner_plan(self.running());
        let used = BTreeSet::from_iter(self.in_use(view).map(|(_, instance)| instance));
        for (id, instance) in &self.running {
            let is_known = match instance.nonce {
                Some(_) => used.contains(id),
                None => plan.unknown().contains(id),
            };
            Leak.unless(is_known, || format!("instance {id} runs for no machine"))?;
        }
        let mut alive = view.machines().filter(|machine| machine.life().is_alive());
        match alive.find(|machine| machine.instance().is_none()) {
            Some(machine) => Err(Stuck.found(format!("machine {} has no instance", machine.id()))),
            None => Stuck.unless(plan.is_empty(), || {
                format!("the provisioner has left {plan:?}")
            }),
        }
    }

    fn in_use<'v>(&self, view: &'v View) -> impl Iterator<Item = (&'v Machine, &'v InstanceId)> {
        let machines = view.machines().filter(|it| it.life() != Life::Dead);
        let recorded = machines.filter_map(|machine| Some((&**machine, machine.instance()?)));
        recorded.filter(|(machine, id)| !self.vanished.contains(&((*id).clone(), machine.label())))
    }

    fn start(&mut self, label: Label, nonce: Option<Nonce>) -> Option<InstanceId> {
        if let Some(earlier) = self
            .answers
            .as_ref()
            .and_then(|answers| answers.get(&label))
        {
            return Some(earlier.clone());
        }
        self.started += 1;
        let first = if self.reuses_ids { 1 } else { self.started };
        let mut ids = (first..).flat_map(|number| format!("simulated-{number}").parse());
        let id: InstanceId = ids.find(|id| !self.running.contains_key(id))?;
        if let Some(answers) = &mut self.answers {
            answers.insert(label.clone(), id.clone());
        }
        self.running.insert(id.clone(), Instance { label, nonce });
        Some(id)
    }

    /// The instance that a call would stop now.
    fn stopped_by<'c>(&self, call: &'c InstanceCall) -> Option<&'c InstanceId> {
        match call {
            InstanceCall::Start(..) => None,
            InstanceCall::Stop(id) => Some(id),
            InstanceCall::StopIfLabelled(id, label) => {
                (self.running.get(id)?.label == *label).then_some(id)
            }
        }
    }
}

impl Service for Instances {
    type Request = InstanceCall;
    type Answer = Option<InstanceId>;

    fn judge(&mut self, view: &View, call: &InstanceCall) -> Result<(), Finding> {
        let Some(stopped) = self.stopped_by(call) else {
            return Ok(());
        };
        let is_anothers = self
            .running
            .get(stopped)
            .is_some_and(|it| it.nonce.is_none());
        LiveDeleted.unless(!is_anothers, || {
            format!("instance {stopped} is stopped, and is another state's")
        })?;
        self.in_use(view).try_for_each(|(machine, instance)| {
            LiveDeleted.unless(instance != stopped, || {
                format!(
                    "instance {instance} is stopped under machine {}",
                    machine.id()
                )
            })
        })
    }

    fn serve(&mut self, call: &InstanceCall, fault: Option<Fault>) -> Option<InstanceId> {
        match (call, fault) {
            (InstanceCall::Start(label, nonce), None | Some(Fault::FailsHalfway)) => {
                (self.start(label.clone(), Some(nonce.clone()))).filter(|_| fault.is_none())
            }
            (_, None) => self.running.remove(self.stopped_by(call)?).and(None),
            _ => None,
        }
    }
}
