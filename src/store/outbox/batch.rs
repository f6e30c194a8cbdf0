//! The change sets that a host is handed together.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem, slice};

use super::custody::Holder;
use super::pipeline::Pipeline;
use crate::store::ChangeSet;
use crate::store::commit::trace::Span;

/// Staged change sets, in order, from an [`Outbox`](crate::store::Outbox). There is at least one.
///
/// Make them durable, and then [`confirm`](Self::confirm) it. Dropping it is the same as
/// [`fail`](Self::fail).
#[must_use = "a batch that is dropped unconfirmed fails"]
pub struct Batch {
    pipeline: Arc<Pipeline>,
    changes: Vec<ChangeSet>,
    /// Those of its commits. It is empty once the batch is confirmed or failed.
    numbers: Range<u64>,
    /// It is gone once the batch is confirmed or failed.
    holder: Option<Arc<Holder>>,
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
            holder: Some(Holder::new(published, revisions, pipeline.is_replica)),
            pipeline,
            span: Span::batch(revisions[0].get(), changes.len(), bytes.sum()),
            changes,
            numbers,
        }
    }

    /// Its change sets.
    pub fn iter(&self) -> slice::Iter<'_, ChangeSet> {
        self.holder.iter().for_each(Holder::touch);
        self.changes.iter()
    }

    /// Says that its change sets are durable. Once every earlier batch is confirmed too, readers
    /// see them and their callers return.
    ///
    /// On a [replica](crate::StateBuilder::replica) it says only that they were proposed, and
    /// [`apply`](crate::State::apply) settles them.
    pub fn confirm(mut self) {
        self.span.confirmed(true);
        let _settling = self.holder.take().inspect(Holder::start_settling);
        self.pipeline.confirm(&mem::take(&mut self.numbers));
    }

    /// Says that its change sets may or may not be durable. Their callers, and those of all later
    /// ones, get [`Unconfirmed`](crate::StoreError::Unconfirmed) with this reason.
    ///
    /// A plain state then halts. A replica forgets those commits, and carries on. If they are no
    /// longer staged, this changes nothing.
    pub fn fail(mut self, reason: impl fmt::Display) {
        self.abandon(&reason.to_string());
    }

    fn abandon(&mut self, reason: &str) {
        if !self.numbers.is_empty() {
            self.span.confirmed(false);
            let _settling = self.holder.take().inspect(Holder::start_settling);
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
