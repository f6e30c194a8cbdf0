//! A hook that has been claimed.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{HookId, HookKind};
use crate::fleet::{RelationId, UnitId};
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// A hook that has been claimed, and is in flight or has failed. A unit has at most one. It
/// prints as its unit and its kind: `wiki/0 joined db/1`.
///
/// ```
/// use orchstate::{ApplicationSpec, HookOutcome, MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let unit = state.transact(|tx| {
///     let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-1", &Nonce::random())?;
///     let db = tx.add_application(ApplicationSpec::new("db"))?;
///     let unit = tx.add_unit(&db)?;
///     tx.assign_unit(&unit, &machine)?;
///     Ok(unit)
/// })?;
///
/// let mut ran = Vec::new();
/// while let Some(hook) = state.transact(|tx| tx.claim_hook(&unit))? {
///     ran.push(hook.to_string());
///     state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
/// }
/// assert_eq!(ran, ["db/0 install", "db/0 start"]);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub(super) id: HookId,
    pub(in crate::fleet) kind: HookKind,
    /// What the hook covered when it was claimed: a version of some settings, a leadership term, or
    /// a posting of a notice.
    pub(super) delivers: u64,
    pub(in crate::fleet) failure: Option<SmolStr>,
    /// How many consecutive attempts failed, and were retried automatically, before this one.
    #[serde(default)]
    pub(super) earlier_failures: u32,
    /// When the hook was claimed or, if it has failed, when it failed.
    #[serde(default)]
    pub(in crate::fleet) since: Option<Timestamp>,
}

impl Hook {
    const BY_JOINING: Index<Self, (RelationId, UnitId)> =
        Index::optional("joining", |hook| match &hook.kind {
            HookKind::Joined { relation, unit } => Some((*relation, unit.clone())),
            _ => None,
        });

    /// Whether any unit has claimed `joined` for `unit`.
    pub(in crate::fleet) fn is_joining(view: &View, relation: RelationId, unit: &UnitId) -> bool {
        (view
            .lookup(Self::BY_JOINING, &(relation, unit.clone()))
            .next())
        .is_some()
    }

    /// The id of this claim, which its report must give.
    #[must_use]
    pub fn id(&self) -> &HookId {
        &self.id
    }

    /// The unit that runs the hook.
    #[must_use]
    pub fn unit(&self) -> &UnitId {
        &self.id.unit
    }

    /// The kind of hook.
    #[must_use]
    pub fn kind(&self) -> &HookKind {
        &self.kind
    }

    /// The number of this attempt. It starts at 1, and rises with each [automatic
    /// retry](crate::StateBuilder::retry_hooks).
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.earlier_failures.saturating_add(1)
    }

    /// The reported reason, if the hook has failed. The reason may quote a secret, so `Debug` hides
    /// it, and it is empty in a serialized row or event.
    #[must_use]
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook")
            .field("id", &self.id)
            .field("kind", &self.kind)
            .field("attempt", &self.attempt())
            .field("has_failed", &self.failure.is_some())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} {}", self.unit(), self.kind))
    }
}

impl Record for Hook {
    const TABLE: &'static str = "hooks";
    type Key = UnitId;

    fn key(&self) -> UnitId {
        self.unit().clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_JOINING);
    }

    fn redacted(&self) -> Option<Self> {
        self.failure.as_ref().map(|_| Self {
            failure: Some(SmolStr::default()),
            ..self.clone()
        })
    }
}

/// # Hooks: in flight and failed
impl View {
    /// The hook that a unit has claimed and not reported. This is never a task, since a task has
    /// its [own claim](crate::fleet::Task::hook).
    #[must_use]
    pub fn hook_in_flight(&self, unit: &UnitId) -> Option<Row<Hook>> {
        self.get::<Hook>(unit).filter(|hook| hook.failure.is_none())
    }

    /// Every hook in flight, by unit, without the tasks. A restarted host runs these again, reports
    /// them failed, or [releases](crate::Transaction::release_hooks) them.
    pub fn hooks_in_flight(&self) -> impl DoubleEndedIterator<Item = &Hook> {
        self.rows::<Hook>()
            .map(Row::as_ref)
            .filter(|hook| hook.failure.is_none())
    }

    /// The hook that blocks a unit until it is [retried](crate::Transaction::retry_hook) or
    /// [skipped](crate::Transaction::skip_hook).
    #[must_use]
    pub fn failed_hook(&self, unit: &UnitId) -> Option<Row<Hook>> {
        self.get::<Hook>(unit).filter(|hook| hook.failure.is_some())
    }

    /// Every failed hook, by unit.
    pub fn failed_hooks(&self) -> impl DoubleEndedIterator<Item = &Hook> {
        self.rows::<Hook>()
            .map(Row::as_ref)
            .filter(|hook| hook.failure.is_some())
    }
}
