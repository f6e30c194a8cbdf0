//! The host's end of the pipeline.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, future, mem};

use crossbeam_channel::Receiver;

use super::batch::Batch;
use super::pipeline::Pipeline;
use crate::store::{Snapshot, StoreError};
use crate::sync::{Parker, Timeout};

/// Hands staged commits to the host in batches, so that many commits share one sync or one round
/// trip. [`build_with_outbox`](crate::StateBuilder::build_with_outbox) creates an outbox, and
/// [Hosting](crate::manual::hosting) describes its use.
///
/// Each read returns everything staged since the previous read. Several batches may be outstanding
/// at once. **Dropping the outbox halts the state**, and fails every batch that is not yet
/// published.
#[must_use = "dropping the outbox halts its state"]
pub struct Outbox {
    pipeline: Arc<Pipeline>,
    parker: Option<Box<Parker>>,
}

impl Outbox {
    pub(in crate::store) fn new(pipeline: Arc<Pipeline>) -> Self {
        let parker = None;
        Self { pipeline, parker }
    }

    /// Blocks until there is a batch.
    ///
    /// # Errors
    ///
    /// [`Closed`](StoreError::Closed) once the state is dropped and all its staged commits have
    /// been handed out. [`Halted`](StoreError::Halted) if the state has halted.
    /// [`InTransaction`](StoreError::InTransaction) if the call would block while this thread has a
    /// transaction open; the outbox is still usable after that error.
    pub fn recv(&mut self) -> Result<Batch, StoreError> {
        loop {
            if let Some(batch) = self.recv_until(Timeout::NEVER)? {
                return Ok(batch);
            }
        }
    }

    /// [`recv`](Self::recv), but gives `None` once `timeout` has passed.
    ///
    /// # Errors
    ///
    /// As for `recv`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Batch>, StoreError> {
        self.recv_until(Timeout::after(timeout))
    }

    /// Returns the next batch without blocking, or `None` if nothing new is staged.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub fn try_recv(&mut self) -> Result<Option<Batch>, StoreError> {
        self.next_batch(None)
    }

    /// [`recv`](Self::recv) on any async runtime. It is cancel-safe.
    ///
    /// # Errors
    ///
    /// As for `recv`.
    pub fn recv_async(&mut self) -> impl Future<Output = Result<Batch, StoreError>> + Send + Unpin {
        future::poll_fn(|context| self.poll_recv(context))
    }

    /// Polls for the next batch, for use in a custom future.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Batch, StoreError>> {
        let taken = self.next_batch(Some(context.waker().clone()));
        taken.transpose().map_or(Poll::Pending, Poll::Ready)
    }

    /// A channel for [`crossbeam_channel::select!`] that is ready when [`try_recv`](Self::try_recv)
    /// may have a batch or an error to give. Each time that you receive from it, call `try_recv`.
    #[must_use]
    pub fn channel(&mut self) -> Receiver<()> {
        let mut queue = self.pipeline.queue.lock();
        let is_over = queue.is_closed || self.pipeline.publisher.halted().is_some();
        let is_ready = is_over || !queue.unsent.is_empty();
        let (sender, receiver) =
            (queue.channel).get_or_insert_with(|| crossbeam_channel::bounded(1));
        let _is_ready_already = is_ready.then(|| sender.try_send(()));
        receiver.clone()
    }

    /// Lets a lone writer store its own commit, so that it waits for no other thread.
    ///
    /// When a thread is about to block on the only staged commit, it calls `drain` instead of
    /// waking the outbox's reader. `drain` should do the reader's job, under a lock that the two
    /// share: call [`try_recv`](Self::try_recv), store the batch and confirm it. If `drain` leaves
    /// the commit in the outbox, the reader is woken after all. Async callers and
    /// [`stage`](crate::State::stage) never call `drain`.
    ///
    /// The state keeps `drain` alive, so `drain` should hold the outbox only through a
    /// [`Weak`](std::sync::Weak).
    pub fn on_lone_commit(&mut self, drain: impl Fn() + Send + Sync + 'static) {
        let _earlier = self.pipeline.queue.lock().drain.replace(Arc::new(drain));
    }

    /// Returns the published state, as [`State::snapshot`](crate::State::snapshot) does. The
    /// outbox's thread can write images from it without holding a `State`, which would keep the
    /// outbox from ever closing.
    #[must_use]
    pub fn snapshot(&self) -> Snapshot {
        self.pipeline.publisher.published.snapshot()
    }

    /// [Fails](Batch::fail) every staged commit, whether or not it was handed out. Call this when a
    /// replica stops leading, since its proposals may never be applied or refused.
    pub fn fail_staged(&mut self, reason: impl fmt::Display) {
        self.pipeline.abandon_all(&reason.to_string());
    }

    /// Drops the outbox, which halts the state. Errors, watchers and stats then report `cause`.
    pub fn halt(self, cause: impl fmt::Display) {
        self.pipeline.disconnect(&cause.to_string());
    }

    fn recv_until(&mut self, timeout: Timeout) -> Result<Option<Batch>, StoreError> {
        let parker = Parker::reusing(self.parker.take());
        let writer = &self.pipeline.publisher.published.writer;
        let is_stuck = writer.is_held_by_this_thread() && !timeout.has_passed();
        let read = parker.block_on(timeout, |context| match self.poll_recv(context) {
            Poll::Pending if is_stuck => Poll::Ready(Err(StoreError::InTransaction)),
            polled => polled,
        });
        self.parker = Some(parker);
        read.transpose()
    }

    fn next_batch(&mut self, mut waker: Option<Waker>) -> Result<Option<Batch>, StoreError> {
        let pipeline = &self.pipeline;
        let mut deferred = pipeline.deferred();
        let mut queue = pipeline.queue.lock();
        if queue.is_stalled() {
            pipeline.expire_invitations(&mut queue, &mut deferred);
        }
        let (unsent, looks_again) = (queue.take_unsent(), queue.is_stalled());
        let end = (pipeline.publisher.check_running().err())
            .or(queue.is_closed.then_some(StoreError::Closed));
        if let Some((sender, receiver)) = &queue.channel {
            let _is_so_already = match end.is_some() || looks_again {
                true => sender.try_send(()).is_err(),
                false => receiver.try_recv().is_err(),
            };
        }
        let Some((changes, numbers)) = unsent else {
            deferred.wakers.extend(waker.take_if(|_| looks_again));
            mem::swap(&mut queue.reader, &mut waker);
            return end.map_or(Ok(None), Err);
        };
        if !pipeline.is_replica {
            pipeline.publisher.mark_recorded();
        }
        drop(queue);
        Ok(Some(Batch::new(Arc::clone(pipeline), changes, numbers)))
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.pipeline.disconnect("its outbox was dropped");
    }
}

impl fmt::Debug for Outbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox").finish_non_exhaustive()
    }
}

/// Ends when [`Outbox::recv`] would give an error.
#[cfg(feature = "stream")]
impl futures_core::Stream for Outbox {
    type Item = Batch;

    fn poll_next(self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Batch>> {
        self.get_mut().poll_recv(context).map(Result::ok)
    }
}
