//! Moving the entries of one queue from stage to stage.

use std::time::Duration;

use smol_str::SmolStr;

use super::entry::{Entry, Lane, Stage, Then};
use super::key::KeyBytes;
use super::tally::{QueueName, Tally};
use crate::Error;
use crate::store::{Row, Timestamp, Transaction};
use crate::work::{Backoff, ClaimId, Period};

/// A queue, for as long as one operation works on it.
pub(in crate::work) struct OpenQueue<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    tally: Tally,
    pub(in crate::work) now: Timestamp,
    is_changed: bool,
    /// Whether the tally's `due` may be out of date.
    have_periods_changed: bool,
}

/// An end of the line.
#[derive(Clone, Copy)]
pub(in crate::work) enum End {
    Front,
    Back,
}

impl<'a> Transaction<'a> {
    /// Runs `operation` atomically, on a queue whose periods allow for a clock that was set back.
    pub(in crate::work) fn in_queue<T>(
        &mut self,
        name: &QueueName,
        operation: impl FnOnce(&mut OpenQueue<'_, 'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let stored = self.peek::<Tally>(name);
        let set_back = stored.and_then(|tally| set_back(self, tally));
        let tally = stored.map_or_else(|| Tally::new(self, name.clone()), |it| Tally::clone(it));
        self.atomically(|tx| {
            let mut queue = OpenQueue {
                now: tx.now(),
                tx,
                tally,
                is_changed: false,
                have_periods_changed: false,
            };
            set_back.map_or(Ok(()), |to| queue.follow_clock_back(to))?;
            let value = operation(&mut queue)?;
            queue.close().map(|()| value)
        })
    }

    /// Brings the periods of every queue in line with a clock that was set back, and tells whether
    /// any was not.
    pub(crate) fn follow_clock_in_queues(&mut self) -> Result<bool, Error> {
        let behind = self
            .rows::<Tally>()
            .filter(|tally| set_back(self, tally).is_some());
        let names: Vec<_> = behind.map(|tally| tally.name.clone()).collect();
        (names.iter()).try_for_each(|name| self.in_queue(name, |_| Ok(())))?;
        Ok(!names.is_empty())
    }
}

fn set_back(tx: &Transaction<'_>, tally: &Row<Tally>) -> Option<Timestamp> {
    tally.due?;
    tx.set_back_past(tally.latest, tally.modified_revision())
}

impl OpenQueue<'_, '_> {
    pub(in crate::work) fn get(&self, key: &KeyBytes) -> Option<Entry> {
        self.tally.entry(self.tx, key).map(|row| Entry::clone(row))
    }

    /// An entry that is not stored yet. Its stage means nothing until it is given one.
    pub(in crate::work) fn new_entry(&self, key: KeyBytes) -> Entry {
        Entry {
            queue: self.tally.number,
            key,
            stage: Stage::Parked,
            since: self.now,
            failures: 0,
            reason: SmolStr::default(),
        }
    }

    pub(in crate::work) fn lane(&self, lane: Lane) -> impl Iterator<Item = &Row<Entry>> {
        self.tally.lane(self.tx, lane)
    }

    /// The entry whose lease or delay ended first, if any has.
    pub(in crate::work) fn first_overdue(&self) -> Option<Entry> {
        let is_over = |due: Option<Timestamp>| due.is_some_and(|due| due <= self.now);
        let first =
            (self.have_periods_changed || is_over(self.tally.due)).then(|| self.first_due());
        (first?.filter(|entry| is_over(entry.due()))).map(|row| Entry::clone(row))
    }

    fn first_due(&self) -> Option<&Row<Entry>> {
        let firsts = [Lane::Delayed, Lane::Claimed].map(|lane| self.lane(lane).next());
        let timed = firsts
            .into_iter()
            .flatten()
            .filter(|entry| entry.due().is_some());
        timed.min_by_key(|entry| entry.due())
    }

