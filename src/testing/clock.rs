//! A clock that a test moves.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{State, StateBuilder, Timestamp};

/// A clock that stands still until it is moved. It starts at the Unix epoch, and its clones are the
/// same clock.
///
/// ```
/// use std::time::Duration;
/// use orchstate::testing::ManualClock;
///
/// let clock = ManualClock::new();
/// let state = clock.builder().build()?;
/// clock.advance(Duration::from_secs(90));
/// assert_eq!(state.now().to_string(), "1970-01-01T00:01:30Z");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Timestamp>>);

impl ManualClock {
    /// One at the Unix epoch.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts a state on this clock with a fixed [seed](StateBuilder::seed), so that the same steps give
    /// the same rows, ids and bytes.
    pub fn builder(&self) -> StateBuilder {
        self.install(State::builder()).seed(1)
    }

    /// Has a state that is being built read this clock.
    pub fn install(&self, builder: StateBuilder) -> StateBuilder {
        let clock = self.clone();
        builder.clock(move || clock.now())
    }

    /// The time that it shows.
    #[must_use]
    pub fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    /// Lets time pass. Nothing expires until a transaction [acts on that](crate::Transaction::expire).
    pub fn advance(&self, time: Duration) {
        *self.0.lock() += time;
    }

    /// Sets it to any time, even an earlier one.
    pub fn set(&self, time: Timestamp) {
        *self.0.lock() = time;
    }
}
