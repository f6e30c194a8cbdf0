//! What agents say about themselves. The engine stores statuses, and never acts on one.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::store::Timestamp;

/// A status value with its message, and the time since which both have held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status<S> {
    value: S,
    message: SmolStr,
    since: Timestamp,
}

impl<S: Copy + PartialEq> Status<S> {
    pub(super) fn new(value: S, message: &str, since: Timestamp) -> Self {
        Self {
            value,
            message: message.into(),
            since,
        }
    }

    /// Repeating a status changes nothing, so a heartbeat makes no commit.
    pub(super) fn set(&mut self, value: S, message: &str, now: Timestamp) {
        if self.value != value || self.message != message {
            *self = Self::new(value, message, now);
        }
    }

    /// The value.
    #[must_use]
    pub fn value(&self) -> S {
        self.value
    }

    /// The message, which may be empty.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// When the value or the message last changed.
    #[must_use]
    pub fn since(&self) -> Timestamp {
        self.since
    }
}

/// Declares an enum of status values, each with the word that it prints and serializes as.
macro_rules! status_values {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$value_doc])* #[serde(rename = $word)] $value,)*
        }

        impl $name {
            pub(super) fn word(self) -> &'static str {
                match self {
                    $(Self::$value => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.word())
            }
        }
    };
}

status_values! {
    /// The status of a machine's agent.
    MachineStatus {
        /// Not yet running. It can be set only while the machine is unprovisioned.
        Pending = "pending",
        /// Running.
        Started = "started",
        /// Shut down.
        Stopped = "stopped",
        /// In trouble. It needs a message.
        Error = "error",
    }
}

status_values! {
    /// The status of a machine's instance, as its cloud gives it.
    InstanceStatus {
        /// Not yet asked for.
        Pending = "pending",
        /// Being started.
        Allocating = "allocating",
        /// Running.
        Running = "running",
        /// It could not be started.
        ProvisioningError = "provisioning error",
        /// In trouble.
        Error = "error",
        /// The cloud does not say.
        Unknown = "unknown",
    }
}
