//! What came of an action.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::ActionKind;
use super::template::Shallow;

/// What came of an [`Action`](crate::Action), to [`report`](crate::Transaction::report).
///
/// Like its action it serializes whole, secrets included, so that a worker can send it back in any
/// self-describing format. `Debug` shows none of its values.
///
/// ```
/// use orchstate::Outcome;
///
/// let made = Outcome::created("vm-1").attribute("password", "hunter2");
/// assert_eq!(format!("{made:?}"), "Outcome(\"created\", ..)");
///
/// // The instance exists, so its delete must know of it.
/// let half_made = Outcome::failed("it never booted").physical_id("vm-2");
/// let sent = r#"{"result": {"failed": "it never booted"}, "physical_id": "vm-2"}"#;
/// assert_eq!(serde_json::from_str::<Outcome>(sent)?, half_made);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
// A misspelt `physical_id` that was passed over would leak its object.
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Outcome {
    #[serde(rename = "result")]
    pub(super) verdict: Verdict,
    #[serde(default, deserialize_with = "none_if_empty")]
    pub(super) physical_id: Option<SmolStr>,
    #[serde(default)]
    pub(super) attributes: BTreeMap<String, Shallow>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Created,
    Updated,
    Deleted,
    Checked,
    NeedsReplacement,
    Failed(String),
}

impl Outcome {
    /// The object now exists. If `physical_id` is empty it has none, and a reference to it gives
    /// the resource's name.
    pub fn created(physical_id: impl AsRef<str>) -> Self {
        Self::new(Verdict::Created).physical_id(physical_id)
    }

    /// The object now has the action's properties.
    pub fn updated() -> Self {
        Self::new(Verdict::Updated)
    }

    /// The update cannot be made in place, and the object was left untouched. A new one will be
    /// created, and the old one deleted once nothing uses it.
    pub fn needs_replacement() -> Self {
        Self::new(Verdict::NeedsReplacement)
    }

    /// The object does not exist any more.
    pub fn deleted() -> Self {
        Self::new(Verdict::Deleted)
    }

    /// The external object exists.
    pub fn checked() -> Self {
        Self::new(Verdict::Checked)
    }

    /// The action failed. Anyone can read the first 4,096 bytes of `reason`, in which the values
    /// of [hidden](crate::ParameterSpec::hidden) parameters are masked.
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self::new(Verdict::Failed(reason.to_string()))
    }

    /// Names the object that a failed create left behind, so that it is deleted later. No other
    /// action can change a physical id.
    pub fn physical_id(mut self, physical_id: impl AsRef<str>) -> Self {
        self.physical_id = Some(SmolStr::new(physical_id)).filter(|id| !id.is_empty());
        self
    }

    /// Adds an attribute for references to read. One that is left out keeps its earlier value.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        (self.attributes).insert(name.into(), Shallow::new(value.into()));
        self
    }

    /// Adds several [attributes](Self::attribute).
    pub fn attributes(
        self,
        attributes: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Self {
        let add = |outcome: Self, (name, value)| outcome.attribute(name, value);
        attributes.into_iter().fold(self, add)
    }

    fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            physical_id: None,
            attributes: BTreeMap::new(),
        }
    }
}

impl Verdict {
    pub(super) fn fits(&self, kind: ActionKind) -> bool {
        match self {
            Self::Created => kind == ActionKind::Create,
            Self::Updated | Self::NeedsReplacement => kind == ActionKind::Update,
            Self::Deleted => kind == ActionKind::Delete,
            Self::Checked => kind == ActionKind::Check,
            Self::Failed(_) => true,
        }
    }

    pub(super) fn quoted(&self) -> &'static str {
        match self {
            Self::Created => r#""created""#,
            Self::Updated => r#""updated""#,
            Self::Deleted => r#""deleted""#,
            Self::Checked => r#""checked""#,
            Self::NeedsReplacement => r#""needs replacement""#,
            Self::Failed(_) => r#""failed""#,
        }
    }
}

/// Shows nothing that the host put in, since any of it may be a secret.
impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Outcome({}, ..)", self.verdict.quoted())
    }
}

fn none_if_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SmolStr>, D::Error> {
    Ok(Option::<SmolStr>::deserialize(from)?.filter(|id| !id.is_empty()))
}
