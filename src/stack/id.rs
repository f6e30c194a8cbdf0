//! The ids of stacks, records, actions and templates. Each comes from a counter of its own.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::Error;
use crate::store::{RunId, Transaction, View};
use crate::text::{Parse, Syntax, TextError, counted_id, in_run, number_in_run};

/// A counter's number with the run that issued it, so that it repeats nowhere. What format 1 issued
/// has no run. Within a state, the number alone gives the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Unique(u64, Option<RunId>);

/// Text for people and for JSON, whose numbers are too small. An id of format 1 stays a number.
impl Serialize for Unique {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.1 {
            None => serializer.serialize_u64(self.0),
            Some(_) if serializer.is_human_readable() => {
                serializer.serialize_str(&in_run(self.0, self.1))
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

/// Declares an id that leaves the process, and so must never repeat.
macro_rules! unique_id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $counter:literal) => {
        $(#[$doc])*
        ///
        /// It prints as text such as `7-3f9a0c1be2d44e58`, and no other state, nor this one after a
        /// restore, issues the same.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(Unique);

        impl $name {
            const COUNTER: &str = $counter;

            pub(crate) fn issue(tx: &mut Transaction<'_>) -> Result<Self, Error> {
                Ok(Self(Unique(tx.issue(Self::COUNTER)?, tx.run())))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&in_run(self.0.0, self.0.1))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        impl Parse for $name {
            fn parse(text: &str) -> Result<Self, TextError> {
                let (what, expected) = ($what, "a number, a dash and 16 hex digits");
                let id = number_in_run(text).map(|(number, run)| Self(Unique(number, run)));
                id.ok_or_else(|| Syntax { what, expected }.refuse(text))
            }
        }
    };
}

counted_id! {
    /// Identifies a stack. Unlike its name, it is never used again.
    pub StackId, "stack id", "stacks"
}

unique_id! {
    /// Identifies one [`Resource`](crate::Resource) record, and so at most one object. A
    /// replacement has the same name, but a later id.
    ResourceId, "resource id", "resources"
}

unique_id! {
    /// Identifies an [`Action`](crate::Action) for good, so it serves as an idempotency key.
    ActionId, "action id", "actions"
}

counted_id! {
    /// Identifies one submission of a template, even of the same one.
    pub(crate) TemplateId, "template id", "templates"
}

impl ActionId {
    /// It sorts after every id that has been issued, and no later than the next.
    pub(crate) fn next(view: &View) -> Self {
        Self(Unique(view.issued(Self::COUNTER), None))
    }

    pub(crate) fn was_issued(self, view: &View) -> bool {
        self < Self::next(view)
    }
}
