//! One key of a queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::key::KeyBytes;
use crate::store::{End, Index, Indexes, Moment, Record, Row, Timestamp, View};
use crate::work::{ClaimId, stored_end};

/// The failure reason for a claim whose worker did not report before its lease ended.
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
    /// When the entry reached its stage.
    pub(in crate::work) since: Timestamp,
    /// How many attempts in a row have failed. `reason` says why the last one failed.
    pub(in crate::work) failures: u32,
    pub(in crate::work) reason: SmolStr,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stage {
    /// Waiting at this place in the line.
    Waiting(u64),
    /// Delayed without having failed.
    Postponed(#[serde(deserialize_with = "stored_end::end")] End),
    BackingOff(#[serde(deserialize_with = "stored_end::end")] End),
    Claimed {
        id: ClaimId,
        #[serde(deserialize_with = "stored_end::lease")]
        lease: Option<End>,
        then: Then,
    },
    Parked,
}

/// A request that arrived while the key was claimed. It takes effect when the claim ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Then {
    Nothing,
    Enqueue,
    EnqueueNow,
    Dequeue,
    /// The key was dequeued and then enqueued, so the running attempt's result is ignored.
    Renew,
    /// The lease has ended, but `on_change` refused the resulting writes. The lease's end is now
    /// the time of the retry.
    Expire,
}

/// An entry's place in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    InLine(u64),
    Until(End),
    /// The entry has no end, and sorts by when it reached its stage.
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

    /// When the stage ends, if it has a lease or a delay.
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

    /// Lists a lane's entries from `rank` on. Waiting entries come in line order, parked entries
    /// oldest first, and the others by their ends.
    pub(super) fn ranked_from(
        view: &View,
        queue: QueueNumber,
        lane: Lane,
        rank: Rank,
    ) -> impl Iterator<Item = &Row<Self>> {
        let last = Rank::Since(Timestamp::UNIX_EPOCH + Duration::MAX);
        view.lookup_range(Self::ORDER, (queue, lane, rank)..=(queue, lane, last))
    }

    /// Whether the entry is claimed under a lease that has ended.
    pub(in crate::work) fn has_lapsed(&self, now: Moment) -> bool {
        let Stage::Claimed { lease, then, .. } = self.stage else {
            return false;
        };
        then == Then::Expire || lease.is_some_and(|end| now.has_reached(end))
    }

    /// Clears the entry's failures.
    pub(super) fn reset(self) -> Self {
        Self {
            failures: 0,
            reason: SmolStr::default(),
            ..self
        }
    }
}

impl Record for Entry {
    /// This name sorts after the table of tallies, so entries are loaded after their tallies.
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
