//! How far a unit has got with its hooks, and whether it has one to claim.

use serde::{Deserialize, Serialize};

use super::Hook;
use super::kind::HookKind;

use super::turns::Turns;
use crate::fleet::charm::{CharmNumber, OptionsDigest};
use crate::fleet::{MachineId, RelationId, TaskId, UnitId};
use crate::rows::is_default;
use crate::store::{Index, Indexes, Record, Timestamp, View};

/// A unit's progress through its hooks. The row changes whenever the unit gains a hook to claim, so
/// a watcher of the row misses no hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub(super) unit: UnitId,
    #[serde(rename = "progress")]
    pub(super) stage: UnitStage,
    /// How many hooks the unit has claimed. This is also the number of its next claim.
    pub(super) claims: u64,
    /// The remote unit that this unit has just joined, and must run `changed` for next.
    pub(super) owed_change: Option<(RelationId, UnitId)>,
    /// The last term for which the unit ran `leader-elected`.
    pub(super) told_term: Option<u64>,
    /// The revision since which the unit has had a hook to claim, or `None` if it has none.
    pub(super) due_since: Option<u64>,
    /// The time at which `due_since` was set.
    #[serde(default)]
    pub(in crate::fleet) due_at: Option<Timestamp>,
    /// How many custom hooks the host has queued for the unit. This is also the number of the next
    /// one.
    #[serde(default)]
    pub(super) queued: u64,
    /// Whether the unit's last finished hook was a custom hook.
    #[serde(default)]
    pub(super) last_was_custom: bool,
    /// The hook that was released for a retry. Its failures carry over only if the next claim is
    /// the same hook.
    #[serde(default)]
    pub(super) retried: Option<HookKind>,
    /// Whether a hook has failed since the unit last finished one.
    #[serde(default)]
    pub(in crate::fleet) has_failed: bool,
    /// The charm that the unit runs, which may be older than its application's.
    #[serde(default)]
    pub(in crate::fleet) charm: Option<UnitCharm>,
    #[serde(default)]
    pub(super) turns: Turns,
    /// The unit's machine, while the unit holds that machine's lock or needs it for the hook that
    /// is due.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lock: Option<(MachineId, LockStanding)>,
    /// False only in a row of format 1 or 2, which had no locks.
    #[serde(default)]
    pub(in crate::fleet) knows_lock: bool,
    /// The task that the unit is running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) task: Option<TaskId>,
    /// Whether the machine's addresses have changed since the unit last published them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) has_moved: bool,
    /// Whether the unit has set `Waiting` itself. The status cannot tell that, since a new unit
    /// starts as `Waiting`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) says_waiting: bool,
}

/// The charm that a unit runs. Claiming `install` or `upgrade-charm` sets it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct UnitCharm {
    pub(in crate::fleet) number: CharmNumber,
    pub(in crate::fleet) owes: Option<CharmHook>,
    /// The digest of the options that the unit was last told of.
    pub(in crate::fleet) told: Option<OptionsDigest>,
    /// The digest of the options when the unit claimed `config-changed`. Writing any option clears
    /// it.
    pub(in crate::fleet) telling: Option<OptionsDigest>,
}

/// The next hook that a unit must finish to complete its move to a charm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum CharmHook {
    Upgrade,
    ConfigAfterUpgrade,
    FirstConfig,
}

/// The last life-cycle hook that a unit has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum UnitStage {
    New,
    Installed,
    Started,
    Stopped,
    Removed,
}

/// Where a unit stands with its machine's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LockStanding {
    Holding,
    /// The unit has a hook due, and the lock is free.
    Offered,
    /// The unit tried to claim a hook while the lock was held. Its agent sleeps until the standing
    /// changes.
    Asking,
    Waiting,
}

impl Agent {
    /// The agents that can claim a hook. The longest waiting come first, so that busy units cannot
    /// starve the others.
    pub(crate) const DUE: Index<Self, u64> = Index::optional("due", |agent| {
        agent
            .due_since
            .filter(|_| agent.standing() < Some(LockStanding::Asking))
    });

    pub(in crate::fleet) const BY_CHARM: Index<Self, CharmNumber> =
        Index::optional("charm", |agent| Some(agent.charm?.number));

    pub(in crate::fleet) fn new(unit: &UnitId) -> Self {
        Self {
            unit: unit.clone(),
            stage: UnitStage::New,
            claims: 0,
            owed_change: None,
            told_term: None,
            due_since: None,
            due_at: None,
            queued: 0,
            last_was_custom: false,
            retried: None,
            has_failed: false,
            charm: None,
            turns: Turns::default(),
            lock: None,
            knows_lock: true,
            task: None,
            has_moved: false,
            says_waiting: false,
        }
    }

    pub(in crate::fleet) fn has_started(&self) -> bool {
        self.stage == UnitStage::Started
    }

    pub(in crate::fleet) fn has_claimed_any(&self) -> bool {
        self.claims > 0
    }

    /// Whether the unit's last hook requires a particular hook to come next.
    pub(super) fn owes_hook(&self) -> bool {
        let owes = self.charm.and_then(|charm| charm.owes);
        self.owed_change.is_some() || owes == Some(CharmHook::ConfigAfterUpgrade)
    }

    /// Whether the unit has a hook that is due, in flight or failed.
    pub(in crate::fleet) fn is_busy(view: &View, unit: &UnitId) -> bool {
        view.peek::<Hook>(unit).is_some()
            || (view.peek::<Self>(unit)).is_some_and(|agent| agent.is_due() || agent.task.is_some())
    }

    pub(in crate::fleet) fn is_due(&self) -> bool {
        self.due_since.is_some()
    }
}

impl Record for Agent {
    const TABLE: &'static str = "unit_agents";
    const PRIVATE: bool = true;
    type Key = UnitId;

    fn key(&self) -> UnitId {
        self.unit.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::DUE)
            .add(Self::BY_CHARM)
            .add(Self::BY_LOCK)
            .add(Self::WITHOUT_LOCK);
    }

    /// Hides the digests of options, since a short password can be guessed from its digest.
    fn redacted(&self) -> Option<Self> {
        let charm = self.charm.map(|charm| UnitCharm {
            told: None,
            telling: None,
            ..charm
        });
        charm.map(|_| Self {
            charm,
            ..self.clone()
        })
    }
}
