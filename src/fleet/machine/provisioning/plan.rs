//! Comparing a listing of the cloud's instances with the machines, without changing the state.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use super::absence::Absence;
use super::start::OpenStarts;
use crate::fleet::Life;
use crate::fleet::machine::record::{MachineStage, Provision};
use crate::fleet::machine::{InstanceId, Label, Machine, MachineId};
use crate::store::{Moment, View};

/// How the cloud and the machines differ, from
/// [`reconcile_instances`](crate::Transaction::reconcile_instances) or [`View::provisioner_plan`].
/// The host must stop the instances in [`stop`](Self::stop), and the engine does the rest.
///
/// ```
/// use orchstate::{InstanceId, MachineSpec, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let start = state.transact(|tx| tx.claim_starts(1))?.remove(0);
/// let instance: InstanceId = "i-1".parse()?;
/// let listing = [(instance.clone(), start.label().clone())];
///
/// // The provisioner crashed before it could record the instance.
/// let plan = state.transact(|tx| tx.reconcile_instances(listing.clone()))?;
/// assert_eq!(plan.adopt(), ["i-1"]);
///
/// state.transact(|tx| tx.force_machine(&id))?;
/// let plan = state.transact(|tx| tx.reconcile_instances(listing))?;
/// assert_eq!(plan.stop(), ["i-1"]);
/// assert_eq!(plan.label_of(&instance), start.label());
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct ProvisionerPlan {
    adopt: Vec<InstanceId>,
    stop: Vec<InstanceId>,
    unknown: Vec<InstanceId>,
    labels: BTreeMap<InstanceId, Label>,
    missing: Vec<MachineId>,
    mark_dead: Vec<MachineId>,
    remove: Vec<MachineId>,
    refused: BTreeMap<MachineId, String>,
}

impl ProvisionerPlan {
    /// The instances that no machine will use, which the host must stop. A cloud may reuse an id,
    /// so stop an instance only while it still has [its label](Self::label_of). Stopping an
    /// instance wakes no watcher, so reconcile again afterwards.
    #[must_use]
    pub fn stop(&self) -> &[InstanceId] {
        &self.stop
    }

    /// The label with which an instance in this plan was listed. For any other instance, this
    /// returns a label that no state issues.
    #[must_use]
    pub fn label_of(&self, instance: &InstanceId) -> &Label {
        self.labels.get(instance).unwrap_or(Label::placeholder())
    }

    /// The instances that this state does not recognise, and so never stops. They belong to another
    /// state, to a copy of this one, or to a history that was lost in a restore. Show them to an
    /// operator.
    #[must_use]
    pub fn unknown(&self) -> &[InstanceId] {
        &self.unknown
    }

    /// The Alive machines whose instances have been absent from listings for longer than the
    /// [listing lag](crate::fleet::ProvisioningPolicy::listing_lag). The engine does not destroy
    /// these machines.
    #[must_use]
    pub fn missing(&self) -> &[MachineId] {
        &self.missing
    }

    /// The instances that were started and never recorded, which reconciling records.
    #[must_use]
    pub fn adopt(&self) -> &[InstanceId] {
        &self.adopt
    }

    /// The Dying machines that are empty, which reconciling marks Dead. The next plan stops their
    /// instances.
    #[must_use]
    pub fn mark_dead(&self) -> &[MachineId] {
        &self.mark_dead
    }

    /// The Dead machines whose instances no longer run, which reconciling removes.
    #[must_use]
    pub fn remove(&self) -> &[MachineId] {
        &self.remove
    }

    /// The machines whose changes [`on_change`](crate::StateBuilder::on_change) refused, each with
    /// the reason. Nothing is adopted, marked or removed for them, and the next reconciliation
    /// tries again.
    pub fn refused(&self) -> impl Iterator<Item = (&MachineId, &str)> {
        (self.refused.iter()).map(|(machine, reason)| (machine, reason.as_str()))
    }

    /// Whether there is nothing to adopt, stop, mark Dead or remove. An empty plan may still list
    /// unknown instances or missing machines.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        [&self.adopt, &self.stop].iter().all(|list| list.is_empty())
            && [&self.mark_dead, &self.remove]
                .iter()
                .all(|list| list.is_empty())
    }

    /// Removes the refused machines from the plan's lists, and records the refusals.
    pub(in crate::fleet::machine) fn without(
        mut self,
        refused: BTreeMap<MachineId, String>,
    ) -> Self {
        let is_done = |id: &MachineId| !refused.contains_key(id);
        (self.adopt).retain(|instance| {
            self.labels
                .get(instance)
                .is_some_and(|label| is_done(&label.machine))
        });
        self.mark_dead.retain(is_done);
        self.remove.retain(is_done);
        Self { refused, ..self }
    }
}

/// A plan, with the other findings that reconciling records.
#[derive(Default)]
pub(in crate::fleet::machine) struct Survey {
    pub(in crate::fleet::machine) plan: ProvisionerPlan,
    /// The Alive machines whose instances are not listed.
    pub(in crate::fleet::machine) absent: Vec<MachineId>,
    /// The machines whose instances are listed again.
    pub(in crate::fleet::machine) returned: Vec<MachineId>,
    /// The starts whose instances have an id that another machine records, each with that machine.
    pub(in crate::fleet::machine) clashes: Vec<(Label, MachineId)>,
}

/// The decision about one listed instance.
enum Verdict {
    Leave,
    Adopt,
    Clash(MachineId),
    Stop,
    Unknown,
}

