//! The ids of stacks, records, actions and templates. Each comes from a counter of its own.

use std::fmt;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use crate::Error;

use crate::store::{Record, Row, Transaction, View};
use crate::text::{Parse, Syntax, TextError, counted_id, number};
use crate::work::{Unique, unique_id};

/// Identifies a stack. Unlike a name, an id is never reused.
///
/// A root's id is a number. A nested stack's id is text such as `nested-7`, so that it cannot be
/// mistaken for the name of a group's member.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub(crate) u64);

impl StackId {
    pub(crate) const COUNTER: &str = "stacks";
    const NESTED: u64 = 1 << 63;
    const NESTED_PREFIX: &str = "nested-";

    pub(crate) fn issue(tx: &mut Transaction<'_>) -> Result<Self, Error> {
        tx.issue(Self::COUNTER).map(Self)
    }

    pub(crate) fn issue_nested(tx: &mut Transaction<'_>) -> Result<Self, Error> {
        Ok(Self(tx.issue(Self::COUNTER)? | Self::NESTED))
    }
}

impl fmt::Display for StackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.checked_sub(Self::NESTED) {
            Some(number) => f.pad(&smol_str::format_smolstr!(
                "{}{number}",
                Self::NESTED_PREFIX
            )),
            None => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for StackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StackId({self})")
    }
}

impl Parse for StackId {
    fn parse(text: &str) -> Result<Self, TextError> {
        let (digits, flag) = match text.strip_prefix(Self::NESTED_PREFIX) {
            Some(digits) => (digits, Self::NESTED),
            None => (text, 0),
        };
        let (what, expected) = ("stack id", "a number without leading zeros");
        let number = number(digits).filter(|number| *number < Self::NESTED);
        (number.map(|number| Self(number | flag)))
            .ok_or_else(|| Syntax { what, expected }.refuse(text))
    }
}

impl Serialize for StackId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 >= Self::NESTED && serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_u64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for StackId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(StackIdVisitor),
            false => deserializer.deserialize_u64(StackIdVisitor),
        }
    }
}

struct StackIdVisitor;

impl de::Visitor<'_> for StackIdVisitor {
    type Value = StackId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stack id")
    }

    fn visit_u64<E>(self, number: u64) -> Result<StackId, E> {
        Ok(StackId(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<StackId, E> {
        u64::try_from(number).map(StackId).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<StackId, E> {
        StackId::parse(text).map_err(E::custom)
    }
}

unique_id! {
    /// Identifies one [`Resource`](crate::Resource) record, and so at most one object. A
    /// replacement has the same name, but a later id.
    ResourceId, "resource id", "resources"
}

unique_id! {
    /// Identifies an [`Action`](crate::Action) across all its attempts, so it serves as an
    /// idempotency key.
    ActionId, "action id", "actions"
}

counted_id! {
    /// Identifies one submission of a template. Submitting the same template again gives a new id.
    pub(crate) TemplateId, "template id", "templates"
}

/// Identifies an object's row, by the record that first had the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ObjectId(pub(crate) ResourceId);

impl Default for ObjectId {
    fn default() -> Self {
        Self(ResourceId(Unique(0, None)))
    }
}

impl ResourceId {
    /// The counter part of the id, which is unique within this state.
    pub(crate) fn number(self) -> u64 {
        self.0.0
    }

    /// The row whose key has this [number](Self::number).
    pub(crate) fn row_numbered<R: Record<Key = Self>>(view: &View, number: u64) -> Option<&Row<R>> {
        let next = view.range::<R>(Self(Unique(number, None))..).next();
        next.filter(|row| row.key().number() == number)
    }
}

impl ActionId {
    /// Returns an id that sorts after every issued id, and no later than the next to be issued.
    pub(crate) fn next(view: &View) -> Self {
        Self(Unique(view.issued(Self::COUNTER), None))
    }

    pub(crate) fn number(self) -> u64 {
        self.0.0
    }

    pub(crate) fn was_issued(self, view: &View) -> bool {
        self < Self::next(view)
    }
}
