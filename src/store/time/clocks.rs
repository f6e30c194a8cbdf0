//! The two clocks that a state reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Timestamp;

type Clock<T> = Arc<dyn Fn() -> T + Send + Sync>;

/// The two clocks cannot be read at exactly the same instant. A disagreement smaller than this is
/// noise, and not a jump of the wall clock.
const JITTER: Duration = Duration::from_millis(1);

/// The clocks that a host has supplied. `None` means the system's clock.
#[derive(Clone)]
pub(crate) struct Clocks {
    pub(crate) wall: Option<Clock<Timestamp>>,
    pub(crate) steady: Option<Clock<Duration>>,
    /// Whether leases, timeouts and deadlines run on while the state has no writer.
    pub(crate) counts_downtime: bool,
    origin: Instant,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub(super) wall: Timestamp,
    pub(super) steady: Duration,
}

#[expect(
    clippy::disallowed_methods,
    reason = "this is the default steady clock"
)]
impl Clocks {
    pub(crate) fn system() -> Self {
        Self {
            wall: None,
            steady: None,
            counts_downtime: false,
            origin: Instant::now(),
        }
    }

    pub(super) fn read(&self) -> Reading {
        let wall = (self.wall.as_ref()).map_or_else(Timestamp::now, |clock| clock());
        let steady = match (&self.steady, &self.wall) {
            (Some(clock), _) => clock(),
            (None, Some(_)) => wall - Timestamp::UNIX_EPOCH,
            (None, None) => self.origin.elapsed(),
        };
        Reading { wall, steady }
    }

    pub(crate) fn are_system_clocks(&self) -> bool {
        self.wall.is_none() && self.steady.is_none()
    }

    /// Whether the host's wall clock also serves as the steady clock. Steady readings can then go
    /// back.
    pub(super) fn wall_is_steady(&self) -> bool {
        self.wall.is_some() && self.steady.is_none()
    }

    /// Chooses the time of day. It returns the steady clock's prediction unless the wall clock has
    /// jumped, so that a lease shows the same end each time it is read.
    pub(super) fn time_of_day(&self, predicted: Timestamp, shown: Timestamp) -> Timestamp {
        let is_jitter =
            (predicted - shown).max(shown - predicted) < JITTER && !self.wall_is_steady();
        if is_jitter { predicted } else { shown }
    }
}
