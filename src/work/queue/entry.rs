//! One key of a queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::key::KeyBytes;
use crate::store::{End, Index, Indexes, Moment, Record, Row, Timestamp, View};
use crate::work::{ClaimId, upgrade};

/// Why an attempt failed whose worker said nothing.
pub(crate) const LEASE_ENDED: &str = "its lease ended";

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
    Postponed(#[serde(deserialize_with = "upgrade::end")] End),
    BackingOff(#[serde(deserialize_with = "upgrade::end")] End),
    Claimed {
        id: ClaimId,
        #[serde(deserialize_with = "upgrade::lease")]
        lease: Option<End>,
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
    /// Its lease is over, and `on_change` has refused what follows from that. Its end is the next try.
    Expire,
}

/// An entry's place in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    InLine(u64),
    Until(End),
    /// It has no end, and has been where it is since then.
    Since(Timestamp),
}

impl Rank {
    pub(super) const FIRST: Self = Self::InLine(0);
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

    pub(super) fn claim(self) -> Option<ClaimId> {
        match self {
            Self::Claimed { id, .. } => Some(id),
            _ => None,
        }
    }

    pub(super) fn then(self) -> Then {
        match self {
            Self::Claimed { then, .. } => then,
            _ => Then::Nothing,
        }
    }

    /// What ends the stage, if time does.
    pub(in crate::work) fn end(mut self) -> Option<End> {
        self.end_mut().copied()
    }

    pub(in crate::work) fn end_mut(&mut self) -> Option<&mut End> {
        match self {
            Self::Postponed(end) | Self::BackingOff(end) => Some(end),
            Self::Claimed { lease, .. } => lease.as_mut(),
            Self::Waiting(_) | Self::Parked => None,
        }
    }
}

impl Entry {
    const ORDER: Index<Self, (QueueNumber, Lane, Rank)> = Index::new("order", |entry| {
        let rank = match entry.stage {
            Stage::Waiting(place) => Rank::InLine(place),
            stage => stage.end().map_or(Rank::Since(entry.since), Rank::Until),
        };
        (entry.queue, entry.stage.lane(), rank)
    });

    /// Those that wait in their order, those that are parked by age, and the others as they fall due.
    pub(super) fn ranked_from(
        view: &View,
        queue: QueueNumber,
        lane: Lane,
        rank: Rank,
    ) -> impl Iterator<Item = &Row<Self>> {
        let last = Rank::Since(Timestamp::UNIX_EPOCH + Duration::MAX);
        view.lookup_range(Self::ORDER, (queue, lane, rank)..=(queue, lane, last))
    }

    /// Whether it is claimed under a lease that is over.
    pub(in crate::work) fn has_lapsed(&self, now: Moment) -> bool {
        let Stage::Claimed { lease, then, .. } = self.stage else {
            return false;
        };
        then == Then::Expire || lease.is_some_and(|end| now.has_reached(end))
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
