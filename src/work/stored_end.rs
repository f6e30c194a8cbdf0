//! Upgrades the periods of formats 1 and 2 as their rows are loaded.
//!
//! Those formats have only the wall clock. They store a period as two times of day, and a fixed
//! time of day as a period that starts in 1970. The state's own time starts out equal to the wall
//! clock, so each end keeps its value and only gains a scale.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::store::{End, Timestamp};

pub(super) const NO_END: &str = "a period has no end";

/// An [`End`], or an older period.
#[derive(Deserialize)]
struct StoredEnd {
    lived: Option<Duration>,
    passed: Option<Duration>,
    wall: Option<Duration>,
    from: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl StoredEnd {
    fn end<E: de::Error>(self) -> Result<End, E> {
        let old = self.until.map(|until| old_end(self.from, until));
        let new = (self.lived.map(End::Lived))
            .or(self.passed.map(End::Passed))
            .or(self.wall.map(End::Wall));
        new.or(old).ok_or_else(|| E::custom(NO_END))
    }
}

pub(super) fn old_end(from: Option<Timestamp>, until: Timestamp) -> End {
    match from.filter(|from| *from > Timestamp::UNIX_EPOCH) {
        Some(_) => End::Lived(until - Timestamp::UNIX_EPOCH),
        None => End::from(until),
    }
}

pub(super) fn end<'de, D: Deserializer<'de>>(deserializer: D) -> Result<End, D::Error> {
    StoredEnd::deserialize(deserializer)?.end()
}

pub(super) fn lease<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<End>, D::Error> {
    let stored = Option::<StoredEnd>::deserialize(deserializer)?;
    stored.map(StoredEnd::end).transpose()
}
