//! Running a host's functions as time runs out, so that one which fails holds up nothing else.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::queue::{Entry, KeyBytes, QueueKind, QueueName, Tally};
use super::{Backoff, Declared};
use crate::Error;
use crate::store::Transaction;
use crate::text::bounded;

/// How long it is until a built-in deadline that `on_change` refused comes again.
pub(crate) const AFTER_REFUSAL: Duration = Duration::from_secs(60);

const REFUSED: &str = "orchstate.expiry";

/// Shows `on_change` all that it has not seen. The state sets it, since this layer does not know how.
pub(crate) struct React(pub(crate) fn(&mut Transaction<'_>) -> Result<(), Error>);

impl Transaction<'_> {
    /// Runs the handlers of the deadlines that have come, earliest first, and tells how many had. One
    /// that a handler sets waits for the next call.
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
            let result = match Declared::handler(self, &name.1).map(|(_, it)| it.clone()) {
                Some(handler) => self.isolated(|tx| handler(tx, &entry.key)),
                None => Err("it has no handler".into()),
            };
            result.or_else(|reason| self.park(&name, entry.key.clone(), &reason))?;
            handled += 1;
        }
        Ok(handled)
    }

    /// Acts on a built-in deadline, and tells whether `on_change` let it.
    pub(crate) fn try_expiring(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let Err(reason) = self.unless_refused(act)? else {
            return Ok(true);
        };
        let name = (QueueKind::Deadlines, REFUSED.into());
        self.park(&name, KeyBytes::of(&(), REFUSED)?, &reason)
            .map(|()| false)
    }

    /// Runs `act` with all that its writes cause. If `on_change` refuses that, it is taken back, and the reason given.
    pub(crate) fn unless_refused<T>(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Result<T, String>, Error> {
        if !self.tracks_changes() || self.is_in_callback {
            return act(self).map(Ok);
        }
        self.catch_up_reactions()?;
        Ok(self.isolated(act))
    }

    fn catch_up_reactions(&mut self) -> Result<(), Error> {
        let react = self.setting_ref::<React>().map(|react| react.0);
        react.map_or(Ok(()), |react| react(self))
    }

    /// Runs `act` with all that its writes cause, or else takes those back.
    pub(crate) fn isolated<T>(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, String> {
        let was_in_callback = mem::replace(&mut self.is_in_callback, true);
        // Otherwise the commit would fail, with all the other deadlines in it.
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
