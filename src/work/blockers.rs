//! Asking anything what it is waiting for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::store::{Timestamp, View};

/// What [`View::blockers`] can be asked about: a reference to the id of a stack, a machine, a unit,
/// an application or a relation.
pub trait Waiter {
    /// One thing that it can wait for.
    type Blocker;

    /// What [`View::blockers_since`] gives.
    ///
    /// # Errors
    ///
    /// If it does not exist.
    fn waits(self, view: &View) -> Result<Vec<Wait<Self::Blocker>>, Error>;
}

/// A blocker, and how long it has been one. It prints as both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait<B> {
    /// What is waited for.
    pub blocker: B,
    /// When that began. Format 1 did not always store it.
    pub since: Option<Timestamp>,
}

impl<B: fmt::Display> fmt::Display for Wait<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since = self.since.map(|since| format!("since {since}, "));
        write!(f, "{}{}", since.unwrap_or_default(), self.blocker)
    }
}

impl View {
    /// What a stack, a machine, a unit, an application or a relation is waiting for, at any stage of
    /// its life. The list is empty if it is at rest, and never while it is on its way out.
    ///
    /// # Errors
    ///
    /// If it does not exist.
    pub fn blockers<W: Waiter>(&self, waiter: W) -> Result<Vec<W::Blocker>, Error> {
        Ok((waiter.waits(self)?.into_iter().map(|wait| wait.blocker)).collect())
    }

    /// [`blockers`](Self::blockers), each with the time at which it became one.
    ///
    /// # Errors
    ///
    /// If it does not exist.
    pub fn blockers_since<W: Waiter>(&self, waiter: W) -> Result<Vec<Wait<W::Blocker>>, Error> {
        waiter.waits(self)
    }
}
