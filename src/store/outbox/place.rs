//! Back-pressure: admits a writer when the outbox has room.

use std::sync::Arc;
use std::task::Waker;

use super::confirmation::Confirmation;
use super::pipeline::Pipeline;
use crate::store::commit::trace::Span;
use crate::store::txn::Tables;
use crate::store::{Draft, StoreError};

/// One writer's request for room in the outbox. Dropping it leaves the line.
pub(in crate::store) struct Place<'a> {
    pipeline: &'a Pipeline,
    /// The writer's number in the line, while it waits or is invited.
    number: Option<u64>,
    goes_first: bool,
    span: Option<Span>,
}

impl<'a> Place<'a> {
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
    pub(in crate::store) fn first(pipeline: &'a Pipeline) -> Self {
        let mut place = Self::new(pipeline);
        place.goes_first = true;
        place
    }

    /// If the outbox has room, returns the tip and the confirmation of the tip's last commit.
    /// Otherwise `waker` is woken when there is room. The caller holds the writer's lock, and must
    /// wake the wakers in `invited` after releasing it.
    pub(in crate::store) fn enter(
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
        let (was_invited, _earlier) = number.map(|it| queue.line.leave(it)).unwrap_or_default();
        if !was_invited {
            pipeline.look_after_line(&mut queue, &mut deferred);
        }
        let is_due = was_invited || queue.line.leaves_room(number, free);
        let is_admitted = free > 0 && (is_due || (self.goes_first && queue.line.let_pass()));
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
        let entered = is_admitted.then(|| {
            *spare = spare.take().or_else(|| queue.spares.pop());
            queue.tip(&pipeline.publisher.published)
        });
        let looks_again = !is_admitted && queue.is_held_up();
        drop(queue);
        invited.extend(deferred.wakers.drain(..));
        invited.extend(waker.filter(|_| looks_again).cloned());
        let span = || self.span.take().unwrap_or_else(|| Span::wait("room"));
        self.span = self.number.is_some().then(span);
        Ok(entered)
    }
}

impl Drop for Place<'_> {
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
