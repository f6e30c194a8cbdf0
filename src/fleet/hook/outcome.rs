//! What a host reports of a hook.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::{SmolStr, ToSmolStr};

use crate::fleet::RelationId;
use crate::fleet::relation::Writes;

/// How a hook ended, for [`report_hook`](crate::Transaction::report_hook). Its writes commit with
/// the report if it succeeded, and are discarded if it failed.
///
/// It serializes whole, settings included, so that a unit's agent can send it back. `Debug` does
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
    pub(super) unit_settings: ByRelation,
    #[serde(default)]
    pub(super) application_settings: ByRelation,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HookResult {
    Succeeded,
    Failed(SmolStr),
}

/// Its keys serialize as text, since serde cannot read a number from a JSON key inside a host's
/// tagged or flattened message.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct ByRelation(pub(super) BTreeMap<RelationId, Writes>);

impl HookOutcome {
    /// The hook ran to its end.
    pub fn succeeded() -> Self {
        Self {
            result: HookResult::Succeeded,
            unit_settings: ByRelation::default(),
            application_settings: ByRelation::default(),
        }
    }

    /// The hook failed, which blocks its unit. The first 4 KiB of the reason are kept, and are
    /// in no event: read them from [`Hook::failure`](crate::Hook::failure).
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self {
            result: HookResult::Failed(reason.to_smolstr()),
            ..Self::succeeded()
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

    /// Also merges values into its application's settings, which only the leader may do.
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
    fn of(&mut self, relation: &RelationId) -> &mut Writes {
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
