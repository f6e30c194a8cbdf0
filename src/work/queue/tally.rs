//! A queue's own row.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::entry::{Entry, Lane, QueueNumber, Stage};
use super::key::KeyBytes;
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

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
    /// The kind of its row among [all that falls due](crate::work::Due).
    pub(crate) const fn due(self) -> &'static str {
        match self {
            Self::Host => "orchstate.queue",
            Self::Deadlines => "orchstate.deadlines",
            Self::Attempts => "orchstate.attempts",
        }
    }
}

/// The place from which a line grows in both directions.
const MIDDLE: u64 = 1 << 63;

pub(crate) type QueueName = (QueueKind, SmolStr);

/// A queue has one from its first key on. It changes whenever an entry does, and workers watch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(in crate::work) name: QueueName,
    pub(super) number: QueueNumber,
    /// By lane.
    counts: [usize; 4],
    /// The places that were last given at each end of the line.
    pub(super) front: u64,
    pub(super) back: u64,
    /// When the first entry falls due.
    pub(super) due: Option<Timestamp>,
    /// No entry's period starts later.
    pub(super) latest: Timestamp,
}

impl Tally {
    /// The hosts' queues that have a key to claim.
    pub(crate) const READY: Index<Self, SmolStr> = Index::optional("ready", |tally| {
        let is_ready = tally.name.0 == QueueKind::Host && tally.count(Lane::Waiting) > 0;
        is_ready.then(|| tally.name.1.clone())
    });

    /// That of a queue which has none yet. None is ever removed, so their count is a new number.
    pub(super) fn new(view: &View, name: QueueName) -> Self {
        Self {
            name,
            number: QueueNumber(view.count::<Self>() as u64),
            counts: [0; 4],
            front: MIDDLE,
            back: MIDDLE,
            due: None,
            latest: Timestamp::UNIX_EPOCH,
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

    /// Whether any queue may have a period that starts after `time`.
    pub(crate) fn any_started_after(view: &View, time: Timestamp) -> bool {
        view.rows::<Self>().any(|tally| tally.latest > time)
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
        let entries =
            (self.count(lane) > 0).then(|| Entry::ranked_from(view, self.number, lane, 0));
        entries.into_iter().flatten()
    }

    /// Those that came by the back are in order of age, and those that were sent to the front are not.
    pub(super) fn waiting_since(&self, view: &View) -> Option<Timestamp> {
        let from = |place| Entry::ranked_from(view, self.number, Lane::Waiting, place);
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
