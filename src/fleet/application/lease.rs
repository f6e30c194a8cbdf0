//! Leadership: which unit speaks for an application, and until when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ApplicationName, UnitId};
use crate::Error;
use crate::fleet::FleetError;
use crate::fleet::cascade::Cascade;
use crate::store::{Record, Row, Timestamp, Transaction, View};
use crate::work::{Due, Period};

/// A unit's leadership of its application. It ends when it expires or the unit is removed.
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

    const TERM_COUNTER: &str = "leadership_terms";

    /// The leader.
    #[must_use]
    pub fn holder(&self) -> &UnitId {
        &self.holder
    }

    /// Numbers an unbroken run of leadership. Renewal keeps it, and each later run has a higher
    /// one, so it serves as a fencing token.
    #[must_use]
    pub fn term(&self) -> u64 {
        self.term
    }

    /// The first moment at which it no longer holds.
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

impl Transaction<'_> {
    /// Makes a unit its application's leader for `duration` from now, or renews its lease. An
    /// overdue lease stands in nobody's way.
    ///
    /// # Errors
    ///
    /// [`FleetError::LeadershipHeld`] while another unit's lease holds,
    /// [`FleetError::ZeroLease`], and [`FleetError::NotFound`].
    pub fn claim_leadership(&mut self, unit: &UnitId, duration: Duration) -> Result<Lease, Error> {
        self.unit(unit)?;
        if duration.is_zero() {
            let unit = unit.clone();
            return Err(FleetError::ZeroLease { unit }.into());
        }
        let application = unit.application();
        self.cascade(|tx| {
            tx.end_lease_if_overdue(application)?;
            let term = match tx.lease(application) {
                None => tx.issue(Lease::TERM_COUNTER)?,
                Some(lease) if lease.holder == *unit => lease.term,
                Some(lease) => {
                    return Err(Error::Fleet(FleetError::LeadershipHeld {
                        unit: unit.clone(),
                        holder: lease.holder.clone(),
                        expires: lease.expires,
                    }));
                }
            };
            let period = Period::new(tx.now(), duration);
            let (holder, expires) = (unit.clone(), period.until);
            let lease = Lease {
                holder,
                term,
                expires,
            };
            tx.write(lease.clone())?;
            tx.set_due(Lease::DEADLINE, application.as_str(), Some(period))?;
            tx.touch(unit);
            Ok(lease)
        })
    }

    /// An application's lease, unless it is overdue.
    #[must_use]
    pub fn lease(&self, application: &ApplicationName) -> Option<Row<Lease>> {
        let lease = self.get::<Lease>(application)?;
        let due = self.peek::<Due>(&(Lease::DEADLINE.into(), application.as_str().into()));
        let expires = due.map_or(lease.expires, |due| Due::period(due, self).until);
        (self.now() < expires).then(|| match expires == lease.expires {
            true => lease,
            false => lease.with_record(Lease {
                expires,
                ..Lease::clone(&lease)
            }),
        })
    }

    /// Gives a lease the end that it has, now that the clock was set back.
    pub(crate) fn move_lease(&mut self, subject: &str, expires: Timestamp) -> Result<(), Error> {
        let name = subject
            .parse()
            .ok()
            .filter(|name| self.peek::<Lease>(name).is_some());
        name.map_or(Ok(()), |name| {
            self.modify(&name, |lease: &mut Lease| lease.expires = expires)
        })
    }

    pub(in crate::fleet) fn leads(&self, unit: &UnitId) -> bool {
        (self.lease(unit.application())).is_some_and(|lease| lease.holder == *unit)
    }

    /// Acts on a lease's deadline.
    pub(crate) fn expire_lease(&mut self, subject: &str) -> Result<(), Error> {
        (subject.parse()).map_or(Ok(()), |name| self.cascade(|tx| tx.end_lease(&name)))
    }

    pub(in crate::fleet) fn require_leader(
        &mut self,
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

impl View {
    /// An application's lease. A snapshot never changes, so it shows an overdue one until
    /// [`expire`](Transaction::expire) or a claim ends it; [a transaction](Transaction::lease) does not.
    #[must_use]
    pub fn lease(&self, application: &ApplicationName) -> Option<Row<Lease>> {
        self.get(application)
    }

    pub(in crate::fleet) fn lease_held_by(&self, unit: &UnitId) -> Option<&Row<Lease>> {
        (self.peek::<Lease>(unit.application())).filter(|lease| lease.holder == *unit)
    }
}
