//! A clock that a test moves.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{State, StateBuilder, Timestamp};

/// A wall clock and a steady clock, which stand still until a test moves them. Time can pass on
/// both, or the wall clock alone can step. The wall clock starts at the Unix epoch. Clones share
/// the same time.
///
/// ```
/// use std::time::Duration;
/// use orchstate::testing::ManualClock;
///
/// let clock = ManualClock::new();
/// let state = clock.builder().build()?;
/// clock.advance(Duration::from_secs(90));
/// assert_eq!(state.now().to_string(), "1970-01-01T00:01:30Z");
/// clock.step_back(Duration::from_secs(60));
/// assert_eq!(state.now().to_string(), "1970-01-01T00:00:30Z");
/// assert_eq!(clock.elapsed(), Duration::from_secs(90));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Readings>>);

#[derive(Debug, Default)]
struct Readings {
    wall: Timestamp,
    steady: Duration,
}

impl ManualClock {
    /// Creates a clock that shows the Unix epoch.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns a builder for a state with this clock and a fixed [seed](StateBuilder::seed), so
    /// that the same steps give the same rows, ids and bytes. Labels repeat too, so give different
    /// seeds to states that share a cloud.
    pub fn builder(&self) -> StateBuilder {
        self.install(State::builder()).seed(1)
    }

    /// Sets this clock as the builder's wall clock and steady clock.
    pub fn install(&self, builder: StateBuilder) -> StateBuilder {
        let (wall, steady) = (self.clone(), self.clone());
        (builder.clock(move || wall.now())).steady_clock(move || steady.elapsed())
    }

    /// The time of day on the wall clock.
    #[must_use]
    pub fn now(&self) -> Timestamp {
        self.0.lock().wall
    }

    /// The time that has passed on the steady clock. Steps of the wall clock do not count.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.0.lock().steady
    }

    /// Lets time pass. Nothing expires until a transaction [acts on
    /// that](crate::Transaction::expire).
    pub fn advance(&self, time: Duration) {
        let mut readings = self.0.lock();
        readings.wall += time;
        readings.steady = readings.steady.saturating_add(time);
    }

    /// Lets time pass until the wall clock shows `time`. If `time` is in the past, the wall clock
    /// [steps back](Self::step_back) instead.
    pub fn set(&self, time: Timestamp) {
        let mut readings = self.0.lock();
        readings.steady = readings.steady.saturating_add(time - readings.wall);
        readings.wall = time;
    }

    /// Sets the wall clock ahead, while no time passes.
    pub fn step_forward(&self, step: Duration) {
        self.0.lock().wall += step;
    }

    /// Sets the wall clock back, while no time passes.
    pub fn step_back(&self, step: Duration) {
        self.0.lock().wall -= step;
    }
}
