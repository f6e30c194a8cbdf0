//! Tracks the attempts at an action: how many were made, and who holds the current one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::stack::ActionId;
use crate::stack::model::UseId;
use crate::store::{Revision, Timestamp};
use crate::work::{Attempts, Backoff};

pub(crate) const ACTIONS: Attempts<ActionId> = Attempts::new("actions");

#[derive(Clone, Copy, Default)]
pub(crate) struct ActionBackoff(pub(crate) Backoff);

/// Why an attempt did not end its action.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Setback {
    /// The host asked for a retry, and may have given a delay.
    Asked(Option<Duration>),
    /// The host's call timed out, or the lease ended.
    Unanswered,
    Released,
}

/// The state of an action's current attempt. The default describes an action not yet tried.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// The number of earlier attempts.
    pub(crate) earlier: u32,
    pub(crate) custody: Custody,
    /// When the action was queued, or its custody last changed.
    pub(crate) since: Option<Timestamp>,
    /// Whether an earlier attempt got no answer, and so may have succeeded.
    pub(crate) was_unanswered: bool,
    /// The revision at which an attempt first failed.
    pub(crate) first_claimed: Option<Revision>,
    /// The use node that the first claim added. The node is released if the action turns out to
    /// leave the object untouched.
    #[serde(default)]
    pub(crate) added_use: Option<UseId>,
}

/// Who holds a claimed action. The stack treats the action as in flight in all of these states.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Custody {
    #[default]
    Unleased,
    Leased,
    BackingOff,
    /// The action can be claimed again.
    Offered,
}

impl Custody {
    pub(crate) fn is_with_worker(self) -> bool {
        matches!(self, Self::Unleased | Self::Leased)
    }
}
