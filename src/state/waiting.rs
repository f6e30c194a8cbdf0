//! Waiting for a revision.

use std::future;
use std::task::{Context, Poll};
use std::time::Duration;

use super::State;
use crate::store::{Revision, RevisionWait, Snapshot, wait_unless_holding_batch};
use crate::sync::{Parker, Timeout};
use crate::watch::WatchError;

/// # Watchers: waiting for a revision
impl State {
    /// Blocks until the state has reached `revision`, and returns a snapshot at least that new.
    ///
    /// # Errors
    ///
    /// [`WatchError::Halted`] if the state halts first. [`WatchError::InTransaction`] or
    /// [`WatchError::HoldsBatch`] if the calling thread itself blocks further commits.
    pub fn wait_for(&self, revision: Revision) -> Result<Snapshot, WatchError> {
        let hold = |_: &()| self.0.store.held_batches().hold();
        let wait = |(): &mut (), timeout| self.wait_until(revision, timeout);
        wait_unless_holding_batch(&mut (), hold, wait).unwrap_or(Err(WatchError::HoldsBatch))
    }

    /// [`wait_for`](Self::wait_for), but gives `None` once `timeout` has passed.
    ///
    /// # Errors
    ///
    /// [`WatchError::Halted`] and [`WatchError::InTransaction`].
    pub fn wait_for_timeout(
        &self,
        revision: Revision,
        timeout: Duration,
    ) -> Result<Option<Snapshot>, WatchError> {
        (self.wait_until(revision, Timeout::after(timeout))).transpose()
    }

    /// [`wait_for`](Self::wait_for) on any async runtime. It is cancel-safe.
    ///
    /// # Errors
    ///
    /// [`WatchError::Halted`].
    pub async fn wait_for_async(&self, revision: Revision) -> Result<Snapshot, WatchError> {
        let mut wait = self.0.store.wait_for(revision);
        future::poll_fn(|context| poll(&mut wait, context)).await
    }

    fn wait_until(
        &self,
        revision: Revision,
        timeout: Timeout,
    ) -> Option<Result<Snapshot, WatchError>> {
        let mut wait = self.0.store.wait_for(revision);
        let is_stuck = self.0.store.occupancy().is_held_by_this_thread() && !timeout.has_passed();
        Parker::reusing(None).block_on(timeout, |context| match poll(&mut wait, context) {
            Poll::Pending if is_stuck => Poll::Ready(Err(WatchError::InTransaction)),
            polled => polled,
        })
    }
}

fn poll(
    wait: &mut RevisionWait<'_>,
    context: &mut Context<'_>,
) -> Poll<Result<Snapshot, WatchError>> {
    wait.poll(context.waker()).map_err(WatchError::halted)
}
