//! Moving the entries of one queue from stage to stage.

use std::time::Duration;

use smol_str::SmolStr;

use super::entry::{Entry, Lane, Stage, Then};
use super::key::KeyBytes;
use super::tally::{QueueName, Tally};
use crate::Error;
use crate::store::{Moment, Row, Scale, Timestamp, Transaction};
use crate::work::{Backoff, ClaimId};

/// A queue that one operation is working on. Its tally is written back when the operation ends.
pub(in crate::work) struct OpenQueue<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    tally: Tally,
    pub(in crate::work) now: Moment,
    is_changed: bool,
    /// Whether the queue's [`Due`](crate::work::Due) row may be out of date.
    have_periods_changed: bool,
}

/// An end of the line.
#[derive(Clone, Copy)]
pub(in crate::work) enum Side {
    Front,
    Back,
}

impl<'a> Transaction<'a> {
    /// Opens a queue and runs `operation` on it atomically.
    pub(in crate::work) fn in_queue<T>(
        &mut self,
        name: &QueueName,
        operation: impl FnOnce(&mut OpenQueue<'_, 'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let stored = self.peek::<Tally>(name);

        let tally = stored.map_or_else(|| Tally::new(self, name.clone()), |row| Tally::clone(row));
        self.atomically(|tx| {
            let mut queue = OpenQueue {
                now: tx.time(),
                tx,
                tally,
                is_changed: false,
                have_periods_changed: false,
            };

            let value = operation(&mut queue)?;
            queue.close().map(|()| value)
        })
    }
}

impl OpenQueue<'_, '_> {
    pub(in crate::work) fn get(&self, key: &KeyBytes) -> Option<Entry> {
        self.tally.entry(self.tx, key).map(|row| Entry::clone(row))
    }

    /// Creates an entry without storing it. Its stage is a placeholder that the caller must
    /// replace.
    pub(in crate::work) fn new_entry(&self, key: KeyBytes) -> Entry {
        Entry {
            queue: self.tally.number,
            key,
            stage: Stage::Parked,
            since: self.now.wall,
            failures: 0,
            reason: SmolStr::default(),
        }
    }

    pub(in crate::work) fn lane(&self, lane: Lane) -> impl Iterator<Item = &Row<Entry>> {
        self.tally.lane(self.tx, lane)
    }

    /// The entry whose lease or delay ended first, if any has, and the moment at which it did.
    pub(in crate::work) fn first_overdue(&self) -> Option<(Moment, Entry)> {
        let (end, entry) = self.tally.first_overdue(self.tx, self.now)?;
        Some((self.now.moved_to(end), Entry::clone(entry)))
    }

    pub(in crate::work) fn wait(
        &mut self,
        mut entry: Entry,
        side: Side,
        since: Timestamp,
    ) -> Result<(), Error> {
        let (place, step) = match side {
            Side::Front => (&mut self.tally.front, -1),
            Side::Back => (&mut self.tally.back, 1),
        };
        *place = place.saturating_add_signed(step);
        (entry.stage, entry.since) = (Stage::Waiting(*place), since);
        self.write(entry)
    }

    pub(in crate::work) fn claim(
        &mut self,
        entry: Entry,
        lease: Option<Duration>,
    ) -> Result<ClaimId, Error> {
        let (id, then) = (ClaimId::issue(self.tx)?, Then::Nothing);
        let lease = lease.map(|length| self.now.after(Scale::Lived, length));
        self.enter(entry, Stage::Claimed { id, lease, then })
            .map(|()| id)
    }

    /// Makes a lease or a backoff last at least `length` from now, and gives the time of day at
    /// which it ends.
    pub(in crate::work) fn extend(
        &mut self,
        mut entry: Entry,
        length: Duration,
    ) -> Result<Timestamp, Error> {
        let Some(end) = entry.stage.end_mut() else {
            return Ok(self.now.wall + length);
        };
        *end = self.now.after(end.scale(), length).max(*end);
        let shown = self.now.time_of_day(*end);
        self.write(entry).map(|()| shown)
    }

    /// Counts a failure at the moment `at`. The entry is parked if that was its last attempt.
    /// Otherwise it backs off, for `delay` if that is given.
    pub(in crate::work) fn fail(
        &mut self,
        mut entry: Entry,
        (at, reason): (Moment, SmolStr),
        backoff: Backoff,
        delay: Option<Duration>,
    ) -> Result<(), Error> {
        (entry.failures, entry.reason) = (entry.failures.saturating_add(1), reason);
        let usual = backoff.delay(entry.key.as_slice(), entry.failures);
        let end = usual.map(|usual| at.after(Scale::Passed, delay.unwrap_or(usual)));
        (entry.stage, entry.since) = (end.map_or(Stage::Parked, Stage::BackingOff), at.wall);
        self.write(entry)
    }

    pub(in crate::work) fn enter(&mut self, entry: Entry, stage: Stage) -> Result<(), Error> {
        self.write(Entry {
            stage,
            since: self.now.wall,
            ..entry
        })
    }

    pub(super) fn write(&mut self, entry: Entry) -> Result<(), Error> {
        let old = self.tally.entry(self.tx, &entry.key).map(|old| old.stage);
        self.count(old, -1);
        self.count(Some(entry.stage), 1);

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
            self.have_periods_changed |= stage.end().is_some();
        }
    }

    fn close(mut self) -> Result<(), Error> {
        if self.have_periods_changed {
            let ends = self.tally.firsts(self.tx).map(|(end, _)| end);
            let first = ends.min_by_key(|end| self.now.time_until(*end));
            self.tx
                .set_due(self.tally.name.0.due(), &self.tally.name.1, first)?;
        }
        self.tally.latest = None;
        match self.is_changed {
            true => self.tx.write(self.tally),
            false => Ok(()),
        }
    }
}
