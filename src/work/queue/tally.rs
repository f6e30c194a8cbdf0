//! A queue's tally: the row that holds its counts and the ends of its line.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::entry::{Entry, Lane, QueueNumber, Rank, Stage};
use super::key::KeyBytes;
use crate::store::{End, Index, Indexes, Moment, Record, Row, Scale, Timestamp, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum QueueKind {
    Host,
    /// A host's deadlines of one name.
    Deadlines,
    /// The leases and retries of a built-in layer.
    Attempts,
}

impl QueueKind {
    /// The `kind` of the queue's [`Due`](crate::work::Due) row.
    pub(crate) const fn due(self) -> &'static str {
        match self {
            Self::Host => "orchstate.queue",
            Self::Deadlines => "orchstate.deadlines",
            Self::Attempts => "orchstate.attempts",
        }
    }

    pub(in crate::work) fn is_due_kind(kind: &str) -> bool {
        [Self::Host, Self::Deadlines, Self::Attempts]
            .iter()
            .any(|own| own.due() == kind)
    }

    /// The lanes in which this kind of queue has ends, with the scale of each.
    fn timed_lanes(self) -> [(Lane, Scale); 2] {
        match self {
            Self::Host | Self::Attempts => [
                (Lane::Delayed, Scale::Passed),
                (Lane::Claimed, Scale::Lived),
            ],
            Self::Deadlines => [(Lane::Delayed, Scale::Lived), (Lane::Delayed, Scale::Wall)],
        }
    }
}

/// The place from which a line grows in both directions.
const MIDDLE: u64 = 1 << 63;

pub(crate) type QueueName = (QueueKind, SmolStr);

/// A queue's counts. The row is created with the queue's first key and changes whenever an entry
/// does, so workers watch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(in crate::work) name: QueueName,
    pub(super) number: QueueNumber,
    /// The number of entries in each lane.
    counts: [usize; 4],
    /// The places that were last given at each end of the line.
    pub(super) front: u64,
    pub(super) back: u64,
    /// When a period was last started. Only format 2 stored this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::work) latest: Option<Timestamp>,
}

impl Tally {
    /// The hosts' queues that have a key to claim.
    pub(crate) const READY: Index<Self, SmolStr> = Index::optional("ready", |tally| {
        let is_ready = tally.name.0 == QueueKind::Host && tally.count(Lane::Waiting) > 0;
        is_ready.then(|| tally.name.1.clone())
    });

    /// Creates the tally of a new queue. Tallies are never removed, so their count is an unused
    /// queue number.
    pub(super) fn new(view: &View, name: QueueName) -> Self {
        Self {
            name,
            number: QueueNumber(view.count::<Self>() as u64),
            counts: [0; 4],
            front: MIDDLE,
            back: MIDDLE,
            latest: None,
        }
    }

    pub(in crate::work) fn of_kind(
        view: &View,
        kind: QueueKind,
    ) -> impl Iterator<Item = &Row<Self>> {
        view.prefixed(|name: &QueueName| &name.0, &kind)
    }

    pub(in crate::work) fn of_entry<'v>(view: &'v View, entry: &Entry) -> Option<&'v Row<Self>> {
        (view.rows::<Self>()).find(|tally| tally.number == entry.queue)
    }

    /// Lists the queues with an overdue entry, each with the time of day of its earliest end,
    /// sorted by that time.
    pub(crate) fn overdue(view: &View, now: Moment) -> Vec<(Timestamp, QueueName)> {
        let overdue = view.rows::<Self>().filter_map(|tally| {
            let (end, _) = tally.first_overdue(view, now)?;
            Some((now.time_of_day(end), tally.name.clone()))
        });
        let mut overdue = Vec::from_iter(overdue);
        overdue.sort_unstable();
        overdue
    }

    /// Returns one iterator for each of the queue's two scales, over the entries that end on that
    /// scale, earliest first.
    pub(in crate::work) fn timed<'v>(
        &self,
        view: &'v View,
    ) -> [impl Iterator<Item = (End, &'v Row<Entry>)> + use<'v>; 2] {
        self.name.0.timed_lanes().map(|(lane, scale)| {
            let entries = self.ranked_from(view, lane, Rank::Until(scale.at(Duration::ZERO)));
            entries.map_while(move |entry| {
                let end = entry.stage.end().filter(|end| end.scale() == scale)?;
                Some((end, entry))
            })
        })
    }

    /// The entry that ends first on each scale.
    pub(in crate::work) fn firsts<'v>(
        &self,
        view: &'v View,
    ) -> impl Iterator<Item = (End, &'v Row<Entry>)> + use<'v> {
        self.timed(view)
            .into_iter()
            .filter_map(|mut entries| entries.next())
    }

    /// The entry whose lease or delay ended first, if any has.
    pub(super) fn first_overdue<'v>(
        &self,
        view: &'v View,
        now: Moment,
    ) -> Option<(End, &'v Row<Entry>)> {
        let over = self.firsts(view).filter(|(end, _)| now.has_reached(*end));
        over.min_by_key(|(end, _)| now.time_of_day(*end))
    }

    pub(in crate::work) fn entry<'v>(
        &self,
        view: &'v View,
        key: &KeyBytes,
    ) -> Option<&'v Row<Entry>> {
        view.peek(&(self.number, key.clone()))
    }

    pub(in crate::work) fn lane<'v>(
        &self,
        view: &'v View,
        lane: Lane,
    ) -> impl Iterator<Item = &'v Row<Entry>> + use<'v> {
        self.ranked_from(view, lane, Rank::FIRST)
    }

    fn ranked_from<'v>(
        &self,
        view: &'v View,
        lane: Lane,
        rank: Rank,
    ) -> impl Iterator<Item = &'v Row<Entry>> + use<'v> {
        let entries =
            (self.count(lane) > 0).then(|| Entry::ranked_from(view, self.number, lane, rank));
        entries.into_iter().flatten()
    }

    /// When the longest-waiting key began to wait. Keys that joined at the back are ordered by age,
    /// so only the first of them is read. Keys that were sent to the front must all be read.
    pub(super) fn waiting_since(&self, view: &View) -> Option<Timestamp> {
        let from = |place| self.ranked_from(view, Lane::Waiting, Rank::InLine(place));
        let is_ahead =
            |entry: &&Row<Entry>| matches!(entry.stage, Stage::Waiting(place) if place < MIDDLE);
        let oldest = from(0).take_while(is_ahead).chain(from(MIDDLE).next());
        oldest.map(|entry| entry.since).min()
    }

    pub(super) fn count(&self, lane: Lane) -> usize {
        self.counts[lane as usize]
    }

    pub(super) fn add(&mut self, lane: Lane, change: isize) {
        self.counts[lane as usize] = self.count(lane).saturating_add_signed(change);
    }
}

impl Record for Tally {
    const TABLE: &'static str = "orchstate.queues";
    const PRIVATE: bool = true;
    type Key = QueueName;

    fn key(&self) -> QueueName {
        self.name.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::READY);
    }
}