/// # Machines: reconciling
impl View {
    /// The plan that [`reconcile_instances`](crate::Transaction::reconcile_instances) would return
    /// for a listing. This changes nothing.
    pub fn provisioner_plan(
        &self,
        running: impl IntoIterator<Item = (InstanceId, Label)>,
    ) -> ProvisionerPlan {
        self.survey_instances(running.into_iter().collect(), self.read_time())
            .plan
    }

    /// Compares the listing with the recorded instances, by merging the two in the order of their
    /// ids.
    pub(in crate::fleet::machine) fn survey_instances(
        &self,
        mut listing: Vec<(InstanceId, Label)>,
        now: Moment,
    ) -> Survey {
        listing.sort_unstable();
        listing.dedup();
        let (mut survey, mut adopting) = (Survey::default(), BTreeMap::new());
        let mut listing = listing.into_iter().peekable();
        let holders = self.lookup_range(Machine::BY_INSTANCE, ..);
        for holder in holders.map(|row| Some(&**row)).chain([None]) {
            let (recorded, mut runs) = (holder.and_then(Machine::instance), false);
            while let Some((id, label)) =
                listing.next_if(|(id, _)| recorded.is_none_or(|recorded| id <= recorded))
            {
                let holder = holder.filter(|_| recorded == Some(&id));
                let verdict = self.verdict_on(&label, holder);
                // A Dead machine waits only for an instance that is being stopped.
                runs |= holder.is_some_and(|holder| {
                    self.may_have(holder, &label)
                        && holder.id == label.machine
                        && (holder.life != Life::Dead || matches!(verdict, Verdict::Stop))
                });
                match verdict {
                    // The next plan stops any other instance of a machine that adopts one.
                    Verdict::Adopt if adopting.contains_key(&label.machine) => {}
                    Verdict::Adopt => _ = adopting.insert(label.machine.clone(), (id, label)),
                    verdict => survey.note(verdict, id, label),
                }
            }
            let Some(holder) = holder else { break };
            let list = match (runs, holder.life) {
                (true, _) if Absence::is_noted(self, holder) => &mut survey.returned,
                (false, Life::Alive) => &mut survey.absent,
                (false, Life::Dead) => &mut survey.plan.remove,
                _ => continue,
            };
            list.push(holder.id.clone());
        }
        (adopting.into_values()).for_each(|(id, label)| survey.note(Verdict::Adopt, id, label));

        let (plan, at) = (&mut survey.plan, |stage| {
            self.lookup(Machine::BY_STAGE, &stage)
        });
        plan.mark_dead = at(MachineStage::Drained)
            .map(|machine| machine.id.clone())
            .collect();
        let never_started = at(MachineStage::Dead).filter(|machine| machine.instance.is_none());
        plan.remove
            .extend(never_started.map(|machine| machine.id.clone()));
        plan.remove.sort_unstable();
        survey.absent.sort_unstable();
        let missing = survey
            .absent
            .iter()
            .filter(|id| Absence::is_overdue(self, id, now));
        plan.missing = missing.cloned().collect();
        survey
    }

    /// Whether a listed instance with this label can be the one that `holder` records under the
    /// same id. A host that provisions by hand may have taken the instance from another machine's
    /// start.
    fn may_have(&self, holder: &Machine, label: &Label) -> bool {
        holder.has_label(label) || (holder.provision == Provision::ByHand && label.was_given(self))
    }

    /// Decides what to do with a listed instance. No other code decides that an instance may be
    /// stopped. `holder` is the machine that records the instance's id.
    fn verdict_on(&self, label: &Label, holder: Option<&Machine>) -> Verdict {
        match holder.filter(|holder| self.may_have(holder, label)) {
            Some(holder) if holder.id == label.machine && holder.life == Life::Dead => {
                return Verdict::Stop;
            }
            Some(holder) if holder.id == label.machine => return Verdict::Leave,
            Some(holder) if holder.life != Life::Dead => return Verdict::Unknown,
            _ => {}
        }
        if OpenStarts::labelled(self, label).is_some() {
            return match holder {
                None => Verdict::Adopt,
                // This plan removes the Dead holder, and the next plan adopts the instance.
                Some(holder) if holder.life == Life::Dead => Verdict::Leave,
                Some(holder) => Verdict::Clash(holder.id.clone()),
            };
        }
        match self.machine_unless_removed(&label.machine) {
            _ if !label.was_given(self) => Verdict::Unknown,
            // The host may be about to record the instance by hand.
            Ok(Some(machine)) if machine.life != Life::Dead && machine.instance.is_none() => {
                Verdict::Leave
            }
            Ok(_) => Verdict::Stop,
            Err(_never_issued) => Verdict::Unknown,
        }
    }
}

impl Survey {
    /// Adds a verdict to the survey. A lagging listing may show one id with two labels, and then
    /// only the first counts until the next listing.
    fn note(&mut self, verdict: Verdict, id: InstanceId, label: Label) {
        let list = match verdict {
            Verdict::Leave => return,
            Verdict::Clash(holder) => return self.clashes.push((label, holder)),
            Verdict::Adopt => &mut self.plan.adopt,
            Verdict::Stop => &mut self.plan.stop,
            Verdict::Unknown => &mut self.plan.unknown,
        };
        if let Entry::Vacant(unlabelled) = self.plan.labels.entry(id) {
            list.push(unlabelled.key().clone());
            unlabelled.insert(label);
        }
    }
}