    pub(in crate::work) fn wait(
        &mut self,
        mut entry: Entry,
        end: End,
        since: Timestamp,
    ) -> Result<(), Error> {
        let (place, step) = match end {
            End::Front => (&mut self.tally.front, -1),
            End::Back => (&mut self.tally.back, 1),
        };
        *place = place.saturating_add_signed(step);
        (entry.stage, entry.since) = (Stage::Waiting(*place), since);
        self.put(entry)
    }

    pub(in crate::work) fn claim(
        &mut self,
        entry: Entry,
        lease: Option<Duration>,
    ) -> Result<ClaimId, Error> {
        let (id, then) = (ClaimId::issue(self.tx)?, Then::Nothing);
        let lease = lease.map(|length| Period::new(self.now, length));
        self.enter(entry, Stage::Claimed { id, lease, then })
            .map(|()| id)
    }

    /// Makes a lease last at least `length` from now, and gives its end.
    pub(in crate::work) fn extend(
        &mut self,
        mut entry: Entry,
        length: Duration,
    ) -> Result<Timestamp, Error> {
        let longer = Period::new(self.now, length);
        match entry.stage.period_mut() {
            Some(lease) if lease.until >= longer.until => return Ok(lease.until),
            Some(lease) => *lease = longer,
            None => {}
        }
        self.put(entry).map(|()| longer.until)
    }

    /// Counts a failure at the time `at`. The entry backs off, for `delay` if that is given, or is
    /// parked.
    pub(in crate::work) fn fail(
        &mut self,
        mut entry: Entry,
        (at, reason): (Timestamp, SmolStr),
        backoff: Backoff,
        delay: Option<Duration>,
    ) -> Result<(), Error> {
        (entry.failures, entry.reason) = (entry.failures.saturating_add(1), reason);
        let usual = backoff.delay(entry.key.as_slice(), entry.failures);
        let period = usual.map(|usual| Period::new(at, delay.unwrap_or(usual)));
        (entry.stage, entry.since) = (period.map_or(Stage::Parked, Stage::BackingOff), at);
        self.put(entry)
    }

    pub(in crate::work) fn enter(&mut self, entry: Entry, stage: Stage) -> Result<(), Error> {
        self.put(Entry {
            stage,
            since: self.now,
            ..entry
        })
    }

    pub(super) fn put(&mut self, entry: Entry) -> Result<(), Error> {
        let old = self.tally.entry(self.tx, &entry.key).map(|old| old.stage);
        self.count(old, -1);
        self.count(Some(entry.stage), 1);
        if let Some(period) = entry.stage.period() {
            self.tally.latest = self.tally.latest.max(period.from);
        }
        self.tx.write(entry)
    }

    pub(in crate::work) fn remove(&mut self, key: KeyBytes) -> Result<(), Error> {
        let old = self.tx.erase::<Entry>(&(self.tally.number, key))?;
        self.count(old.map(|old| old.stage), -1);
        Ok(())
    }

    fn count(&mut self, stage: Option<Stage>, change: isize) {
        if let Some(stage) = stage {
            self.tally.add(stage.lane(), change);
            self.is_changed = true;
            self.have_periods_changed |= stage.period().is_some();
        }
    }

    fn follow_clock_back(&mut self, to: Timestamp) -> Result<(), Error> {
        let timed = self.lane(Lane::Delayed).chain(self.lane(Lane::Claimed));
        let later = timed.filter(|entry| entry.stage.period().is_some_and(|it| it.from > to));
        let later: Vec<_> = later.map(|row| Entry::clone(row)).collect();
        (self.is_changed, self.tally.latest) = (true, to);
        later.into_iter().try_for_each(|mut entry| {
            if let Some(period) = entry.stage.period_mut() {
                *period = period.after_set_back(to);
            }
            self.put(entry)
        })
    }

    fn close(mut self) -> Result<(), Error> {
        if self.have_periods_changed {
            self.tally.due = self.first_due().and_then(|entry| entry.due());
            let (kind, name) = &self.tally.name;
            (self.tx).set_due(kind.due(), name, self.tally.due.map(Period::until))?;
        }
        if self.tally.due.is_none() {
            self.tally.latest = Timestamp::UNIX_EPOCH;
        }
        match self.is_changed {
            true => self.tx.write(self.tally),
            false => Ok(()),
        }
    }
}
