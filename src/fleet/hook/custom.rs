//! The hooks that a host queues for a unit.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Agent, Hook, HookKind};
use crate::Error;
use crate::fleet::{FleetError, UnitId};
use crate::store::{Record, Timestamp, Transaction, View};
use crate::text::Syntax;

/// The most hooks that one unit can have queued. Without a limit, a host's periodic hooks for a
/// blocked unit would fill the memory.
const MAX_QUEUED: usize = 1000;
const MAX_PAYLOAD: usize = 1 << 20;

/// A custom hook, from when the host [queues](Transaction::queue_hook) it until it succeeds or is
/// skipped. It serializes with its payload, but events and `Debug` leave the payload out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedHook {
    unit: UnitId,
    number: u64,
    name: SmolStr,
    payload: SmolStr,
    queued_at: Timestamp,
}

impl QueuedHook {
    /// The hook's number among its unit's queued hooks. The numbers start at 0, and the hooks run
    /// in that order.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The name that the host gave the hook.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The payload that the host gave the hook.
    #[must_use]
    pub fn payload(&self) -> &str {
        &self.payload
    }

    /// When the hook was queued.
    #[must_use]
    pub fn queued_at(&self) -> Timestamp {
        self.queued_at
    }

    pub(super) fn kind(&self) -> HookKind {
        let (name, number) = (self.name.to_string(), self.number);
        HookKind::Custom { name, number }
    }
}

impl Record for QueuedHook {
    const TABLE: &'static str = "orchstate.queued_hooks";
    const PRIVATE: bool = true;
    type Key = (UnitId, u64);

    fn key(&self) -> Self::Key {
        (self.unit.clone(), self.number)
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            payload: SmolStr::default(),
            ..self.clone()
        })
    }
}

impl fmt::Debug for QueuedHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueuedHook")
            .field("unit", &self.unit)
            .field("number", &self.number)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// # Hooks: custom hooks
impl Transaction<'_> {
    /// Queues a custom hook for a unit, such as one for storage, and returns its
    /// [number](QueuedHook::number). The unit gets it as a [`HookKind::Custom`] after `start` and
    /// before `stop`, alternating with its other hooks.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] and [`FleetError::NotAlive`]; [`FleetError::Malformed`] unless the
    /// name is up to 255 letters, digits, `-`, `_` or `.`; [`FleetError::TooLong`] for a payload of
    /// more than 1 MiB; and [`FleetError::TooManyHooks`] if the unit has 1,000 queued.
    pub fn queue_hook(&mut self, unit: &UnitId, name: &str, payload: &str) -> Result<u64, Error> {
        const NAME: Syntax = Syntax {
            what: "hook name",
            expected: r#"letters, digits, "-", "_" or ".""#,
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let name =
            (NAME.name(name, |name| name.chars().all(is_allowed))).map_err(FleetError::from)?;
        self.unit(unit)?
            .life
            .require_alive("queue a hook for", unit)?;
        if payload.len() > MAX_PAYLOAD {
            let (what, length, limit) = ("hook's payload", payload.len(), MAX_PAYLOAD);
            return Err(FleetError::TooLong {
                what,
                length,
                limit,
            }
            .into());
        }
        if self.queued_hooks(unit).nth(MAX_QUEUED - 1).is_some() {
            let (unit, limit) = (unit.clone(), MAX_QUEUED);
            return Err(FleetError::TooManyHooks { unit, limit }.into());
        }
        self.cascade(|tx| {
            let number = tx.existing::<Agent>(unit)?.queued;
            tx.modify(unit, |agent: &mut Agent| {
                agent.queued = number.saturating_add(1)
            })?;
            tx.touch(unit);
            let (unit, payload, queued_at) = (unit.clone(), payload.into(), tx.now());
            tx.write(QueuedHook {
                unit,
                number,
                name,
                payload,
                queued_at,
            })
            .map(|()| number)
        })
    }

    /// Removes a queued hook, and returns whether it did. A hook that is in flight or has failed is
    /// not removed. Use [`skip_hook`](Self::skip_hook) to drop a failed hook.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such unit.
    pub fn withdraw_hook(&mut self, unit: &UnitId, number: u64) -> Result<bool, Error> {
        self.unit(unit)?;
        let claimed = self
            .peek::<Hook>(unit)
            .and_then(|hook| self.queued_hook(hook));
        if claimed.is_some_and(|claimed| claimed.number == number) {
            return Ok(false);
        }
        self.cascade(|tx| {
            tx.touch(unit);
            Ok(tx.erase::<QueuedHook>(&(unit.clone(), number))?.is_some())
        })
    }
}

/// # Hooks: custom hooks
impl View {
    /// A unit's queued hooks in their order, with any that is in flight or has failed.
    pub fn queued_hooks<'v>(
        &'v self,
        unit: &UnitId,
    ) -> impl Iterator<Item = &'v QueuedHook> + use<'v> {
        (self.prefixed::<QueuedHook, _>(|key| &key.0, unit)).map(|row| &**row)
    }

    /// The queue entry, with its payload, for a claimed [`Custom`](HookKind::Custom) hook.
    #[must_use]
    pub fn queued_hook(&self, hook: &Hook) -> Option<&QueuedHook> {
        let HookKind::Custom { number, .. } = hook.kind else {
            return None;
        };
        (self.peek::<QueuedHook>(&(hook.unit().clone(), number))).map(|row| &**row)
    }
}
