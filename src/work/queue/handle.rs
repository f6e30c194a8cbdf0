//! How a host declares a queue.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use crate::work::Backoff;

/// A set of keys of type `K` that need attention. It is kept in rows, so it commits with the write
/// that causes it and survives a crash.
///
/// Make the queue a constant and register it with
/// [`StateBuilder::queue`](crate::StateBuilder::queue). The registered copy decides the lease and
/// the backoff. Any type that can be a table's key can be a queue's key. Two keys are the same if
/// they serialize alike.
///
/// ```
/// use orchstate::{Next, Queue, State};
///
/// const RESIZE: Queue<u32> = Queue::new("resize");
/// let state = State::builder().queue(RESIZE).build()?;
/// state.transact(|tx| [7, 8, 7].into_iter().try_for_each(|image| tx.enqueue(RESIZE, image)))?;
///
/// let claims = state.transact(|tx| tx.claim(RESIZE, 10))?;
/// assert_eq!(Vec::from_iter(claims.iter().map(|claim| *claim.key())), [7, 8]);
/// state.transact(|tx| tx.finish(&claims[0], Next::done()))?;
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use]
pub struct Queue<K> {
    name: &'static str,
    pub(in crate::work) policy: Policy,
    keys: PhantomData<fn(K) -> K>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Policy {
    pub(in crate::work) lease: Duration,
    pub(in crate::work) backoff: Backoff,
}

impl Policy {
    pub(super) const DEFAULT: Self = Self {
        lease: Duration::from_secs(300),
        backoff: Backoff::DEFAULT,
    };
}

impl<K> Queue<K> {
    /// A queue with a lease of five minutes and the [default backoff](Backoff::DEFAULT). The name
    /// is stored, and must be unique among a state's queues.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            policy: Policy::DEFAULT,
            keys: PhantomData,
        }
    }

    /// Sets how long a claim is held unless it is [extended](crate::Transaction::extend).
    pub const fn lease(mut self, length: Duration) -> Self {
        self.policy.lease = length;
        self
    }

    /// Sets how long a key waits after a failure, and after how many failures it is parked.
    pub const fn backoff(mut self, backoff: Backoff) -> Self {
        self.policy.backoff = backoff;
        self
    }

    /// The queue's name.
    #[must_use]
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Queue<K> {}

impl<K> fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("name", &self.name)
            .field("lease", &self.policy.lease)
            .field("backoff", &self.policy.backoff)
            .finish()
    }
}
