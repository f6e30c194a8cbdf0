//! The three scales of time, and points on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    /// The time that some writer of the state has lived through. Leases and timeouts run on it.
    Lived,
    /// That time and all downtime. Backoffs, delays and pauses run on it.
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

/// The first point at which something is over. Ends sort by scale, and then by time.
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
    /// One at which all scales show the time of day, as they do in formats 1 and 2.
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

    /// The last point of a scale is never reached, so whatever is put off does lie ahead.
    pub(crate) fn has_reached(self, end: End) -> bool {
        end.time() <= self.on(end.scale()) && end.time() < Duration::MAX
    }

    pub(crate) fn time_until(self, end: End) -> Duration {
        end.time().saturating_sub(self.on(end.scale()))
    }

    /// The moment of an end, earlier or later, if the scales do not shift.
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

    /// What the wall clock shows at an end, if it does not step.
    pub(crate) fn time_of_day(self, end: End) -> Timestamp {
        self.moved_to(end).wall
    }

    /// By how much the two differ, on the scale where they differ most.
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
