//! Runs a host's callbacks during expiry, isolated so that one failure blocks nothing else.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::queue::{Entry, KeyBytes, QueueKind, QueueName, Tally};
use super::{Backoff, Declared};
use crate::Error;
use crate::store::Transaction;
use crate::text::bounded;

/// The delay before a built-in deadline is retried, after `on_change` has refused its writes.
pub(crate) const AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// The name under which the latest refusal is parked, and the kind of the deadline that clears it.
pub(crate) const REFUSED: &str = "orchstate.expiry";

/// Runs the `on_change` functions on unseen changes. The state layer supplies the function, since
/// it owns them.
pub(crate) struct React(pub(crate) fn(&mut Transaction<'_>) -> Result<(), Error>);

impl Transaction<'_> {
    /// Runs the handler of each deadline that has passed, earliest first, and returns how many
    /// there were. A deadline that a handler sets waits for the next call.
    pub(crate) fn handle_deadlines(&mut self) -> Result<usize, Error> {
        let (now, mut due) = (self.time(), Vec::new());
        for tally in Tally::of_kind(self, QueueKind::Deadlines) {
            for entries in tally.timed(self) {
                let over = entries.take_while(|(end, _)| now.has_reached(*end));
                due.extend(over.map(|(end, entry)| (end, tally.name.clone(), entry.clone())));
            }
        }
        due.sort_by_key(|(end, ..)| now.time_of_day(*end));
        let mut handled = 0;
        for (_, name, entry) in due {
            self.catch_up_reactions()?;
            let stored = self.peek::<Entry>(&(entry.queue, entry.key.clone()));
            if stored.is_none_or(|stored| stored.stage != entry.stage) {
                continue;
            }
            self.in_queue(&name, |open| open.remove(entry.key.clone()))?;
            let result = match Declared::handler(self, &name.1).map(|(_, handler)| handler.clone())
            {
                Some(handler) => self.run_isolated(|tx| handler(tx, &entry.key)),
                None => Err("it has no handler".into()),
            };
            result.or_else(|reason| self.park(&name, entry.key.clone(), &reason))?;
            handled += 1;
        }
        Ok(handled)
    }

    /// Runs `act` for a built-in deadline. Returns false, and records the reason, if `on_change`
    /// refused its writes.
    pub(crate) fn try_expiring(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let Err(reason) = self.unless_refused(act)? else {
            return Ok(true);
        };
        let name = (QueueKind::Deadlines, REFUSED.into());
        self.park(&name, KeyBytes::of(&(), REFUSED)?, &reason)?;
        // If the retry is refused too, it moves this deadline before the deadline passes.
        let end = self.own_time_after(2 * AFTER_REFUSAL);
        self.set_due(REFUSED, "", Some(end)).map(|()| false)
    }

    /// Clears the record of the last refusal, once its retry has not been refused.
    pub(crate) fn clear_past_refusal(&mut self) -> Result<(), Error> {
        let name = (QueueKind::Deadlines, REFUSED.into());
        let key = KeyBytes::of(&(), REFUSED)?;
        self.in_queue(&name, |open| open.remove(key))
    }

    /// Runs `act` and the `on_change` reactions to it. If they fail, their writes are rolled back
    /// and the inner error gives the reason.
    pub(crate) fn unless_refused<T>(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Result<T, String>, Error> {
        if !self.tracks_changes() || self.is_in_callback {
            return act(self).map(Ok);
        }
        self.catch_up_reactions()?;
        Ok(self.run_isolated(act))
    }

    fn catch_up_reactions(&mut self) -> Result<(), Error> {
        let react = self.setting_ref::<React>().map(|react| react.0);
        react.map_or(Ok(()), |react| react(self))
    }

    /// Runs `act` and the `on_change` reactions to it as one atomic operation. An error or a panic
    /// is returned as text.
    pub(crate) fn run_isolated<T>(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, String> {
        let was_in_callback = mem::replace(&mut self.is_in_callback, true);
        // Check each row as it is written. Otherwise an unencodable row would fail the commit, and
        // every other deadline with it.
        let checked_rows = mem::replace(&mut self.checks_rows, true);
        let run = || {
            self.atomically(|tx| act(tx).and_then(|value| tx.catch_up_reactions().map(|()| value)))
        };
        let result = panic::catch_unwind(AssertUnwindSafe(run));
        (self.is_in_callback, self.checks_rows) = (was_in_callback, checked_rows);
        match result {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err("its handler panicked".into()),
        }
    }

    fn park(&mut self, name: &QueueName, key: KeyBytes, reason: &str) -> Result<(), Error> {
        self.in_queue(name, |open| {
            let once = Backoff::DEFAULT.max_attempts(1);
            open.fail(open.new_entry(key), (open.now, bounded(reason)), once, None)
        })
    }
}
