//! The change sets that a host is handed together.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem, slice};

use super::holder::BatchHolder;
use super::pipeline::Pipeline;
use crate::store::ChangeSet;
use crate::store::commit::trace::Span;

/// One or more staged change sets, in order, from an [`Outbox`](crate::store::Outbox).
///
/// Make the change sets durable, and then [`confirm`](Self::confirm) the batch. Dropping the batch
/// is the same as calling [`fail`](Self::fail).
#[must_use = "a batch that is dropped unconfirmed fails"]
pub struct Batch {
    pipeline: Arc<Pipeline>,
    changes: Vec<ChangeSet>,
    /// The staging numbers of the batch's commits. Empty once the batch is confirmed or failed.
    numbers: Range<u64>,
    /// `None` once the batch is confirmed or failed.
    holder: Option<Arc<BatchHolder>>,
    span: Span,
}

impl Batch {
    pub(super) fn new(
        pipeline: Arc<Pipeline>,
        changes: Vec<ChangeSet>,
        numbers: Range<u64>,
    ) -> Self {
        let revisions = [changes.first(), changes.last()]
            .map(|end| end.map(ChangeSet::revision).unwrap_or_default());
        let published = Arc::clone(&pipeline.publisher.published);
        let bytes = changes.iter().map(|changes| changes.as_bytes().len());
        Self {
            holder: Some(BatchHolder::new(published, revisions, pipeline.is_replica)),
            pipeline,
            span: Span::batch(revisions[0].get(), changes.len(), bytes.sum()),
            changes,
            numbers,
        }
    }

    /// Iterates over the change sets, in order.
    pub fn iter(&self) -> slice::Iter<'_, ChangeSet> {
        self.holder.iter().for_each(BatchHolder::touch);
        self.changes.iter()
    }

    /// Reports that the change sets are durable. Once every earlier batch is confirmed too, readers
    /// see the commits and their callers return.
    ///
    /// On a [replica](crate::StateBuilder::replica), this reports only that the change sets were
    /// proposed. [`apply`](crate::State::apply) decides their outcome.
    pub fn confirm(mut self) {
        self.span.confirmed(true);
        let _resolving = self.holder.take().inspect(BatchHolder::start_resolving);
        self.pipeline.confirm(&mem::take(&mut self.numbers));
    }

    /// Reports that the change sets may or may not be durable. The callers of these commits, and of
    /// all later commits, get [`Unconfirmed`](crate::StoreError::Unconfirmed) with this reason.
    ///
    /// A state that is not a replica then halts. A replica discards the commits and carries on. If
    /// the commits are no longer staged, nothing changes.
    pub fn fail(mut self, reason: impl fmt::Display) {
        self.abandon(&reason.to_string());
    }

    fn abandon(&mut self, reason: &str) {
        if !self.numbers.is_empty() {
            self.span.confirmed(false);
            let _resolving = self.holder.take().inspect(BatchHolder::start_resolving);
            self.pipeline.abandon(&mem::take(&mut self.numbers), reason);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.abandon("a batch was dropped");
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = &'a ChangeSet;
    type IntoIter = slice::Iter<'a, ChangeSet>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.changes).finish()
    }
}
