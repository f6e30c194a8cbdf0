//! What falls due, in one table so that one watcher covers it all.
//!
//! A leader's lease, a stack's timeout and a group's pause have a row each. A queue knows its own ends, and
//! has a row only to wake those who watch this table.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::queue::{QueueKind, Tally};
use super::upgrade::StoredDue;
use crate::Error;
use crate::store::{End, Index, Indexes, Moment, Record, Row, Scale, Timestamp, Transaction, View};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredDue")]
pub(crate) struct Due {
    /// Which layer set it, and so must act on it.
    pub(crate) kind: SmolStr,
    /// What it is for, in that layer's terms.
    pub(crate) subject: SmolStr,
    pub(crate) end: End,
    /// Whether it is over already, and `end` is only the next try at what `on_change` has refused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_retry: bool,
    /// When it was set, which only format 2 stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<Timestamp>,
}

impl Due {
    const BY_END: Index<Self, End> = Index::optional("end", |due| {
        (!QueueKind::is_due_kind(&due.kind)).then_some(due.end)
    });

    pub(crate) fn of<'v>(view: &'v View, kind: &str, subject: &str) -> Option<&'v Row<Self>> {
        view.peek(&(kind.into(), subject.into()))
    }

    /// The earliest of each scale, leaving out those of queues.
    pub(crate) fn firsts(view: &View) -> impl Iterator<Item = &Row<Self>> {
        Scale::ALL.into_iter().filter_map(|scale| {
            let ends = scale.at(Duration::ZERO)..=scale.at(Duration::MAX);
            view.lookup_range(Self::BY_END, ends).next()
        })
    }

    pub(crate) fn is_over(&self, now: Moment) -> bool {
        self.is_retry || now.has_reached(self.end)
    }
}

impl Record for Due {
    const TABLE: &'static str = "deadlines";
    const PRIVATE: bool = true;
    type Key = (SmolStr, SmolStr);

    fn key(&self) -> Self::Key {
        (self.kind.clone(), self.subject.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_END);
    }
}

impl View {
    /// When [`expire`](Transaction::expire) next has something to do, on the wall clock as that is now.
    #[must_use]
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let now = self.has_dues().then(|| self.read_time())?;
        self.first_ends().map(|end| now.time_of_day(end)).min()
    }

    pub(crate) fn has_dues(&self) -> bool {
        self.count::<Due>() > 0
    }

    /// Some ends, among which is the next.
    pub(crate) fn first_ends(&self) -> impl Iterator<Item = End> {
        let of_queues = self.rows::<Tally>().flat_map(|tally| tally.firsts(self));
        (Due::firsts(self).map(|due| due.end)).chain(of_queues.map(|(end, _)| end))
    }
}

impl Transaction<'_> {
    /// Sets, moves or, with `None`, clears the time at which one subject is due.
    pub(crate) fn set_due(
        &mut self,
        kind: &str,
        subject: &str,
        end: Option<End>,
    ) -> Result<(), Error> {
        let (kind, subject) = (SmolStr::from(kind), SmolStr::from(subject));
        match end {
            Some(end) => self.write(Due {
                kind,
                subject,
                end,
                is_retry: false,
                from: None,
            }),
            None if Due::of(self, &kind, &subject).is_none() => Ok(()),
            None => {
                // A commit that has read the time stores it, or drops it with the last deadline.
                self.time();
                self.erase::<Due>(&(kind, subject)).map(drop)
            }
        }
    }

    /// The end of a lease or a timeout that starts now.
    pub(crate) fn after_living(&self, length: Duration) -> End {
        self.time().after(Scale::Lived, length)
    }
}
