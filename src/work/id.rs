//! Ids that leave the process, and so must never repeat.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::store::RunId;
use crate::text::{in_run, number_in_run};

/// A counter's number paired with the run that issued it, which makes it globally unique. Ids from
/// format 1 have no run. Within a state, the number alone gives the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Unique(pub(crate) u64, pub(crate) Option<RunId>);

/// Human-readable formats get text, since JSON's numbers are too small. An id from format 1 stays a
/// number.
impl Serialize for Unique {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.1 {
            None => serializer.serialize_u64(self.0),
            Some(_) if serializer.is_human_readable() => {
                serializer.collect_str(&in_run(self.0, self.1))
            }
            Some(run) => (self.0, run).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UniqueVisitor)
    }
}

struct UniqueVisitor;

impl<'de> Visitor<'de> for UniqueVisitor {
    type Value = Unique;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an id")
    }

    fn visit_u64<E>(self, number: u64) -> Result<Unique, E> {
        Ok(Unique(number, None))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Unique, E> {
        let id = number_in_run(text).map(|(number, run)| Unique(number, run));
        id.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Unique, A::Error> {
        let (number, run) = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(parts))?;
        Ok(Unique(number, Some(run)))
    }
}

/// Declares a [`Unique`] id type with a counter of its own.
macro_rules! unique_id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $counter:literal) => {
        $(#[$doc])*
        ///
        /// The id prints as text such as `7-3f9a0c1be2d44e58`. It is never issued again, by another
        /// state or by this state after a restore.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(Unique);

        impl $name {
            pub(crate) const COUNTER: &str = $counter;

            pub(crate) fn issue(tx: &mut $crate::Transaction<'_>) -> Result<Self, $crate::Error> {
                Ok(Self(Unique(tx.issue(Self::COUNTER)?, tx.run())))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&$crate::text::in_run(self.0.0, self.0.1), f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        impl $crate::text::Parse for $name {
            fn parse(text: &str) -> Result<Self, $crate::text::TextError> {
                let (what, expected) = ($what, "a number, a dash and 16 hex digits");
                let id = $crate::text::number_in_run(text).map(|id| Self(Unique(id.0, id.1)));
                id.ok_or_else(|| $crate::text::Syntax { what, expected }.refuse(text))
            }
        }
    };
}

pub(crate) use unique_id;

unique_id! {
    /// Identifies one [`Claim`](super::Claim). Later claims are greater, also after going back to a
    /// backup, so it serves as a fencing token.
    ClaimId, "claim id", "orchstate.claims"
}
