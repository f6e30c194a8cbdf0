//! One key of a queue.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::key::KeyBytes;
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};
use crate::work::{ClaimId, Period};

/// Stands for a queue's name in the keys of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct QueueNumber(pub(super) u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(in crate::work) queue: QueueNumber,
    pub(in crate::work) key: KeyBytes,
    pub(in crate::work) stage: Stage,
    /// When it came to that stage.
    pub(in crate::work) since: Timestamp,
    /// How many attempts in a row have failed, and why the last did.
    pub(in crate::work) failures: u32,
    pub(in crate::work) reason: SmolStr,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stage {
    /// At this place in the line.
    Waiting(u64),
    /// Put off without a failure.
    Postponed(Period),
    BackingOff(Period),
    Claimed {
        id: ClaimId,
        lease: Option<Period>,
        then: Then,
    },
    Parked,
}

/// What was asked of a key while it was claimed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Then {
    Nothing,
    Enqueue,
    EnqueueNow,
    Dequeue,
    /// It was dequeued and then enqueued, so the attempt that is running says nothing about it.
    Renew,
}

/// The entries of a queue that are counted and listed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Waiting,
    Delayed,
    Claimed,
    Parked,
}

impl Stage {
    pub(in crate::work) fn lane(self) -> Lane {
        match self {
            Self::Waiting(_) => Lane::Waiting,
            Self::Postponed(_) | Self::BackingOff(_) => Lane::Delayed,
            Self::Claimed { .. } => Lane::Claimed,
            Self::Parked => Lane::Parked,
        }
    }

    /// What ends the stage, if time does.
    pub(in crate::work) fn period(mut self) -> Option<Period> {
        self.period_mut().copied()
    }

    pub(super) fn period_mut(&mut self) -> Option<&mut Period> {
        match self {
            Self::Postponed(period) | Self::BackingOff(period) => Some(period),
            Self::Claimed { lease, .. } => lease.as_mut(),
            Self::Waiting(_) | Self::Parked => None,
        }
    }
}

impl Entry {
    const ORDER: Index<Self, (QueueNumber, Lane, u64)> = Index::new("order", |entry| {
        let rank = match entry.stage {
            Stage::Waiting(place) => place,
            Stage::Parked => entry.since.as_nanos(),
            _ => entry.due().map_or(u64::MAX, Timestamp::as_nanos),
        };
        (entry.queue, entry.stage.lane(), rank)
    });

    /// Those that wait in their order, those that are parked by age, and the others as they fall due.
    pub(super) fn ranked_from(
        view: &View,
        queue: QueueNumber,
        lane: Lane,
        rank: u64,
    ) -> impl Iterator<Item = &Row<Self>> {
        view.lookup_range(Self::ORDER, (queue, lane, rank)..=(queue, lane, u64::MAX))
    }

    pub(in crate::work) fn due(&self) -> Option<Timestamp> {
        self.stage.period().map(|period| period.until)
    }

    /// Forgets its failures.
    pub(super) fn reset(self) -> Self {
        Self {
            failures: 0,
            reason: SmolStr::default(),
            ..self
        }
    }
}

impl Record for Entry {
    /// It sorts after the table of tallies, and so is loaded after it.
    const TABLE: &'static str = "orchstate.work_entries";
    const PRIVATE: bool = true;
    type Key = (QueueNumber, KeyBytes);

    fn key(&self) -> Self::Key {
        (self.queue, self.key.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::ORDER);
    }
}
