//! Time as the state stores it.

use std::fmt;
use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) type Clock = Box<dyn Fn() -> Timestamp + Send + Sync>;

/// A moment of wall-clock time, to the nanosecond, from 1970 to 2554.
///
/// Arithmetic and conversions stop at those ends instead of panicking. It prints as RFC 3339,
/// and serializes so in text formats such as JSON.
///
/// ```
/// use std::time::Duration;
/// use orchstate::Timestamp;
///
/// let later = Timestamp::UNIX_EPOCH + Duration::from_secs(90);
/// assert_eq!(later.to_string(), "1970-01-01T00:01:30Z");
/// assert_eq!(later.duration_since(Timestamp::UNIX_EPOCH).as_secs(), 90);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The start of 1970 in UTC, and the earliest timestamp.
    pub const UNIX_EPOCH: Self = Self(0);

    /// The system's time, which is a state's default [clock](crate::StateBuilder::clock).
    #[must_use]
    #[expect(clippy::disallowed_methods, reason = "this is the default clock")]
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// How long after `earlier` this is; zero if it is not after it.
    #[must_use]
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
        Self::UNIX_EPOCH + since_epoch.unwrap_or_default()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&humantime::format_rfc3339((*self).into()).to_string())
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's buffer for tagged and flattened fields always claims to be human-readable, so
        // that branch must take the binary form too.
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(TimestampVisitor)
        } else {
            deserializer.deserialize_u64(TimestampVisitor)
        }
    }
}

struct TimestampVisitor;

impl de::Visitor<'_> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an RFC 3339 time in UTC, or nanoseconds since 1970")
    }

    fn visit_u64<E: de::Error>(self, nanos: u64) -> Result<Timestamp, E> {
        Ok(Timestamp(nanos))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        let time = humantime::parse_rfc3339(text).map_err(E::custom)?;
        Ok(time.into())
    }
}
