//! Leadership: which unit speaks for an application, and until when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ApplicationName, Unit, UnitId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{Agent, FleetError, Machine};
use crate::store::{Moment, Record, Row, Timestamp, Transaction, View};
use crate::work::Due;

/// A unit's leadership of its application. A lease ends when it expires or when the unit is
/// removed.
///
/// ```
/// use std::time::Duration;
/// use orchstate::{ApplicationSpec, State};
///
/// let state = State::new();
/// let db = state.transact(|tx| tx.add_application(ApplicationSpec::new("db")))?;
/// let (first, second) = state.transact(|tx| Ok((tx.add_unit(&db)?, tx.add_unit(&db)?)))?;
/// let claim = |unit| state.transact(|tx| tx.claim_leadership(unit, Duration::from_secs(60)));
/// claim(&first)?;
/// assert!(claim(&second).is_err());
/// assert!(state.snapshot().lease(&db).is_some_and(|lease| *lease.holder() == first));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    holder: UnitId,
    term: u64,
    expires: Timestamp,
}

impl Lease {
    /// The kind of a lease's deadline, whose subject is the application's name.
    pub(crate) const DEADLINE: &str = "lease";

    pub(crate) const TERM_COUNTER: &str = "leadership_terms";

    /// The leader.
    #[must_use]
    pub fn holder(&self) -> &UnitId {
        &self.holder
    }

    /// The number of this unbroken period of leadership. Renewal keeps the term. Each later period
    /// has a higher term, even after a restore from a backup, so the term serves as a fencing
    /// token.
    #[must_use]
    pub fn term(&self) -> u64 {
        self.term
    }

    /// The wall-clock time at which the lease ends. Downtime and steps of the wall clock move this
    /// time. [`View::lease`] returns the adjusted time, while the stored row that watchers see has
    /// the time that was granted.
    #[must_use]
    pub fn expires(&self) -> Timestamp {
        self.expires
    }
}

impl Record for Lease {
    const TABLE: &'static str = "leases";
    type Key = ApplicationName;

    fn key(&self) -> ApplicationName {
        self.holder.application().clone()
    }
}

