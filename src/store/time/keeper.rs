//! Counting the state's time, from one takeover to the next.

use std::time::Duration;

use super::clocks::{Clocks, Reading};
use super::{End, Moment};
use crate::store::View;
use crate::sync::Mutex;

/// An attending timer reads the clocks at least twice in this time. A longer gap between two
/// readings means that the process was suspended.
const STALL: Duration = Duration::from_secs(2);

/// Counts the time of one history in this process. All versions of that history's tables share one
/// timekeeper, and loading an image creates a new one.
#[derive(Default)]
pub(in crate::store) struct Timekeeper(Mutex<Option<Tenure>>);

/// What a writer has counted since it took over.
#[derive(Clone, Copy)]
struct Tenure {
    now: Moment,
    /// The steady clock's reading at `now`.
    steady: Duration,
    /// Whether a timer has promised another reading soon.
    is_attended: bool,
}

impl Timekeeper {
    /// Returns an independent timekeeper for a fork, starting at the current time.
    pub(in crate::store) fn fork(&self) -> Self {
        let unattended = |tenure| Tenure {
            is_attended: false,
            ..tenure
        };
        Self(Mutex::new(self.tenure().map(unattended)))
    }

    /// Notes that another process is now the writer. The next local transaction that reads the time
    /// takes over again.
    pub(in crate::store) fn resign(&self) {
        *self.0.lock() = None;
    }

    fn tenure(&self) -> Option<Tenure> {
        *self.0.lock()
    }
}

impl Tenure {
    /// Whether this count has reached the time that a view records. A takeover can start from an
    /// earlier record or from zero. The count is then invalid for an older snapshot, or for a
    /// commit that was in flight.
    fn covers(&self, recorded: Option<Moment>) -> bool {
        recorded.is_none_or(|recorded| {
            recorded.lived <= self.now.lived && recorded.passed <= self.now.passed
        })
    }

    fn begin(view: &View, clocks: &Clocks, reading: Reading) -> Self {
        let Reading { wall, steady } = reading;
        let last = (view.last_known_time(wall)).unwrap_or(Moment {
            wall,
            ..Moment::default()
        });
        let downtime = wall - last.wall;
        let now = Moment {
            wall,
            ..last.advanced(downtime, downtime, clocks)
        };
        Self {
            now,
            steady,
            is_attended: false,
        }
    }

    fn advanced(self, clocks: &Clocks, reading: Reading) -> Self {
        let gap = reading.steady.saturating_sub(self.steady);
        let has_stalled = self.is_attended && gap > STALL;
        let downtime = if has_stalled { gap } else { Duration::ZERO };
        let mut now = self.now.advanced(gap, downtime, clocks);
        now.wall = clocks.time_of_day(now.wall, reading.wall);
        Self {
            now,
            // A timer and a writer may report their readings out of order, so keep the later one.
            steady: match clocks.wall_is_steady() {
                true => reading.steady,
                false => reading.steady.max(self.steady),
            },
            is_attended: self.is_attended && !has_stalled,
        }
    }
}

impl Moment {
    /// The moment after `gap`, of which `downtime` was spent without a writer.
    fn advanced(self, gap: Duration, downtime: Duration, clocks: &Clocks) -> Self {
        let lived = match clocks.counts_downtime {
            true => gap,
            false => gap.saturating_sub(downtime),
        };
        Self {
            wall: self.wall + gap,
            lived: self.lived.saturating_add(lived),
            passed: self.passed.saturating_add(gap),
        }
    }
}

/// No lock is held while a host's clock is read.
impl View {
    /// Reads the current time from the clocks. A transaction uses [its
    /// own](crate::Transaction::now) fixed time instead. If another process is the writer, the time
    /// is estimated from that writer's last record and the wall clock.
    pub(crate) fn read_time(&self) -> Moment {
        let tenure = self.tenure();
        let Some(clocks) = self.setting_ref::<Clocks>() else {
            return Moment::default();
        };
        let reading = clocks.read();
        match (tenure, self.recorded_time()) {
            (Some(tenure), _) => tenure.advanced(clocks, reading).now,
            (None, Some(recorded)) => Moment {
                wall: reading.wall,
                ..recorded.moved_to(End::from(reading.wall))
            },
            (None, None) => Moment::aligned(reading.wall),
        }
    }

    /// Advances the count to the present, taking over first if necessary. The caller must be the
    /// state's writer.
    pub(in crate::store) fn count_time(&self) -> Moment {
        let Some(clocks) = self.setting_ref::<Clocks>() else {
            return Moment::default();
        };
        let (reading, recorded) = (clocks.read(), self.recorded_time());
        let covers = |tenure: &&mut Tenure| tenure.covers(recorded);
        if let Some(tenure) = self.base.time.0.lock().as_mut().filter(covers) {
            *tenure = tenure.advanced(clocks, reading);
            return tenure.now;
        }
        let tenure = Tenure::begin(self, clocks, reading);
        *self.base.time.0.lock() = Some(tenure);
        tenure.now
    }

    /// Restarts the count from the stored time, and treats the time since then as downtime. The
    /// caller must be the state's writer.
    pub(in crate::store) fn take_over(&self) {
        self.base.time.resign();
        self.count_time();
    }

    /// Whether this process is counting the state's time.
    pub(crate) fn keeps_time(&self) -> bool {
        self.tenure().is_some()
    }

    fn tenure(&self) -> Option<Tenure> {
        (self.base.time.tenure()).filter(|tenure| tenure.covers(self.recorded_time()))
    }

    /// Records or withdraws a timer's promise to read the clocks again soon, and returns how soon.
    /// Returns `None` for a host's own clocks: they may jump, so a long gap would not prove a
    /// suspension.
    pub(crate) fn attend_time(&self, promises: bool) -> Option<Duration> {
        let clocks = (self.setting_ref::<Clocks>()).filter(|clocks| clocks.are_system_clocks())?;
        let reading = clocks.read();
        let mut tenure = self.base.time.0.lock();
        *tenure = tenure.map(|tenure| Tenure {
            is_attended: promises,
            ..tenure.advanced(clocks, reading)
        });
        Some(STALL / 2)
    }
}
