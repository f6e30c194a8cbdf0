//! The requests that a hook can make.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{
    ApplicationName, PortRange, RelationId, SecretId, SecretSpec, UnitId, WorkloadStatus,
};

/// Text by key, as a [`Tool`] writes it.
pub type Values = BTreeMap<String, String>;

/// Declares [`Tool`], with Juju's name for each variant.
macro_rules! tools {
    ($(#[$doc:meta])* { $($(#[$tool_doc:meta])* $name:literal $tool:ident $({ $($fields:tt)* })?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(tag = "tool", deny_unknown_fields)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each tool's own text tells of its fields")]
        pub enum Tool {
            $($(#[$tool_doc])* #[serde(rename = $name)] $tool $({ $($fields)* })?,)*
            /// Any tool called with `--help`. Older charms read the help to learn whether
            /// `relation-set` takes `--file`.
            #[serde(rename = "help")]
            Help,
        }

        impl Tool {
            /// The names of all the tools, which a host puts on a hook's `PATH`.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The tool's name on the command line.
            #[must_use]
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$tool { .. } => $name,)*
                    Self::Help => "help",
                }
            }
        }
    };
}

tools! {
    /// One call of one of Juju's hook tools, for [`use_tool`](crate::Transaction::use_tool). Build
    /// a call directly, or [parse](Self::parse) a command line.
    ///
    /// A call serializes with all its fields, as in `{"tool": "relation-list", "relation": 3}`, but
    /// `Debug` shows only its name. If `relation` is `None`, the hook's own relation is used. With
    /// a `key`, the reply is that key's value or null.
    {
        /// Gives a map of the unit's options.
        "config-get" ConfigGet { key: Option<String> },
        /// Tells whether the unit holds its application's lease.
        "is-leader" IsLeader,
        /// Gives a map of the leader settings.
        "leader-get" LeaderGet { key: Option<String> },
        /// Merges values into the leader settings, which only the leader may do. An empty value
        /// deletes its key.
        "leader-set" LeaderSet { values: Values },
        /// Lists the unit's relations at an endpoint, as `db:3`. A `broken` hook's own relation is
        /// left out.
        "relation-ids" RelationIds { endpoint: Option<String> },
        /// Lists the remote units as of this hook, or gives the remote `application`. In `joined`
        /// the joining unit is listed, and in `departed` the departing one is not.
        "relation-list" RelationList { relation: Option<RelationId>, #[serde(default)] application: bool },
        /// Gives a map of the settings of a unit or an `application`. The `owner` defaults to the
        /// hook's remote unit or application.
        "relation-get" RelationGet {
            relation: Option<RelationId>,
            owner: Option<String>,
            #[serde(default)]
            application: bool,
            key: Option<String>,
        },
        /// Merges values into the unit's settings or, for the leader, its `application`'s.
        "relation-set" RelationSet { relation: Option<RelationId>, #[serde(default)] application: bool, values: Values },
        /// Gives a map with the `uuid` of the model that the remote application is in.
        "relation-model-get" RelationModelGet { relation: Option<RelationId> },
        /// Gives a map of the machine's addresses, or with `one_address` just the private one.
        "network-get" NetworkGet { #[serde(default)] one_address: bool },
        /// Gives the machine's private or `public` address.
        "unit-get" UnitGet { #[serde(default)] public: bool },
        /// Gives the units of this application and of each related one, including those that have
        /// not started.
        "goal-state" GoalState,
        /// Gives the unit's status or, for the leader, the status of its `application` and of all
        /// its units. With `brief`, a unit's status is only its value, such as `active`.
        "status-get" StatusGet { #[serde(default)] application: bool, #[serde(default)] brief: bool },
        /// Sets the unit's status or, for the leader, its `application`'s. This is written at once.
        "status-set" StatusSet { #[serde(default)] application: bool, status: WorkloadStatus, #[serde(default)] message: String },
        /// Sets the version of the unit's workload.
        "application-version-set" ApplicationVersionSet { version: String },
        /// Opens ports for some of the unit's endpoints, or for all if none is named.
        "open-port" OpenPort { range: PortRange, #[serde(default)] endpoints: Vec<String> },
        /// Closes ports for some of the unit's endpoints, or for all if none is named.
        "close-port" ClosePort { range: PortRange, #[serde(default)] endpoints: Vec<String> },
        /// Lists the unit's open ports, as `80/tcp` or, with their `endpoints`, as `80/tcp (*)`.
        "opened-ports" OpenedPorts { #[serde(default)] endpoints: bool },
        /// Gives a map of the task's parameters. A `key` may nest by dots.
        "action-get" ActionGet { key: Option<String> },
        /// Adds to the task's results.
        "action-set" ActionSet { values: Values },
        /// Marks the task as failed. The task's other writes still commit if its hook succeeds.
        "action-fail" ActionFail { message: String },
        /// Adds a line to the task's log. This is written at once.
        "action-log" ActionLog { message: String },
        /// Adds a secret, and gives its id. With `for_unit` the unit owns the secret. Otherwise the
        /// application owns it, and only the leader may add it.
        "secret-add" SecretAdd { spec: SecretSpec, #[serde(default)] for_unit: bool },
        /// Changes a secret that the unit manages.
        "secret-set" SecretSet { secret: SecretId, spec: SecretSpec },
        /// Gives the content of the revision that the unit tracks. With `peek` it gives the latest
        /// revision, and with `refresh` the unit also starts tracking the latest. If both `secret`
        /// and `label` are given, the unit can find the secret by that label from then on.
        "secret-get" SecretGet {
            secret: Option<SecretId>,
            label: Option<String>,
            #[serde(default)]
            peek: bool,
            #[serde(default)]
            refresh: bool,
            key: Option<String>,
        },
        /// Describes a secret that the unit manages, in a map under its id.
        "secret-info-get" SecretInfoGet { secret: Option<SecretId>, label: Option<String> },
        /// Lists the secrets that the unit manages.
        "secret-ids" SecretIds,
        /// Lets a relation's remote application, or one `unit` of it, read a secret while that
        /// relation lasts.
        "secret-grant" SecretGrant { secret: SecretId, relation: Option<RelationId>, unit: Option<UnitId> },
        /// Revokes each grant of a secret that matches all the given fields.
        "secret-revoke" SecretRevoke {
            secret: SecretId,
            relation: Option<RelationId>,
            application: Option<ApplicationName>,
            unit: Option<UnitId>,
        },
        /// Removes one `revision` of a secret, or the whole secret.
        "secret-remove" SecretRemove { secret: SecretId, revision: Option<u64> },
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool")
            .field(&self.name())
            .finish_non_exhaustive()
    }
}
