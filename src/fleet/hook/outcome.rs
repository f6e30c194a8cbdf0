//! What a host reports of a hook.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::{SmolStr, ToSmolStr};

use crate::fleet::RelationId;
use crate::fleet::application::Ports;
use crate::fleet::relation::Writes;
use crate::fleet::secret::SecretEdit;
use crate::fleet::task::TaskResults;
use crate::rows::is_default;

/// How a hook ended, for [`report_hook`](crate::Transaction::report_hook). The hook's writes commit
/// with the report if it succeeded, and are discarded if it failed. Build an outcome directly, or
/// get one from a [`HookContext`](crate::fleet::HookContext), which supports every kind of write.
///
/// An outcome serializes with its writes, so that a unit's agent can send it back. `Debug` does
/// not show them.
///
/// ```
/// use orchstate::HookOutcome;
///
/// let outcome = HookOutcome::succeeded().unit_settings(&"0".parse()?, [("key", "swordfish")]);
/// assert!(!format!("{outcome:?}").contains("swordfish"));
///
/// let sent = r#"{"result": "succeeded", "unit_settings": {"0": {"key": "swordfish"}}}"#;
/// assert_eq!(serde_json::from_str::<HookOutcome>(sent)?, outcome);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct HookOutcome {
    pub(super) result: HookResult,
    #[serde(default)]
    pub(in crate::fleet) unit_settings: ByRelation,
    #[serde(default)]
    pub(in crate::fleet) application_settings: ByRelation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) leader_settings: Writes,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) secrets: Vec<SecretEdit>,
    /// The unit's whole new set of open ports, if the hook has opened or closed any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) ports: Option<Ports>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) workload_version: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) results: TaskResults,
    /// The message that a task gave to `action-fail`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) task_failure: Option<SmolStr>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HookResult {
    Succeeded,
    Failed(SmolStr),
}

/// The writes for each relation. The keys serialize as text, since serde cannot read a number from
/// a JSON key inside a host's tagged or flattened message.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::fleet) struct ByRelation(pub(in crate::fleet) BTreeMap<RelationId, Writes>);

impl HookOutcome {
    /// The hook ran to its end.
    pub fn succeeded() -> Self {
        Self {
            result: HookResult::Succeeded,
            unit_settings: ByRelation::default(),
            application_settings: ByRelation::default(),
            leader_settings: Writes::default(),
            secrets: Vec::new(),
            ports: None,
            workload_version: None,
            results: TaskResults::default(),
            task_failure: None,
        }
    }

    /// The hook failed, which blocks its unit. The first 4 KiB of the reason are kept. Events leave
    /// the reason out, so read it from [`Hook::failure`](crate::Hook::failure).
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self {
            result: HookResult::Failed(reason.to_smolstr()),
            ..Self::succeeded()
        }
    }

    /// Returns a failed outcome that keeps only a task's results and failure message.
    pub(in crate::fleet) fn to_failure(&self, reason: impl fmt::Display) -> Self {
        Self {
            results: self.results.clone(),
            task_failure: self.task_failure.clone(),
            ..Self::failed(reason)
        }
    }

    /// Also merges values into the unit's own settings in a relation that it has entered. An
    /// empty value deletes its key.
    pub fn unit_settings(
        mut self,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.unit_settings.of(relation).add(values);
        self
    }

    /// Also merges values into the settings of the unit's application, which only the leader may
    /// do.
    pub fn application_settings(
        mut self,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.application_settings.of(relation).add(values);
        self
    }
}

impl fmt::Debug for HookOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.result {
            HookResult::Succeeded => "HookOutcome(Succeeded, ..)",
            HookResult::Failed(_) => "HookOutcome(Failed, ..)",
        })
    }
}

impl ByRelation {
    pub(in crate::fleet) fn of(&mut self, relation: &RelationId) -> &mut Writes {
        self.0.entry(*relation).or_default()
    }
}

impl Serialize for ByRelation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(id, writes)| (id.to_smolstr(), writes)))
    }
}

impl<'de> Deserialize<'de> for ByRelation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let by_text = BTreeMap::<SmolStr, Writes>::deserialize(deserializer)?.into_iter();
        let by_id =
            by_text.map(|(id, writes)| Ok((id.parse().map_err(de::Error::custom)?, writes)));
        by_id.collect::<Result<_, _>>().map(Self)
    }
}
