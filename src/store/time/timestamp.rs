//! Times of day.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::store::StoreError;

/// A moment of wall-clock time, to the nanosecond, from 1970 to 2554.
///
/// Arithmetic and conversions stop at those ends instead of panicking. It prints and parses as
/// RFC 3339, and serializes so in text formats such as JSON.
///
/// ```
/// use std::time::Duration;
/// use orchstate::Timestamp;
///
/// let later = Timestamp::UNIX_EPOCH + Duration::from_secs(90);
/// assert_eq!(later.to_string(), "1970-01-01T00:01:30Z");
/// assert_eq!(later - "1970-01-01T01:01:00+01:00".parse::<Timestamp>()?, Duration::from_secs(30));
/// # Ok::<(), orchstate::Error>(())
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

    /// Parses RFC 3339. humantime does not support offsets and accepts text after the `Z`, so the
    /// zone is split off and parsed here.
    fn read(text: &str) -> Option<Self> {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let text = text.to_ascii_uppercase();
        let (local, zone) = text.split_at(text.rfind(['Z', '+', '-'])?);
        let fraction = local.get("2030-01-31T12:00:00".len()..)?;
        if !fraction.is_empty() && !is_digits(fraction.strip_prefix('.')?) {
            return None;
        }
        let local = humantime::parse_rfc3339_weak(local).ok()?;
        let offset = |clock: &str| {
            let time = humantime::parse_rfc3339(&format!("1970-01-01T{clock}:00Z")).ok()?;
            (time.duration_since(SystemTime::UNIX_EPOCH).ok()).filter(|_| clock.len() == 5)
        };
        let time = match zone.split_at(1) {
            ("Z", "") => local,
            ("+", clock) => local.checked_sub(offset(clock)?)?,
            ("-", clock) => local.checked_add(offset(clock)?)?,
            _ => return None,
        };
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        since_epoch.as_nanos().try_into().ok().map(Self)
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

/// The same as [`Timestamp::duration_since`].
impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

impl AddAssign<Duration> for Timestamp {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Timestamp {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl FromStr for Timestamp {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        Self::read(text).ok_or_else(|| StoreError::InvalidTimestamp {
            text: text.chars().take(64).collect(),
        })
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
        f.write_str("an RFC 3339 time, or nanoseconds since 1970")
    }

    fn visit_u64<E: de::Error>(self, nanos: u64) -> Result<Timestamp, E> {
        Ok(Timestamp(nanos))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}
