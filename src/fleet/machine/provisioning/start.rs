//! Starts: claimed attempts to give a machine its instance.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::label::Origin;
use super::nonce::NonceDigest;
use crate::Error;
use crate::fleet::cascade::cloned_rows;
use crate::fleet::machine::record::{MachineStage, Provision};
use crate::fleet::machine::{Label, Machine, MachineId, Nonce, ProvisioningPolicy, Tags};
use crate::fleet::{Constraints, FleetError, InstanceStatus};
use crate::store::{Record, Row, Timestamp, Transaction, View};
use crate::text::bounded;
use crate::work::{Attempts, LEASE_ENDED, Overdue};

/// The attempts of starts. They are keyed by machine, since a machine has one start at a time.
pub(crate) const STARTS: Attempts<MachineId> = Attempts::new("starts");

/// How many of a machine's most recent starts can still be adopted.
const ADOPTABLE: usize = 16;

/// Permission for one provisioner to start one instance for a machine, from
/// [`claim_starts`](Transaction::claim_starts).
///
/// Answer it with [`set_provisioned`](Transaction::set_provisioned) or
/// [`fail_start`](Transaction::fail_start). `Debug` does not show its nonce.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "its machine gets no other start until it is answered, or its lease ends"]
pub struct Start {
    machine: Row<Machine>,
    label: Label,
    nonce: Nonce,
    attempt: u32,
}

impl Start {
    /// The machine that needs an instance.
    #[must_use]
    pub fn machine(&self) -> &MachineId {
        self.label.machine()
    }

    /// The label to tag the instance with. No other start has this label, so it also serves as an
    /// idempotency key for the cloud.
    #[must_use]
    pub fn label(&self) -> &Label {
        &self.label
    }

    /// The secret to hand to the instance, with which its agent
    /// [authenticates](View::authenticate_machine).
    #[must_use]
    pub fn nonce(&self) -> &Nonce {
        &self.nonce
    }

    /// The machine's operating system.
    #[must_use]
    pub fn base(&self) -> &str {
        self.machine.base()
    }

    /// What the instance needs.
    #[must_use]
    pub fn constraints(&self) -> &Constraints {
        self.machine.constraints()
    }

    /// The machine's tags.
    #[must_use]
    pub fn tags(&self) -> &Tags {
        self.machine.tags()
    }

    /// The number of this attempt: one more than the starts that have failed since the machine was
    /// added or [retried](Transaction::retry_start).
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}

/// The starts of a machine that has no instance yet. Any of them may have created an instance, even
/// one that was reported as failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct OpenStarts {
    pub(in crate::fleet) machine: MachineId,
    /// Oldest first.
    starts: Vec<(Origin, NonceDigest)>,
}

impl Record for OpenStarts {
    const TABLE: &'static str = "orchstate.starts";
    const PRIVATE: bool = true;
    type Key = MachineId;

    fn key(&self) -> MachineId {
        self.machine.clone()
    }
}

impl OpenStarts {
    pub(in crate::fleet::machine) fn of<'v>(
        view: &'v View,
        machine: &MachineId,
    ) -> &'v [(Origin, NonceDigest)] {
        view.peek::<Self>(machine).map_or(&[], |open| &open.starts)
    }

    /// The open start with this label, if the machine still has it.
    pub(in crate::fleet::machine) fn labelled(
        view: &View,
        label: &Label,
    ) -> Option<(Origin, NonceDigest)> {
        let mut open = Self::of(view, &label.machine).iter().copied();
        open.find(|(origin, _)| Some(*origin) == label.origin)
    }
}

