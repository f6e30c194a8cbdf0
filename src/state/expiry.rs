//! Acting on the deadlines of every layer.

use crate::Error;
use crate::store::{Moment, Record, Row, Schedule, Timestamp, Transaction, View};
use crate::work::{self, AFTER_REFUSAL, Due, QueueKind, QueueName, Tally, WorkError};

pub(super) const SCHEDULE: Schedule = Schedule {
    is_pending: View::has_dues,
    latest_past_time,
};

/// # Time
impl Transaction<'_> {
    /// Acts on every deadline that has come: leases and backoffs end, overdue stacks fail, and
    /// [your own](crate::work::Deadline) are handled. Returns how many there were. While anything
    /// is pending, it also [records the time](Self::record_time) every two minutes.
    ///
    /// A [`Timer`](crate::Timer) calls it whenever it is needed.
    ///
    /// # Errors
    ///
    /// [`WorkError::NestedExpire`], and the errors that
    /// [`on_change`](crate::StateBuilder::on_change) returns for the transaction's earlier writes.
    /// If handling one deadline fails, that deadline is [parked](crate::View::parked_deadlines) and
    /// the others still run.
    pub fn expire(&mut self) -> Result<usize, Error> {
        if self.is_in_callback {
            return Err(WorkError::NestedExpire.into());
        }
        self.atomically(|tx| {
            let (now, mut expired) = (tx.time(), 0);
            for (time, queue) in Tally::overdue(tx, now) {
                expired += tx.expire_dues(now, Some(time))? + tx.expire_queue(&queue)?;
            }
            expired += tx.expire_dues(now, None)? + tx.handle_deadlines()?;
            if tx.is_time_to_record(now) {
                tx.record_time()?;
            }
            Ok(expired)
        })
    }

    /// Stores the [state's own time](crate::work#how-the-state-counts-time). Call it when the host shuts down, so that
    /// the next run does not repeat waits that have already elapsed. It writes nothing unless a
    /// lease, a backoff or a deadline is running.
    ///
    /// # Errors
    ///
    /// None are expected.
    pub fn record_time(&mut self) -> Result<(), Error> {
        Ok(self.store_time()?)
    }

    /// Expires the overdue [`Due`] rows, earliest first. With `until`, it leaves the rows that end
    /// after that time of day.
    fn expire_dues(&mut self, now: Moment, until: Option<Timestamp>) -> Result<usize, Error> {
        let time = |due: &Row<Due>| now.time_of_day(due.end);
        let first = |view: &View| {
            let over = Due::firsts(view).filter(|due| now.has_reached(due.end));
            let first = over.min_by_key(|due| time(due)).cloned();
            first.filter(|due| until.is_none_or(|until| time(due) <= until))
        };
        let mut expired = 0;
        while let Some(due) = first(self) {
            self.erase::<Due>(&due.key())?;
            if !self.try_expiring(|tx| tx.act_on(&due))? {
                let mut retry = Due::clone(&due);
                (retry.end, retry.is_retry) = (self.own_time_after(AFTER_REFUSAL), true);
                self.write(retry)?;
            }
            expired += 1;
        }
        Ok(expired)
    }

    fn act_on(&mut self, due: &Due) -> Result<(), Error> {
        match due.kind.as_str() {
            #[cfg(feature = "fleet")]
            crate::fleet::Lease::DEADLINE => self.expire_lease(&due.subject),
            #[cfg(feature = "fleet")]
            crate::fleet::Machine::SILENCE => self.mark_machine_down(&due.subject),
            #[cfg(feature = "fleet")]
            crate::fleet::UPDATE_STATUS => self.post_update_status(&due.subject),

            #[cfg(feature = "fleet")]
            crate::fleet::SECRET_EXPIRY => self.expire_secret(&due.subject),
            #[cfg(feature = "fleet")]
            crate::fleet::SECRET_ROTATION => self.post_secret_rotate(&due.subject),
            #[cfg(feature = "stack")]
            crate::stack::TIMEOUT => crate::stack::time_out(self, &due.subject),
            #[cfg(feature = "stack")]
            crate::stack::PAUSE => crate::stack::end_pause(self, &due.subject),
            work::REFUSED => self.clear_past_refusal(),
            _ => Ok(()),
        }
    }

    fn expire_queue(&mut self, (kind, name): &QueueName) -> Result<usize, Error> {
        match kind {
            QueueKind::Host => self.expire_in_queue(name),
            #[cfg(feature = "fleet")]
            QueueKind::Attempts if name == crate::fleet::HOOKS.name => self.expire_hooks(),
            #[cfg(feature = "fleet")]
            QueueKind::Attempts if name == crate::fleet::TASKS.name => self.expire_tasks(),
            #[cfg(feature = "fleet")]
            QueueKind::Attempts if name == crate::fleet::STARTS.name => self.expire_starts(),
            #[cfg(feature = "stack")]
            QueueKind::Attempts if name == crate::stack::ACTIONS.name => self.expire_actions(),
            _ => Ok(0),
        }
    }
}

/// Finds the latest past time in the rows, from which data in formats 1 and 2 resumes its clock.
/// Status times after `wall` are ignored: a clock that ran ahead may have written them, and they
/// would end every period at once. The start times of periods always count, because the releases
/// that wrote them corrected them when the clock was set back.
fn latest_past_time(view: &View, wall: Timestamp) -> Timestamp {
    let others = std::iter::empty::<Timestamp>();
    #[cfg(feature = "fleet")]
    let others = others.chain(crate::fleet::past_times(view));
    #[cfg(feature = "stack")]
    let others = others.chain(crate::stack::past_times(view));
    let times = work::past_times(view).chain(others.filter(|time| *time <= wall));
    times.max().unwrap_or_default()
}
