//! Waiting for the outcome of a staged commit.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use slab::Slab;

use crate::store::StoreError;
use crate::store::commit::trace::Span;
use crate::sync::{Mutex, block_on};

/// The outcome of one staged commit. The commit's caller waits for it, and so does every
/// transaction that read the commit and wrote nothing.
#[derive(Clone, Default)]
pub(super) struct Signal(Arc<Mutex<SignalState>>);

#[derive(Default)]
struct SignalState {
    outcome: Option<Result<(), StoreError>>,
    wakers: Slab<Waker>,
}

impl Signal {
    pub(super) fn failed(error: StoreError) -> Self {
        let signal = Self::default();
        signal.0.lock().outcome = Some(Err(error));
        signal
    }

    /// Sets the outcome, and returns the wakers. The caller must wake them when it holds no lock.
    pub(super) fn resolve(&self, outcome: Result<(), StoreError>) -> impl Iterator<Item = Waker> {
        let mut waiting = self.0.lock();
        waiting.outcome = Some(outcome);
        let wakers = mem::take(&mut waiting.wakers);
        wakers.into_iter().map(|(_, waker)| waker)
    }
}

/// One caller's wait for a [`Signal`]. The default has nothing to wait for.
#[derive(Default)]
pub(crate) struct Confirmation {
    signal: Option<Signal>,
    /// The slab key of this waiter's waker, and the span that traces the wait.
    waiting: Option<(usize, Span)>,
}

impl Confirmation {
    pub(super) fn of(signal: Signal) -> Self {
        let (signal, waiting) = (Some(signal), None);
        Self { signal, waiting }
    }

    /// Another wait for the same commit.
    pub(crate) fn share(&self) -> Self {
        self.signal.clone().map(Self::of).unwrap_or_default()
    }

    /// The outcome, if there is one yet.
    #[inline]
    pub(crate) fn outcome(&self) -> Option<Result<(), StoreError>> {
        (self.signal.as_ref()).map_or(Some(Ok(())), |signal| signal.0.lock().outcome.clone())
    }

    #[inline]
    pub(crate) fn wait(&mut self) -> Result<(), StoreError> {
        (self.outcome()).unwrap_or_else(|| block_on(|context| self.poll(context.waker())))
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<(), StoreError>> {
        let Some(Signal(signal)) = &self.signal else {
            return Poll::Ready(Ok(()));
        };
        // Cloning and dropping a waker run host code, so both are done outside the lock.
        let mut waker = waker.clone();
        let mut waiting = signal.lock();
        if let Some(outcome) = &waiting.outcome {
            return Poll::Ready(outcome.clone());
        }
        match (self.waiting.as_ref()).and_then(|(key, _)| waiting.wakers.get_mut(*key)) {
            Some(stored) => mem::swap(stored, &mut waker),
            None => {
                let key = waiting.wakers.insert(waker);
                drop(waiting);
                self.waiting = Some((key, Span::wait("confirmation")));
            }
        }
        Poll::Pending
    }
}

impl Drop for Confirmation {
    #[inline]
    fn drop(&mut self) {
        if let Some((Signal(signal), (key, _))) = self.signal.as_ref().zip(self.waiting.as_ref()) {
            let _waker = signal.lock().wakers.try_remove(*key);
        }
    }
}
