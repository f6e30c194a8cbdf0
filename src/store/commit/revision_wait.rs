//! Waiting for a revision to be published.

use std::task::{Poll, Waker};

use super::publish::Publisher;
use crate::store::{Revision, Snapshot};

/// One caller's wait for a revision.
pub(crate) struct RevisionWait<'a> {
    publisher: &'a Publisher,
    revision: Revision,
    number: Option<u64>,
}

impl<'a> RevisionWait<'a> {
    pub(super) fn new(publisher: &'a Publisher, revision: Revision) -> Self {
        Self {
            publisher,
            revision,
            number: None,
        }
    }

    /// Resolves to a snapshot at or after the awaited revision, or to the reason that the state
    /// halted.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<Snapshot, &'a str>> {
        if let Some(snapshot) = self.reached() {
            return Poll::Ready(Ok(snapshot));
        }
        let awaited = &self.publisher.awaited;
        let has_ended = awaited.register(self.revision, &mut self.number, waker);
        match self.reached() {
            Some(snapshot) => Poll::Ready(Ok(snapshot)),
            None if has_ended => Poll::Ready(Err(self.publisher.halted().unwrap_or_default())),
            None => Poll::Pending,
        }
    }

    fn reached(&self) -> Option<Snapshot> {
        Some(self.publisher.published.snapshot())
            .filter(|snapshot| snapshot.revision() >= self.revision)
    }
}

impl Drop for RevisionWait<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.publisher.awaited.remove(self.revision, number);
        }
    }
}
