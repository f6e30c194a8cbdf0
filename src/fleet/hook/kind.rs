//! The kinds of hook.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{ApplicationName, RelationId, SecretId, TaskId, UnitId};

/// What a hook tells its unit. It prints as its [name](Self::name) and what it is about, as in
/// `start`, `created db` or `joined db/1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HookKind {
    /// The unit's machine is provisioned. This comes first.
    Install,
    /// The unit has entered a relation, and can read and write settings in it.
    Created {
        /// The relation.
        relation: RelationId,
        /// The remote application.
        application: ApplicationName,
    },
    /// The unit has begun a term as its application's leader.
    LeaderElected,
    /// The unit's [options](crate::View::unit_options) or its machine's addresses are new or have
    /// changed. Only a unit with a charm runs this.
    ConfigChanged,
    /// The unit must move to its application's [charm](crate::View::unit_charm). The unit's next
    /// hook is always `ConfigChanged`.
    UpgradeCharm,
    /// The unit must start its workload. Other units see it only after this hook.
    Start,
    /// A remote unit has appeared. The unit's next hook is always `Changed` for that remote unit.
    Joined {
        /// The relation.
        relation: RelationId,
        /// The remote unit.
        unit: UnitId,
    },
    /// A remote unit's settings are new to this unit.
    Changed {
        /// The relation.
        relation: RelationId,
        /// The remote unit.
        unit: UnitId,
    },
    /// The remote application's settings are new to this unit. This hook is also named `changed`.
    ApplicationChanged {
        /// The relation.
        relation: RelationId,
        /// The remote application.
        application: ApplicationName,
    },
    /// The unit and a remote unit that it had joined have parted.
    Departed {
        /// The relation.
        relation: RelationId,
        /// The remote unit.
        unit: UnitId,
        /// Which of the two is going: the local unit if it is Dying, and otherwise the remote one.
        departing: UnitId,
    },
    /// The unit is leaving a relation. Peer relations have no such hook.
    Broken {
        /// The relation.
        relation: RelationId,
        /// The remote application.
        application: ApplicationName,
    },
    /// The unit has started, and must now stop its workload.
    Stop,
    /// The unit was installed, and must now clean up. This comes last.
    Remove,
    /// Another unit has changed the [leader settings](crate::View::leader_settings).
    LeaderSettingsChanged,
    /// The unit has nothing else to do, and its
    /// [period](crate::Transaction::set_update_status_period) has passed.
    UpdateStatus,
    /// A secret that the unit has read has a new revision.
    SecretChanged {
        /// The secret.
        secret: SecretId,
    },
    /// A secret that the unit manages is due for a new revision.
    SecretRotate {
        /// The secret.
        secret: SecretId,
    },
    /// A revision of a secret that the unit manages has expired, and is to be removed.
    SecretExpired {
        /// The secret.
        secret: SecretId,
        /// The revision.
        revision: u64,
    },
    /// Nobody reads an old revision of a secret that the unit manages any more, so it can be
    /// removed.
    SecretRemove {
        /// The secret.
        secret: SecretId,
        /// The revision.
        revision: u64,
    },
    /// An operator's [task](crate::Transaction::queue_task). It prints as `task` and its own name.
    Task {
        /// The task.
        task: TaskId,
        /// The name under which the charm declares the task.
        name: String,
    },
    /// A hook that the host has [queued](crate::Transaction::queue_hook). It prints as its own
    /// name.
    Custom {
        /// The name that the host gave the hook.
        name: String,
        /// The hook's [number](super::QueuedHook::number).
        number: u64,
    },
}

impl HookKind {
    /// The hook's name, such as `leader-elected` or `joined`. Every hook that a host queues is
    /// named `custom`.
    #[must_use]
    pub fn name(&self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Created { .. } => "created",
            Self::LeaderElected => "leader-elected",
            Self::ConfigChanged => "config-changed",
            Self::UpgradeCharm => "upgrade-charm",
            Self::Start => "start",
            Self::Joined { .. } => "joined",
            Self::Changed { .. } | Self::ApplicationChanged { .. } => "changed",
            Self::Departed { .. } => "departed",
            Self::Broken { .. } => "broken",
            Self::Stop => "stop",
            Self::Remove => "remove",
            Self::LeaderSettingsChanged => "leader-settings-changed",
            Self::UpdateStatus => "update-status",
            Self::SecretChanged { .. } => "secret-changed",
            Self::SecretRotate { .. } => "secret-rotate",
            Self::SecretExpired { .. } => "secret-expired",
            Self::SecretRemove { .. } => "secret-remove",
            Self::Task { .. } => "task",
            Self::Custom { .. } => "custom",
        }
    }

    /// The relation, for a relation hook.
    #[must_use]
    pub fn relation(&self) -> Option<&RelationId> {
        match self {
            Self::Created { relation, .. }
            | Self::Joined { relation, .. }
            | Self::Changed { relation, .. }
            | Self::ApplicationChanged { relation, .. }
            | Self::Departed { relation, .. }
            | Self::Broken { relation, .. } => Some(relation),
            _ => None,
        }
    }

    /// The secret, for a hook that is about one.
    #[must_use]
    pub fn secret(&self) -> Option<&SecretId> {
        match self {
            Self::SecretChanged { secret }
            | Self::SecretRotate { secret }
            | Self::SecretExpired { secret, .. }
            | Self::SecretRemove { secret, .. } => Some(secret),
            _ => None,
        }
    }

    /// The remote application, for a relation hook. Among peers it is the unit's own.
    #[must_use]
    pub fn remote_application(&self) -> Option<&ApplicationName> {
        match self {
            Self::Created { application, .. }
            | Self::ApplicationChanged { application, .. }
            | Self::Broken { application, .. } => Some(application),
            _ => self.remote_unit().map(UnitId::application),
        }
    }

    /// The remote unit, for a hook that is about one.
    #[must_use]
    pub fn remote_unit(&self) -> Option<&UnitId> {
        match self {
            Self::Joined { unit, .. }
            | Self::Changed { unit, .. }
            | Self::Departed { unit, .. } => Some(unit),
            _ => None,
        }
    }
}

impl fmt::Display for HookKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Custom { name, .. } => name,
            Self::Task { name, .. } => return f.pad(&format!("task {name}")),
            _ => self.name(),
        };
        match (self.remote_unit(), self.remote_application()) {
            (Some(unit), _) => f.pad(&format!("{name} {unit}")),
            (_, Some(application)) => f.pad(&format!("{name} {application}")),
            _ => f.pad(name),
        }
    }
}
