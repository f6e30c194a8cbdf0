//! The ids of stacks, records, actions and templates. Each comes from a counter of its own.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::StackError;
use crate::Error;
use crate::store::Transaction;

macro_rules! id {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $what:literal, $counter:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        $visibility struct $name(u64);

        impl $name {
            const COUNTER: &str = $counter;

            pub(crate) fn issue(tx: &mut Transaction<'_>) -> Result<Self, Error> {
                tx.issue(Self::COUNTER).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = StackError;

            fn from_str(text: &str) -> Result<Self, StackError> {
                // One spelling each, so that ids can be compared as text.
                let id = text.parse().ok().map(Self).filter(|id| id.to_string() == text);
                id.ok_or_else(|| StackError::malformed($what, text, "a whole number"))
            }
        }
    };
}

id! {
    /// Identifies a stack. Unlike its name, it is never used again.
    pub StackId, "stack id", "stacks"
}

id! {
    /// Identifies one [`Resource`](crate::Resource) record, and so at most one object. A
    /// replacement has the same name, but a later id.
    pub ResourceId, "resource id", "resources"
}

id! {
    /// Identifies an [`Action`](crate::Action) for good, so it serves as an idempotency key.
    pub ActionId, "action id", "actions"
}

id! {
    /// Identifies one submission of a template, even of the same one.
    pub(crate) TemplateId, "template id", "templates"
}

impl ActionId {
    /// The id that the next action will get.
    pub(crate) fn next(view: &crate::View) -> Self {
        Self(view.issued(Self::COUNTER))
    }

    pub(crate) fn was_issued(self, view: &crate::View) -> bool {
        self < Self::next(view)
    }
}
