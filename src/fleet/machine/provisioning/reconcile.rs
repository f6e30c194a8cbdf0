//! Applying a plan to the state: adopting instances, recording missing ones, and removing machines.

use std::collections::BTreeMap;

use smol_str::ToSmolStr;

use super::absence::Absence;
use super::plan::Survey;
use super::start::OpenStarts;
use crate::Error;
use crate::fleet::InstanceStatus;
use crate::fleet::machine::record::Provision;
use crate::fleet::machine::{
    InstanceId, Label, Machine, MachineId, ProvisionerPlan, ProvisioningPolicy,
};
use crate::store::Transaction;

/// # Machines: reconciling
impl Transaction<'_> {
    /// Reconciles the machines with the cloud's running instances, each listed with the label that
    /// it is tagged with. This updates the state, and leaves the host to
    /// [stop](ProvisionerPlan::stop) instances. Call it at startup, after each event of
    /// [`watch_provisioning`](crate::State::watch_provisioning), and about once a minute.
    ///
    /// Reconciling adopts the instances that were started and never recorded, marks empty Dying
    /// machines Dead, removes Dead machines whose instances are gone, and records which instances
    /// are missing. A listing may lag or be wrong, so an absence from it never stops an instance or
    /// destroys an Alive machine.
    ///
    /// # Errors
    ///
    /// Any error that [`on_change`](crate::StateBuilder::on_change) returns for the transaction's
    /// earlier writes. If `on_change` refuses a change that reconciling makes, that machine is
    /// listed as [refused](ProvisionerPlan::refused) and the others proceed.
    pub fn reconcile_instances(
        &mut self,
        running: impl IntoIterator<Item = (InstanceId, Label)>,
    ) -> Result<ProvisionerPlan, Error> {
        let Survey {
            plan,
            absent,
            returned,
            clashes,
        } = self.survey_instances(running.into_iter().collect(), self.time());
        let mut refused = BTreeMap::new();
        self.atomically(|tx| {
            let mut isolated = |tx: &mut Self, id: &MachineId, act: &dyn Fn(&mut Self) -> _| {
                let refusal = tx.unless_refused(act)?.err();
                refused.extend(refusal.map(|reason| (id.clone(), reason)));
                Ok::<_, Error>(())
            };
            for instance in plan.adopt() {
                let label = plan.label_of(instance);
                isolated(tx, &label.machine, &|tx| tx.adopt(instance, label))?;
            }
            for (label, holder) in &clashes {
                isolated(tx, &label.machine, &|tx| {
                    tx.fail_clashing_start(label, holder)
                })?;
            }
            for id in &returned {
                isolated(tx, id, &|tx| tx.note_return(id))?;
            }
            absent.iter().try_for_each(|id| tx.note_absence(id))?;
            for id in plan.missing() {
                isolated(tx, id, &|tx| tx.note_missing(id))?;
            }
            for id in plan.mark_dead() {
                isolated(tx, id, &|tx| tx.mark_machine_dead(id))?;
            }
            (plan.remove().iter()).try_for_each(|id| isolated(tx, id, &|tx| tx.remove_machine(id)))
        })?;
        Ok(plan.without(refused))
    }

    /// Stops waiting for a machine's instance to be listed.
    pub(in crate::fleet::machine) fn forget_absence(
        &mut self,
        id: &MachineId,
    ) -> Result<(), Error> {
        match self.erase::<Absence>(id)? {
            Some(_) => self.set_due(Absence::LAG, &id.to_smolstr(), None),
            None => Ok(()),
        }
    }

    /// Records a start's instance, unless `on_change` has closed the start since the survey.
    fn adopt(&mut self, instance: &InstanceId, label: &Label) -> Result<(), Error> {
        let Some((origin, digest)) = OpenStarts::labelled(self, label) else {
            return Ok(());
        };
        self.record_instance(
            &label.machine,
            instance.clone(),
            digest,
            Some((origin, Provision::Adopted)),
        )
    }

    /// Fails a start whose instance has an id that another machine records. The instance keeps
    /// running until its machine has another, or the cloud might issue the same id again.
    fn fail_clashing_start(&mut self, label: &Label, holder: &MachineId) -> Result<(), Error> {
        let reason = format!("its instance has the id that machine {holder} records");
        match self.is_start_in_flight(label) {
            true => self.count_failed_start(&label.machine, &reason),
            false => Ok(()),
        }
    }

    fn note_absence(&mut self, id: &MachineId) -> Result<(), Error> {
        if self.peek::<Absence>(id).is_some() || !self.is_alive(id) {
            return Ok(());
        }
        let end = self.own_time_after(self.setting::<ProvisioningPolicy>().listing_lag);
        self.set_due(Absence::LAG, &id.to_smolstr(), Some(end))?;
        self.write(Absence {
            machine: id.clone(),
        })
    }

    fn note_missing(&mut self, id: &MachineId) -> Result<(), Error> {
        match self.is_alive(id) {
            true => self.show_instance(id, InstanceStatus::Missing, "the cloud does not list it"),
            false => Ok(()),
        }
    }

    fn note_return(&mut self, id: &MachineId) -> Result<(), Error> {
        self.forget_absence(id)?;
        let was_missing =
            |machine: &Machine| machine.instance_status.value() == InstanceStatus::Missing;
        match self
            .peek::<Machine>(id)
            .is_some_and(|machine| was_missing(machine))
        {
            true => self.show_instance(id, InstanceStatus::Running, ""),
            false => Ok(()),
        }
    }

    fn show_instance(
        &mut self,
        id: &MachineId,
        status: InstanceStatus,
        message: &str,
    ) -> Result<(), Error> {
        let now = self.now();
        self.modify(id, |machine: &mut Machine| {
            machine.instance_status.set(status, message, now)
        })
    }

    fn is_alive(&self, id: &MachineId) -> bool {
        (self.peek::<Machine>(id)).is_some_and(|machine| machine.life.is_alive())
    }
}