/// # Leadership: leases
impl Transaction<'_> {
    /// Makes a unit its application's leader for `duration` from now, or renews its lease. An
    /// overdue lease does not block the claim.
    ///
    /// # Errors
    ///
    /// [`FleetError::LeadershipHeld`] while another unit's lease holds, [`FleetError::NotAlive`]
    /// for a Dying unit that does not lead already, [`FleetError::ZeroLease`], and
    /// [`FleetError::NotFound`].
    pub fn claim_leadership(&mut self, unit: &UnitId, duration: Duration) -> Result<Lease, Error> {
        let life = self.unit(unit)?.life;
        if duration.is_zero() {
            let unit = unit.clone();
            return Err(FleetError::ZeroLease { unit }.into());
        }
        let application = unit.application();
        self.cascade(|tx| {
            tx.end_lease_if_overdue(application)?;
            let term = match tx.lease(application) {
                None => {
                    life.require_alive("give the lease to", unit)?;
                    tx.issue(Lease::TERM_COUNTER)?
                }
                Some(lease) if lease.holder == *unit => lease.term,
                Some(lease) => {
                    return Err(Error::Fleet(FleetError::LeadershipHeld {
                        unit: unit.clone(),
                        holder: lease.holder.clone(),
                        expires: lease.expires,
                    }));
                }
            };
            let (holder, expires) = (unit.clone(), tx.now() + duration);
            let lease = Lease {
                holder,
                term,
                expires,
            };
            tx.write(lease.clone())?;
            let end = tx.own_time_after(duration);
            tx.set_due(Lease::DEADLINE, application.as_str(), Some(end))?;
            tx.touch(unit);
            Ok(lease)
        })
    }

    /// Elects or renews an application's leader for `duration` from now, and returns the lease.
    /// Call this again well before the lease ends. Returns `None` if the lease is vacant and no
    /// unit is fit to lead.
    ///
    /// A unit is fit if it is Alive, and on a provisioned machine that is not down. A fit leader's
    /// lease is renewed. A leader that is no longer fit keeps its lease until it expires, since the
    /// unit may still be acting as leader. A vacant lease goes to the first fit unit that has
    /// started and has no failed hook, or else to the first fit unit.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] and [`FleetError::ZeroLease`].
    pub fn elect_leader(
        &mut self,
        application: &ApplicationName,
        duration: Duration,
    ) -> Result<Option<Lease>, Error> {
        self.application(application)?;
        let is_fit = |unit: &&Row<Unit>| {
            let machine = unit.machine().and_then(|id| self.peek::<Machine>(id));
            unit.life.is_alive()
                && machine.is_some_and(|machine| machine.instance().is_some() && !machine.is_down())
        };
        let is_well = |unit: &&Row<Unit>| {
            let has_started = self
                .peek::<Agent>(unit.id())
                .is_some_and(|agent| agent.has_started());
            has_started && self.failed_hook(unit.id()).is_none()
        };
        let lease = self.lease(application);
        let fit = || self.units_of(application).filter(is_fit);
        let chosen = match &lease {
            Some(lease) => self.peek::<Unit>(&lease.holder).filter(is_fit),
            None => fit().find(is_well).or_else(|| fit().next()),
        };
        match chosen.map(|unit| unit.id().clone()) {
            Some(unit) => self.claim_leadership(&unit, duration).map(Some),
            None => Ok(lease.map(|lease| Lease::clone(&lease))),
        }
    }

    /// An application's lease, unless it is overdue.
    #[must_use]
    pub fn lease(&self, application: &ApplicationName) -> Option<Row<Lease>> {
        self.lease_holding(application, self.time())
    }

    /// Ends every lease. A restore calls this when it begins a new history.
    pub(crate) fn end_all_leases(&mut self) -> Result<(), Error> {
        let names = Vec::from_iter(self.rows::<Lease>().map(|lease| lease.key()));
        self.cascade(|tx| names.iter().try_for_each(|name| tx.end_lease(name)))
    }

    pub(in crate::fleet) fn leads(&self, unit: &UnitId) -> bool {
        (self.lease(unit.application())).is_some_and(|lease| lease.holder == *unit)
    }

    /// Ends a lease when its deadline arrives.
    pub(crate) fn expire_lease(&mut self, subject: &str) -> Result<(), Error> {
        (subject.parse()).map_or(Ok(()), |name| self.cascade(|tx| tx.end_lease(&name)))
    }

    pub(in crate::fleet) fn require_leader(
        &self,
        request: &'static str,
        unit: &UnitId,
    ) -> Result<(), Error> {
        self.unit(unit)?;
        if self.leads(unit) {
            return Ok(());
        }
        let unit = unit.clone();
        Err(FleetError::NotLeader { request, unit }.into())
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn end_lease_if_overdue(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        match self.peek::<Lease>(application) {
            Some(_) if self.lease(application).is_none() => self.end_lease(application),
            _ => Ok(()),
        }
    }

    pub(in crate::fleet) fn end_lease(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        if let Some(lease) = self.erase::<Lease>(application)? {
            self.touch(&lease.holder);
        }
        self.set_due(Lease::DEADLINE, application.as_str(), None)
    }
}

/// # Leadership: leases
impl View {
    /// An application's lease. A snapshot never changes, so it shows an overdue lease until
    /// [`expire`](Transaction::expire) or a claim ends that lease. [`Transaction::lease`] hides
    /// overdue leases.
    #[must_use]
    pub fn lease(&self, application: &ApplicationName) -> Option<Row<Lease>> {
        let due =
            Due::of(self, Lease::DEADLINE, application.as_str()).filter(|due| !due.is_retry)?;
        self.lease_ending(application, self.read_time().time_of_day(due.end))
    }

    /// Whether a unit holds an unexpired lease. This reads the clock, since a snapshot may still
    /// hold an overdue lease.
    pub(in crate::fleet) fn leads_now(&self, unit: &UnitId) -> bool {
        self.lease_held_by(unit).is_some()
            && self
                .lease_holding(unit.application(), self.read_time())
                .is_some()
    }

    fn lease_holding(&self, application: &ApplicationName, now: Moment) -> Option<Row<Lease>> {
        let due =
            Due::of(self, Lease::DEADLINE, application.as_str()).filter(|due| !due.is_over(now))?;
        self.lease_ending(application, now.time_of_day(due.end))
    }

    fn lease_ending(
        &self,
        application: &ApplicationName,
        expires: Timestamp,
    ) -> Option<Row<Lease>> {
        let lease = self.get::<Lease>(application)?;
        Some(match expires == lease.expires {
            true => lease,
            false => lease.with_record(Lease {
                expires,
                ..Lease::clone(&lease)
            }),
        })
    }

    pub(in crate::fleet) fn lease_held_by(&self, unit: &UnitId) -> Option<&Row<Lease>> {
        (self.peek::<Lease>(unit.application())).filter(|lease| lease.holder == *unit)
    }
}
