//! The times at which something falls due, in one table so that one watcher covers them all.
//!
//! A leader's lease and a stack's timeout have a row each. A queue has one for its earliest entry.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Period;
use crate::Error;
use crate::store::{Index, Indexes, Record, Row, Timestamp, Transaction, View};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Due {
    /// Which layer set it, and so must act on it.
    pub(crate) kind: SmolStr,
    /// What it is for, in that layer's terms.
    pub(crate) subject: SmolStr,
    pub(crate) at: Timestamp,
    /// The start of the [`Period`] that ends then.
    #[serde(default)]
    from: Timestamp,
}

impl Due {
    const BY_TIME: Index<Self, Timestamp> = Index::new("time", |due| due.at);

    const BY_START: Index<Self, Timestamp> = Index::optional("start", |due| {
        Some(due.from).filter(|from| *from > Timestamp::UNIX_EPOCH)
    });

    /// Those whose time has come, earliest first.
    pub(crate) fn by(view: &View, now: Timestamp) -> impl Iterator<Item = &Row<Self>> {
        view.lookup_range(Self::BY_TIME, ..=now)
    }

    pub(crate) fn started_after(view: &View, time: Timestamp) -> impl Iterator<Item = &Row<Self>> {
        view.lookup_range(Self::BY_START, (Bound::Excluded(time), Bound::Unbounded))
    }

    /// Its period, allowing for a clock that was set back.
    pub(crate) fn period(row: &Row<Self>, tx: &Transaction<'_>) -> Period {
        let (from, until) = (row.from, row.at);
        Period { from, until }.as_of(tx, row.modified_revision())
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
        indexes.add(Self::BY_TIME).add(Self::BY_START);
    }
}

impl View {
    /// When [`expire`](Transaction::expire) next has something to do.
    #[must_use]
    pub fn next_deadline(&self) -> Option<Timestamp> {
        (self.lookup_range(Due::BY_TIME, ..).next()).map(|due| due.at)
    }
}

impl Transaction<'_> {
    /// Sets, moves or, with `None`, clears the time at which one subject is due.
    pub(crate) fn set_due(
        &mut self,
        kind: &str,
        subject: &str,
        period: Option<Period>,
    ) -> Result<(), Error> {
        let (kind, subject) = (kind.into(), subject.into());
        match period {
            Some(Period { from, until: at }) => self.write(Due {
                kind,
                subject,
                at,
                from,
            }),
            None => self.erase::<Due>(&(kind, subject)).map(drop),
        }
    }
}
