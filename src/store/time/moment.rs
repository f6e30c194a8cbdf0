//! The three scales of time, and points on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    /// The time for which the state has had a writer. Leases and timeouts use this scale.
    Lived,
    /// Lived time plus all downtime. Backoffs, delays and pauses use this scale.
    Passed,
    /// The wall clock, since 1970.
    Wall,
}

impl Scale {
    pub(crate) const ALL: [Self; 3] = [Self::Lived, Self::Passed, Self::Wall];

    pub(crate) fn at(self, time: Duration) -> End {
        match self {
            Self::Lived => End::Lived(time),
            Self::Passed => End::Passed(time),
            Self::Wall => End::Wall(time),
        }
    }
}

/// The point at which a period ends. Ends sort by scale, and then by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum End {
    Lived(Duration),
    Passed(Duration),
    Wall(Duration),
}

impl End {
    pub(crate) fn scale(self) -> Scale {
        match self {
            Self::Lived(_) => Scale::Lived,
            Self::Passed(_) => Scale::Passed,
            Self::Wall(_) => Scale::Wall,
        }
    }

    pub(crate) fn time(self) -> Duration {
        let (Self::Lived(time) | Self::Passed(time) | Self::Wall(time)) = self;
        time
    }
}

impl From<Timestamp> for End {
    fn from(time: Timestamp) -> Self {
        Self::Wall(time - Timestamp::UNIX_EPOCH)
    }
}

/// One moment, on every scale. The scales run at one pace, and shift against each other only at a
/// takeover or a step of the wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub(crate) wall: Timestamp,
    pub(super) lived: Duration,
    pub(super) passed: Duration,
}

impl Moment {
    /// A moment at which every scale shows the time of day, as in formats 1 and 2.
    pub(super) fn aligned(wall: Timestamp) -> Self {
        let time = wall - Timestamp::UNIX_EPOCH;
        Self {
            wall,
            lived: time,
            passed: time,
        }
    }

    /// The end of a period that starts at this moment.
    pub(crate) fn after(self, scale: Scale, length: Duration) -> End {
        scale.at(self.on(scale).saturating_add(length))
    }

    /// Whether `end` has come. The last point of a scale is never reached, so a postponed end
    /// always lies in the future, even if its time saturates.
    pub(crate) fn has_reached(self, end: End) -> bool {
        end.time() <= self.on(end.scale()) && end.time() < Duration::MAX
    }

    pub(crate) fn time_until(self, end: End) -> Duration {
        end.time().saturating_sub(self.on(end.scale()))
    }

    /// Projects this moment forward or back to `end`, assuming that the scales do not shift.
    pub(crate) fn moved_to(self, end: End) -> Self {
        let ago = self.on(end.scale()).saturating_sub(end.time());
        let ahead = self.time_until(end);
        let moved = |time: Duration| time.saturating_add(ahead).saturating_sub(ago);
        Self {
            wall: self.wall + ahead - ago,
            lived: moved(self.lived),
            passed: moved(self.passed),
        }
    }

    /// The time of day at `end`, assuming that the wall clock does not jump.
    pub(crate) fn time_of_day(self, end: End) -> Timestamp {
        self.moved_to(end).wall
    }

    /// The largest difference between the two moments on any scale.
    pub(super) fn distance(self, other: Self) -> Duration {
        let distances = Scale::ALL.map(|scale| self.on(scale).abs_diff(other.on(scale)));
        distances.into_iter().max().unwrap_or_default()
    }

    fn on(self, scale: Scale) -> Duration {
        match scale {
            Scale::Lived => self.lived,
            Scale::Passed => self.passed,
            Scale::Wall => self.wall - Timestamp::UNIX_EPOCH,
        }
    }
}