/// # Machines: starts
impl Transaction<'_> {
    /// Claims a start for up to `limit` machines that have no instance, the longest waiting first.
    /// Fewer than `limit` means that no other is due, and
    /// [`watch_provisioning`](crate::State::watch_provisioning) tells when one is. A container is
    /// due once its parent has an instance.
    ///
    /// Each has a fresh nonce and label, which are stored before the host does any I/O. So an
    /// instance that is started and never recorded can be [adopted](Self::reconcile_instances).
    ///
    /// ```
    /// use orchstate::{MachineSpec, State};
    ///
    /// let state = State::new();
    /// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
    /// let start = state.transact(|tx| tx.claim_starts(10))?.remove(0);
    /// assert!(state.transact(|tx| tx.claim_starts(10))?.is_empty()); // A rival gets nothing.
    ///
    /// state.transact(|tx| tx.set_provisioned(start.machine(), "i-0a1b", start.nonce()))?;
    /// state.snapshot().authenticate_machine(&id, start.nonce())?;
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease) if the state was built with such
    /// a lease.
    pub fn claim_starts(&mut self, limit: usize) -> Result<Vec<Start>, Error> {
        STARTS.check_lease(Some(self.setting::<ProvisioningPolicy>().lease))?;
        self.atomically(|tx| {
            tx.expire_starts()?;
            // Skip a machine that is about to be destroyed, or whose claim `on_change` refuses. It
            // stays due.
            let (mut starts, mut passed) = (Vec::new(), 0);
            let mut batch = Vec::new().into_iter();
            while starts.len() < limit {
                if batch.len() == 0 {
                    // Each batch is at least as long as the prefix that it skips, so the total cost
                    // of skipping is linear.
                    let due = tx.lookup_range(Machine::BY_STAGE, ..MachineStage::Starting);
                    let length = passed.max(limit - starts.len());
                    batch = cloned_rows(due.skip(passed).take(length)).into_iter();
                }
                let Some(machine) = batch.next() else { break };
                if tx.is_being_vacated(&machine) {
                    passed += 1;
                    continue;
                }
                match tx.unless_refused(|tx| tx.claim_start(&machine.id))? {
                    Ok(start) => starts.extend(start),
                    Err(_) => passed += 1,
                }
            }
            Ok(starts)
        })
    }

    /// Reports that the cloud refused a start, or did not answer. The machine backs off, and shows
    /// the reason in its [instance's status](Machine::instance_status) and its blockers. The
    /// start's nonce is blanked out of the reason.
    ///
    /// This changes nothing if the start is already over, for example because its instance was
    /// adopted or its lease has ended.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn fail_start(&mut self, start: &Start, reason: impl fmt::Display) -> Result<(), Error> {
        if !self.is_start_in_flight(&start.label) {
            return Ok(());
        }
        let reason = reason.to_string().replace(start.nonce.as_str(), "[nonce]");
        self.count_failed_start(start.machine(), &reason)
    }

    /// Extends a start's lease to at least `length` from now, and returns its end.
    ///
    /// # Errors
    ///
    /// [`FleetError::StaleStart`] if the start is over.
    pub fn extend_start(&mut self, start: &Start, length: Duration) -> Result<Timestamp, Error> {
        let label = start.label.clone();
        let end = match self.is_start_in_flight(&label) {
            true => STARTS.extend(self, start.machine(), length)?,
            false => None,
        };
        Ok(end.ok_or(FleetError::StaleStart { label })?)
    }

    /// Makes a machine's next start due at once, if the machine is backing off or is out of
    /// attempts, and resets its backoff.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such machine.
    pub fn retry_start(&mut self, id: &MachineId) -> Result<(), Error> {
        if self.machine(id)?.provision != Provision::Failed {
            return Ok(());
        }
        self.atomically(|tx| STARTS.forget(tx, id).and_then(|()| tx.offer_start(id)))
    }

    /// Ends the start leases and backoffs that are overdue, and returns how many there were.
    pub(crate) fn expire_starts(&mut self) -> Result<usize, Error> {
        STARTS.expire(self, |tx, overdue| match overdue {
            Overdue::Lease(id) => tx.count_failed_start(id, LEASE_ENDED),
            Overdue::Backoff(id) => tx.offer_start(id),
        })
    }

    /// Disowns every earlier label, and offers every start in flight again. A restore needs this,
    /// because the lost history may have put any unrecorded instance to use.
    pub(crate) fn disown_earlier_starts(&mut self) -> Result<(), Error> {
        Origin::forget_all(self)?;
        let starting = cloned_rows(self.lookup(Machine::BY_STAGE, &MachineStage::Starting));
        let mut claimed = starting
            .iter()
            .filter(|machine| machine.provision == Provision::Claimed);
        claimed.try_for_each(|machine| self.offer_start(&machine.id))
    }

    /// Erases a machine's starts, once it has an instance or no longer needs one.
    pub(in crate::fleet::machine) fn close_starts(&mut self, id: &MachineId) -> Result<(), Error> {
        STARTS.forget(self, id)?;
        self.erase::<OpenStarts>(id).map(drop)
    }

    /// Whether this is the label of a start that is claimed, and whose lease holds.
    pub(in crate::fleet::machine) fn is_start_in_flight(&self, label: &Label) -> bool {
        let id = &label.machine;
        let newest = OpenStarts::of(self, id).last().map(|(origin, _)| *origin);
        let is_claimed = (self.peek::<Machine>(id))
            .is_some_and(|machine| machine.provision == Provision::Claimed);
        is_claimed && newest == label.origin && !STARTS.has_lapsed(self, id)
    }

    pub(in crate::fleet::machine) fn count_failed_start(
        &mut self,
        id: &MachineId,
        reason: &str,
    ) -> Result<(), Error> {
        let (reason, backoff) = (
            bounded(reason),
            self.setting::<ProvisioningPolicy>().backoff,
        );
        self.atomically(|tx| {
            match STARTS.is_last(tx, id, backoff) {
                true => STARTS.forget(tx, id)?,
                false => STARTS.fail(tx, id, reason.clone(), backoff, None)?,
            }
            let now = tx.now();
            tx.modify(id, |machine: &mut Machine| {
                machine.provision = Provision::Failed;
                (machine.instance_status).set(InstanceStatus::ProvisioningError, &reason, now);
            })
        })
    }

    pub(in crate::fleet::machine) fn offer_start(&mut self, id: &MachineId) -> Result<(), Error> {
        STARTS.release(self, id)?;
        let now = self.now();
        self.modify(id, |machine: &mut Machine| {
            machine.provision = Provision::DueSince(now);
            if machine.instance_status.value() == InstanceStatus::Allocating {
                (machine.instance_status).set(InstanceStatus::Pending, "", now);
            }
        })
    }

    /// Claims a machine's start. Returns `None` for a container that must wait for its parent, or
    /// if `on_change` has changed the machine so that it is no longer due.
    fn claim_start(&mut self, id: &MachineId) -> Result<Option<Start>, Error> {
        let is_due =
            |machine: &Row<Machine>| matches!(MachineStage::of(machine), MachineStage::Due(_));
        let Some(machine) = self.get::<Machine>(id).filter(is_due) else {
            return Ok(None);
        };
        let (id, now) = (machine.id.clone(), self.now());
        let parent = id.parent().and_then(|parent| self.peek::<Machine>(&parent));
        if parent.is_some_and(|parent| parent.instance.is_none()) {
            self.modify(&id, |machine: &mut Machine| {
                machine.provision = Provision::AfterParent
            })?;
            return Ok(None);
        }
        let origin = Origin::issue(self)?;
        let label = Label {
            machine: id.clone(),
            origin,
        };
        let nonce = Nonce::of_start(self.secret_for(&label.to_string()));
        let earlier = OpenStarts::of(self, &id);
        let kept = earlier
            .iter()
            .skip((earlier.len() + 1).saturating_sub(ADOPTABLE));
        let starts = kept
            .copied()
            .chain(origin.zip(Some(nonce.digest())))
            .collect();
        self.write(OpenStarts {
            machine: id.clone(),
            starts,
        })?;
        let failures = STARTS.begin(self, &id, Some(self.setting::<ProvisioningPolicy>().lease))?;
        self.modify(&id, |machine: &mut Machine| {
            machine.provision = Provision::Claimed;
            (machine.instance_status).set(InstanceStatus::Allocating, "", now);
        })?;
        self.release_unless_received(std::iter::once(&label).cloned(), |tx, label| {
            match tx.is_start_in_flight(&label) {
                true => tx.offer_start(&label.machine),
                false => Ok(()),
            }
        });
        Ok(Some(Start {
            machine,
            label,
            nonce,
            attempt: failures.saturating_add(1),
        }))
    }
}
