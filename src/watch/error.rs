//! Why a watcher ends.

use std::fmt;

use arrayvec::ArrayString;

/// Why a watcher gives no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WatchError {
    /// The watcher's [`Stopper`](crate::Stopper) was used.
    #[error("cannot read the watcher: it was stopped")]
    Stopped,
    /// The last [`State`](crate::State) handle was dropped, and every commit has been delivered.
    #[error("cannot read the watcher: its state was dropped")]
    Closed,
    /// The state takes no more writes, and every commit has been delivered.
    #[error("cannot read the watcher: its state has halted: {0}")]
    Halted(HaltCause),
    /// A blocking read found nothing, and the calling thread has a transaction open, which blocks
    /// all other commits. This error does not end the watcher.
    #[error("cannot wait for an event: this thread has a transaction open on the same state")]
    InTransaction,
    /// A read without a timeout found nothing, and the calling thread holds the
    /// [`Batch`](crate::store::Batch) that all later commits wait for. This does not end the
    /// watcher.
    #[error("cannot wait for an event: this thread holds an unconfirmed batch of the same state")]
    HoldsBatch,
}

impl WatchError {
    pub(crate) fn halted(cause: &str) -> Self {
        Self::Halted(HaltCause::new(cause))
    }
}

/// Why a state halted, truncated to 100 bytes. [`Stats::halted`](crate::Stats::halted) has the full
/// text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HaltCause(ArrayString<100>);

impl HaltCause {
    fn new(cause: &str) -> Self {
        let mut text = ArrayString::new();
        cause
            .chars()
            .find(|character| text.try_push(*character).is_err());
        Self(text)
    }
}

impl fmt::Display for HaltCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
