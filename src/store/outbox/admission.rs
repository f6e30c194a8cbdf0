//! Back-pressure: admits a writer when the outbox has room.

use std::sync::Arc;
use std::task::Waker;

use super::confirmation::Confirmation;
use super::pipeline::Pipeline;
use crate::store::commit::trace::Span;
use crate::store::txn::Tables;
use crate::store::{Draft, StoreError};

/// One writer's request for room in the outbox. Dropping it leaves the line.
pub(in crate::store) struct Admission<'a> {
    pipeline: &'a Pipeline,
    /// The writer's number in the line, while it waits or is invited.
    number: Option<u64>,
    goes_first: bool,
    span: Option<Span>,
}

impl<'a> Admission<'a> {
    pub(in crate::store) fn new(pipeline: &'a Pipeline) -> Self {
        Self {
            pipeline,
            number: None,
            goes_first: false,
            span: None,
        }
    }

    /// Creates a request that may skip the line. The thread that drains the outbox needs this,
    /// since it cannot wait.
    pub(in crate::store) fn priority(pipeline: &'a Pipeline) -> Self {
        let mut admission = Self::new(pipeline);
        admission.goes_first = true;
        admission
    }

    /// If the outbox has room, returns the tip and the confirmation of the tip's last commit.
    /// Otherwise `waker` is woken when there is room. The caller holds the writer's lock, and must
    /// wake the wakers in `invited` after releasing it.
    pub(in crate::store) fn try_admit(
        &mut self,
        waker: Option<&Waker>,
        spare: &mut Option<Box<Draft>>,
        invited: &mut Vec<Waker>,
    ) -> Result<Option<(Arc<Tables>, Confirmation)>, StoreError> {
        let (pipeline, mut own) = (self.pipeline, waker.cloned());
        let mut deferred = pipeline.deferred();
        let mut queue = pipeline.queue.lock();
        pipeline.publisher.check_running()?;
        let (number, free) = (self.number.take(), queue.free());
        let (was_invited, _earlier) = number
            .map(|number| queue.line.leave(number))
            .unwrap_or_default();
        if !was_invited {
            pipeline.expire_invitations(&mut queue, &mut deferred);
        }
        let is_due = was_invited || queue.line.leaves_room(number, free);
        let is_admitted = free > 0 && (is_due || (self.goes_first && queue.line.try_skip()));
        if is_admitted && is_due {
            queue.line.served();
        }
        if let Some(waker) = own.take_if(|_| !is_admitted) {
            let number = number.unwrap_or_else(|| queue.line.next_number());
            queue.line.join(number, waker);
            self.number = Some(number);
        }
        // This writer may stage nothing, so offer the room that was reserved for it again.
        pipeline.invite(&mut queue, &mut deferred);
        let admitted = is_admitted.then(|| {
            *spare = spare.take().or_else(|| queue.spares.pop());
            queue.tip(&pipeline.publisher.published)
        });
        let looks_again = !is_admitted && queue.is_stalled();
        drop(queue);
        invited.extend(deferred.wakers.drain(..));
        invited.extend(waker.filter(|_| looks_again).cloned());
        let span = || self.span.take().unwrap_or_else(|| Span::wait("room"));
        self.span = self.number.is_some().then(span);
        Ok(admitted)
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            let mut deferred = self.pipeline.deferred();
            let mut queue = self.pipeline.queue.lock();
            let (_, _waker) = queue.line.leave(number);
            self.pipeline.invite(&mut queue, &mut deferred);
            drop(queue);
        }
    }
}
