//! The built-in deadlines. They share one table, so that one watcher covers them all.
//!
//! A leader's lease, a stack's timeout and a group's pause each have a row. A queue stores its ends
//! in its own entries, and has a row here only to wake this table's watchers.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::queue::{QueueKind, Tally};
use super::stored_end::{NO_END, old_end};
use crate::Error;
use crate::store::{End, Index, Indexes, Moment, Record, Row, Scale, Timestamp, Transaction, View};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredDue")]
pub(crate) struct Due {
    /// The kind of deadline, which decides the layer that handles it.
    pub(crate) kind: SmolStr,
    /// What the deadline is for, in that layer's terms.
    pub(crate) subject: SmolStr,
    pub(crate) end: End,
    /// Whether the deadline has already passed and `on_change` refused its writes. `end` is then
    /// the time of the retry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_retry: bool,
    /// When the deadline was set. Only format 2 stored this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<Timestamp>,
}

/// A [`Due`] of any format.
#[derive(Deserialize)]
struct StoredDue {
    kind: SmolStr,
    subject: SmolStr,
    end: Option<End>,
    #[serde(default)]
    is_retry: bool,
    at: Option<Timestamp>,
    from: Option<Timestamp>,
}

impl TryFrom<StoredDue> for Due {
    type Error = &'static str;

    fn try_from(stored: StoredDue) -> Result<Self, Self::Error> {
        let old = stored.at.map(|at| old_end(stored.from, at));
        Ok(Self {
            kind: stored.kind,
            subject: stored.subject,
            end: stored.end.or(old).ok_or(NO_END)?,
            is_retry: stored.is_retry,
            from: stored.from,
        })
    }
}

impl Due {
    const BY_END: Index<Self, End> = Index::optional("end", |due| {
        (!QueueKind::is_due_kind(&due.kind)).then_some(due.end)
    });

    pub(crate) fn of<'v>(view: &'v View, kind: &str, subject: &str) -> Option<&'v Row<Self>> {
        view.peek(&(kind.into(), subject.into()))
    }

    /// The earliest deadline on each scale, not counting the rows of queues.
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

/// # Time
impl View {
    /// When [`expire`](Transaction::expire) next has work to do, as a time on the current wall
    /// clock.
    #[must_use]
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let now = self.has_dues().then(|| self.read_time())?;
        self.first_ends().map(|end| now.time_of_day(end)).min()
    }

    pub(crate) fn has_dues(&self) -> bool {
        self.count::<Due>() > 0
    }

    /// The earliest ends of the built-in deadlines and of each queue, on each scale. The next
    /// deadline is among them.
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
                // Read the time, so that the commit updates the time record, or removes it with the
                // last deadline.
                self.time();
                self.erase::<Due>(&(kind, subject)).map(drop)
            }
        }
    }

    /// The end of a lease or a timeout that starts now.
    pub(crate) fn own_time_after(&self, length: Duration) -> End {
        self.time().after(Scale::Lived, length)
    }
}
