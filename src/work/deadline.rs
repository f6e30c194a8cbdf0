//! The times at which something falls due, in one table so that one watcher covers them all.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::store::{Index, Indexes, Record, Timestamp, Transaction, View};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deadline {
    /// Which layer set it, and so must act on it.
    kind: SmolStr,
    /// What it is for, in that layer's terms.
    subject: SmolStr,
    at: Timestamp,
}

impl Deadline {
    const BY_TIME: Index<Self, Timestamp> = Index::new("time", |deadline| deadline.at);
}

impl Record for Deadline {
    const TABLE: &'static str = "deadlines";
    const PRIVATE: bool = true;
    type Key = (SmolStr, SmolStr);

    fn key(&self) -> Self::Key {
        (self.kind.clone(), self.subject.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_TIME);
    }
}

impl View {
    /// When [`expire`](Transaction::expire) next has something to do.
    #[must_use]
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let first = self.lookup_range(Deadline::BY_TIME, ..).next();
        first.map(|deadline| deadline.at)
    }
}

impl Transaction<'_> {
    /// Sets, moves or, with `None`, clears the deadline of one subject.
    pub(crate) fn set_deadline(
        &mut self,
        kind: &'static str,
        subject: &str,
        at: Option<Timestamp>,
    ) -> Result<(), Error> {
        let (kind, subject) = (SmolStr::new_static(kind), subject.into());
        match at {
            Some(at) => self.write(Deadline { kind, subject, at }),
            None => self.erase::<Deadline>(&(kind, subject)).map(drop),
        }
    }

    /// Removes the earliest deadline that is now or past, and returns its kind and subject.
    pub(crate) fn take_due_deadline(&mut self) -> Result<Option<(SmolStr, SmolStr)>, Error> {
        let now = self.now();
        let due = self.lookup_range(Deadline::BY_TIME, ..=now).next();
        let key = due.map(|deadline| deadline.key());
        if let Some(key) = &key {
            self.erase::<Deadline>(key)?;
        }
        Ok(key)
    }
}
