//! Asking a stack or an entity of the fleet what it is waiting for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::store::{Timestamp, View};

/// What [`View::blockers`] can be asked about: a reference to the id of a stack, a machine, a unit,
/// an application or a relation.
pub trait Waiter {
    /// The type that describes one thing being waited for.
    type Blocker;

    /// Implements [`View::blockers_since`].
    ///
    /// # Errors
    ///
    /// Fails if the waiter does not exist.
    fn waits(self, view: &View) -> Result<Vec<Wait<Self::Blocker>>, Error>;
}

/// A blocker, and the time at which the wait began. `Display` prints both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait<B> {
    /// What is waited for.
    pub blocker: B,
    /// When the wait began. Format 1 did not always store this time.
    pub since: Option<Timestamp>,
}

impl<B: fmt::Display> fmt::Display for Wait<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since = self.since.map(|since| format!("since {since}, "));
        write!(f, "{}{}", since.unwrap_or_default(), self.blocker)
    }
}

/// # Diagnostics: blockers
impl View {
    /// Lists what a stack, a machine, a unit, an application or a relation is waiting for, at any
    /// stage of its life. The list is empty if the waiter is at rest, and is never empty while it
    /// is being removed.
    ///
    /// # Errors
    ///
    /// Fails if the waiter does not exist.
    pub fn blockers<W: Waiter>(&self, waiter: W) -> Result<Vec<W::Blocker>, Error> {
        Ok((waiter.waits(self)?.into_iter().map(|wait| wait.blocker)).collect())
    }

    /// Like [`blockers`](Self::blockers), but with the time at which each wait began.
    ///
    /// # Errors
    ///
    /// Fails if the waiter does not exist.
    pub fn blockers_since<W: Waiter>(&self, waiter: W) -> Result<Vec<Wait<W::Blocker>>, Error> {
        waiter.waits(self)
    }
}
