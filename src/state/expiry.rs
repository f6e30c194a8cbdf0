//! Acting on the deadlines of every layer.

use crate::Error;
use crate::store::{Record, Timestamp, Transaction, View};
use crate::work::{AFTER_REFUSAL, Due, Period, QueueKind, Tally, WorkError};

const QUEUE: &str = QueueKind::Host.due();
const DEADLINES: &str = QueueKind::Deadlines.due();

impl Transaction<'_> {
    /// Acts on every deadline that has come: leases and backoffs end, overdue stacks fail, and
    /// [your own](crate::work::Deadline) are handled. Returns how many there were.
    ///
    /// A [`Timer`](crate::Timer) calls it whenever it is needed.
    ///
    /// # Errors
    ///
    /// [`WorkError::NestedExpire`], and those of [`on_change`](crate::StateBuilder::on_change) for
    /// the transaction's earlier writes. What one deadline causes [holds up no other](crate::View::parked_deadlines).
    pub fn expire(&mut self) -> Result<usize, Error> {
        if self.is_in_callback {
            return Err(WorkError::NestedExpire.into());
        }
        self.atomically(|tx| {
            tx.follow_clock()?;
            let (now, mut expired) = (tx.now(), 0);
            let first = |view: &View| {
                Due::by(view, now)
                    .find(|due| due.kind != DEADLINES)
                    .cloned()
            };
            while let Some(due) = first(tx) {
                tx.erase::<Due>(&due.key())?;
                expired += tx.act_on(&due)?;
            }
            Ok(expired + tx.handle_deadlines()?)
        })
    }

    fn act_or_defer(
        &mut self,
        due: &Due,
        act: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        if !self.try_expiring(act)? {
            let period = Period::new(self.now(), AFTER_REFUSAL);
            self.set_due(&due.kind, &due.subject, Some(period))?;
        }
        Ok(1)
    }

    fn act_on(&mut self, due: &Due) -> Result<usize, Error> {
        let Due { kind, subject, .. } = due;
        let is_attempts = |name: &str| kind == QueueKind::Attempts.due() && subject == name;
        match kind.as_str() {
            QUEUE => self.expire_in_queue(subject),
            #[cfg(feature = "fleet")]
            crate::fleet::Lease::DEADLINE => self.act_or_defer(due, |tx| tx.expire_lease(subject)),
            #[cfg(feature = "fleet")]
            _ if is_attempts(crate::fleet::HOOKS.name) => self.expire_hooks(),
            #[cfg(feature = "stack")]
            crate::stack::TIMEOUT => {
                self.act_or_defer(due, |tx| crate::stack::time_out(tx, subject))
            }
            #[cfg(feature = "stack")]
            crate::stack::PAUSE => {
                self.act_or_defer(due, |tx| crate::stack::end_pause(tx, subject))
            }
            #[cfg(feature = "stack")]
            _ if is_attempts(crate::stack::ACTIONS.name) => self.expire_actions(),
            _ => Ok(0),
        }
    }

    /// Starts again each period that a clock which was set back would stretch.
    fn follow_clock(&mut self) -> Result<(), Error> {
        let suspects = Due::started_after(self, self.earliest_set_back());
        let periods = suspects.map(|due| (due.clone(), Due::period(due, self)));
        let moved: Vec<_> = periods
            .filter(|(due, period)| period.until != due.at)
            .collect();
        for (due, period) in &moved {
            self.set_due(&due.kind, &due.subject, Some(*period))?;
            #[cfg(feature = "fleet")]
            if due.kind == crate::fleet::Lease::DEADLINE {
                self.move_lease(&due.subject, period.until)?;
            }
        }
        if !self.follow_clock_in_queues()? && moved.is_empty() {
            self.forget_set_back();
        }
        Ok(())
    }
}

impl View {
    /// Whether `expire` has anything to do, counting a clock that has gone back.
    pub(super) fn needs_expiring(&self, now: Timestamp) -> bool {
        self.next_deadline().is_some_and(|due| due <= now)
            || Due::started_after(self, now).next().is_some()
            || Tally::any_started_after(self, now)
    }
}
