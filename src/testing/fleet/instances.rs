//! A simulated cloud of instances, for provisioners.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::fleet::Label;
use crate::testing::FindingKind::{Leak, LiveDeleted, Stuck, Unconverged};
use crate::testing::{Fault, Finding, Service};
use crate::{InstanceId, Life, Machine, Nonce, View};

/// A simulated cloud that starts and stops instances. Stopping an instance that a machine still
/// uses, or that belongs to another state, is a [`Finding`]. A successful start answers with its
/// instance. A stop or a failed start answers `None`.
///
/// By default the cloud is well behaved. You can make its listings lag, make it reuse ids or treat
/// labels as idempotency keys, and make its instances vanish.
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
    /// `None` for an instance of another state.
    nonce: Option<Nonce>,
}

/// What a provisioner asks of [`Instances`].
#[derive(Clone, Debug)]
pub enum InstanceCall {
    /// Starts an instance. Each call starts a new one, unless the cloud is
    /// [idempotent](Instances::idempotent).
    Start(Label, Nonce),
    /// Stops an instance, if it is running.
    Stop(InstanceId),
    /// Stops an instance, if it is running and has this label.
    StopIfLabelled(InstanceId, Label),
}

impl Instances {
    /// Makes each [listing](Self::list) show what was running this many listings earlier.
    #[must_use]
    pub fn lagging(mut self, listings: usize) -> Self {
        self.listings = vec![Vec::from_iter(self.running()); listings].into();
        self
    }

    /// Makes each new instance take the lowest free id.
    #[must_use]
    pub fn reusing_ids(mut self) -> Self {
        self.reuses_ids = true;
        self
    }

    /// Makes a start with a known label return the earlier instance, instead of starting another.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.answers.get_or_insert_default();
        self
    }

    /// The instances that are running now, without any lag.
    pub fn running(&self) -> impl Iterator<Item = (InstanceId, Label)> {
        (self.running.iter()).map(|(id, instance)| (id.clone(), instance.label.clone()))
    }

    /// Lists the running instances, with any lag, in the form that
    /// [`reconcile_instances`](crate::Transaction::reconcile_instances) takes.
    pub fn list(&mut self) -> Vec<(InstanceId, Label)> {
        self.listings.push_back(self.running().collect());
        self.listings.pop_front().unwrap_or_default()
    }

    /// The nonce that a running instance was started with.
    #[must_use]
    pub fn nonce(&self, instance: &InstanceId) -> Option<&Nonce> {
        self.running.get(instance)?.nonce.as_ref()
    }

    /// Adds an instance that was started elsewhere, for an injected machine.
    pub fn add(&mut self, instance: InstanceId, label: Label, nonce: Nonce) {
        let nonce = Some(nonce);
        self.running.insert(instance, Instance { label, nonce });
    }

    /// Starts an instance for another state that shares the cloud, with one of that state's labels.
    pub fn start_for_another(&mut self, label: Label) -> Option<InstanceId> {
        self.start(label, None)
    }

    /// Removes an instance that nobody has stopped.
    pub fn vanish(&mut self, instance: &InstanceId) {
        let gone = self.running.remove_entry(instance);
        (self.vanished).extend(gone.map(|(id, instance)| (id, instance.label)));
    }

    /// Checks the instance of each machine that is not Dead. The instance must be running, unless
    /// it has [vanished](Self::vanish), and must have been started with the machine's label and
    /// nonce.
    ///
    /// # Errors
    ///
    /// [`LiveDeleted`] if an instance is not running, and [`Unconverged`] if it has the wrong label
    /// or nonce.
    pub fn check(&self, view: &View) -> Result<(), Finding> {
        self.in_use(view).try_for_each(|(machine, instance)| {
            let (id, running) = (machine.id(), self.running.get(instance));
            let Instance { label, nonce } = running.ok_or_else(|| {
                LiveDeleted.found(format!("instance {instance} of machine {id} does not run"))
            })?;
            let has_nonce = nonce
                .as_ref()
                .is_some_and(|nonce| machine.check_provisioned(nonce));
            Unconverged.unless(*label == machine.label() && has_nonce, || {
                format!("instance {instance} has another label or nonce than machine {id}")
            })
        })
    }

    /// Runs [`check`](Self::check), and also checks that provisioning is finished. Each Alive
    /// machine must have its instance, and the provisioner's plan must be empty. Any other running
    /// instance must belong to another state, and the plan must list it as unknown.
    ///
    /// # Errors
    ///
    /// The same as for `check`, and [`Leak`] and [`Stuck`].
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
        let machines = view
            .machines()
            .filter(|machine| machine.life() != Life::Dead);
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
            .is_some_and(|instance| instance.nonce.is_none());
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
