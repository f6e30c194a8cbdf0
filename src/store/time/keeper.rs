//! Counting the state's time, from one takeover to the next.

use std::time::Duration;

use super::clocks::{Clocks, Reading};
use super::{End, Moment};
use crate::store::View;
use crate::sync::Mutex;

/// A timer that promises to look at the clocks does so at least twice in this time. A longer gap between
/// two readings shows that the process was stopped.
const STALL: Duration = Duration::from_secs(2);

/// The time of one history in this process. Its tables share it, so an image that is loaded has another.
#[derive(Default)]
pub(in crate::store) struct Timekeeper(Mutex<Option<Tenure>>);

/// What a writer has counted since it took over.
#[derive(Clone, Copy)]
struct Tenure {
    now: Moment,
    /// What the steady clock showed at that moment.
    steady: Duration,
    /// Whether a timer has promised another reading soon.
    is_attended: bool,
}

impl Timekeeper {
    /// A timekeeper for a fork, which counts on by itself from where this one is.
    pub(in crate::store) fn fork(&self) -> Self {
        let unattended = |tenure| Tenure {
            is_attended: false,
            ..tenure
        };
        Self(Mutex::new(self.tenure().map(unattended)))
    }

    /// Notes that another writer has the state. The next transaction that reads the time takes over.
    pub(in crate::store) fn resign(&self) {
        *self.0.lock() = None;
    }

    fn tenure(&self) -> Option<Tenure> {
        *self.0.lock()
    }
}

impl Tenure {
    /// Whether it has got as far as the time that a view records. A takeover can start from an earlier record
    /// or from zero, and the count then says nothing about a commit that was in flight or an older snapshot.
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
            // A timer and a writer may bring their readings in either order.
            steady: match clocks.are_one() {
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
    /// The present moment, read afresh. A transaction has [its own](crate::Transaction::now). Where another
    /// writer keeps the time, this goes by that writer's last record and by the wall clock.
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

    /// Counts the time up to the present, after taking over if need be. The caller is the state's writer.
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

    /// Counts on from the stored time, and takes all since then for downtime. The caller is the writer.
    pub(in crate::store) fn take_over(&self) {
        self.base.time.resign();
        self.count_time();
    }

    /// Whether this process has taken the state's time over.
    pub(crate) fn keeps_time(&self) -> bool {
        self.tenure().is_some()
    }

    fn tenure(&self) -> Option<Tenure> {
        (self.base.time.tenure()).filter(|tenure| tenure.covers(self.recorded_time()))
    }

    /// Has a timer make or withdraw its promise to come back soon, and gives how soon that has to be. Only
    /// the system's clocks tell anything by a broken promise, since a host's own may leap.
    pub(crate) fn attend_time(&self, promises: bool) -> Option<Duration> {
        let clocks = (self.setting_ref::<Clocks>()).filter(|clocks| clocks.are_the_systems())?;
        let reading = clocks.read();
        let mut tenure = self.base.time.0.lock();
        *tenure = tenure.map(|tenure| Tenure {
            is_attended: promises,
            ..tenure.advanced(clocks, reading)
        });
        Some(STALL / 2)
    }
}
