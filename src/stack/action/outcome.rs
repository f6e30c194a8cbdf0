//! The outcome that the host reports for an action.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::{Action, ActionKind};
use crate::stack::data::Data;
use crate::stack::template::Shallow;
use crate::stack::{StackError, StackLimits};
use crate::store::View;

/// The result of an [`Action`], to pass to [`report`](crate::Transaction::report).
///
/// An outcome serializes in full, secrets included, so that a worker can send it back in any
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
// Ignoring a misspelt `physical_id` would leak the object.
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Outcome {
    #[serde(rename = "result")]
    pub(crate) result: ActionResult,
    #[serde(default, deserialize_with = "none_if_empty")]
    pub(crate) physical_id: Option<SmolStr>,
    #[serde(default)]
    pub(crate) attributes: BTreeMap<String, Shallow>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) summary: Option<SmolStr>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum ActionResult {
    Created,
    Updated,
    Deleted,
    Checked,
    NeedsReplacement,
    DeleteFirst,
    Missing,
    Failed(String),
    Retry {
        reason: String,
        #[serde(default)]
        after_seconds: Option<Seconds>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unanswered: bool,
    },
}

/// A duration that serializes as a number of seconds, which any language can write.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub(crate) struct Seconds(pub(crate) Duration);

impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0.as_secs_f64()
    }
}

impl Outcome {
    /// The object now exists. If `physical_id` is empty, the object has no id, and a reference to
    /// it resolves to the resource's name.
    pub fn created(physical_id: impl AsRef<str>) -> Self {
        Self::new(ActionResult::Created).physical_id(physical_id)
    }

    /// The object now has the action's properties.
    pub fn updated() -> Self {
        Self::new(ActionResult::Updated)
    }

    /// The update cannot be made in place, and the object was left untouched. The stack creates a
    /// new object, unless the resource already has another that fits, and deletes the old one last.
    pub fn needs_replacement() -> Self {
        Self::new(ActionResult::NeedsReplacement)
    }

    /// Nothing was done, because an old object must go before the new one can be made, as when both
    /// need the same unique name. **That object is then deleted while others may still use it**,
    /// and no rollback brings its data back.
    ///
    /// - For an update, this means "needs replacement", and the object is deleted before the
    ///   create.
    /// - For a create that [replaces](crate::Action::replaces) an object, the stack deletes the
    ///   objects that failed creates and deletes have left under the resource's name. If there are
    ///   none, it deletes the replaced object, unless you answered that object's update with
    ///   [`needs_replacement`](Self::needs_replacement). The stack then issues another create.
    ///
    /// The stack fails instead if the object is retained or serves another name, or if a rollback
    /// would delete an object that is older than its request.
    pub fn delete_first() -> Self {
        Self::new(ActionResult::DeleteFirst)
    }

    /// A check or an update found that the object does not exist. The running request, or else the
    /// next, creates the object again. The old record is dropped without a delete.
    pub fn missing() -> Self {
        Self::new(ActionResult::Missing)
    }

    /// The object does not exist any more.
    pub fn deleted() -> Self {
        Self::new(ActionResult::Deleted)
    }

    /// The object exists.
    pub fn checked() -> Self {
        Self::new(ActionResult::Checked)
    }

    /// The action failed. The first 4,096 bytes of `reason` are kept. Anyone can read the reason,
    /// unless it is [withheld](crate::View::withheld_reason).
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self::new(ActionResult::Failed(reason.to_string()))
    }

    /// The attempt failed, and another may succeed. The same action comes again after a
    /// [backoff](crate::StateBuilder::action_backoff). Meanwhile its stack stays in progress, and
    /// its record shows the reason.
    ///
    /// A retry counts as [`failed`](Self::failed) once the action is out of attempts. It also
    /// counts as failed as soon as the request has ended or been superseded, except for a create
    /// with an earlier [unanswered](Self::unanswered) attempt. A retry cannot carry a physical id
    /// or attributes.
    pub fn retry(reason: impl fmt::Display) -> Self {
        Self::new_retry(reason, None, false)
    }

    /// Like [`retry`](Self::retry), for a call that timed out and so may have succeeded. A create
    /// is then retried even after its request is over, so that the stack does not lose track of the
    /// object.
    pub fn unanswered(reason: impl fmt::Display) -> Self {
        Self::new_retry(reason, None, true)
    }

    /// Like [`retry`](Self::retry), but waits for `delay` instead of the next backoff. Use this
    /// when the cloud says how long to wait.
    pub fn retry_after(delay: Duration, reason: impl fmt::Display) -> Self {
        Self::new_retry(reason, Some(delay), false)
    }

    /// Names the object that a failed create left behind, so that it is deleted later. No other
    /// action can change a physical id.
    pub fn physical_id(mut self, physical_id: impl AsRef<str>) -> Self {
        self.physical_id = Some(SmolStr::new(physical_id)).filter(|id| !id.is_empty());
        self
    }

    /// Adds a short summary, such as `NoValidHost`, to a failure or a retry. The summary is shown
    /// where the reason is [withheld](crate::View::withheld_reason), so it must hold no secret. Its
    /// first 256 bytes are kept.
    pub fn summary(mut self, summary: impl AsRef<str>) -> Self {
        self.summary = Some(SmolStr::new(summary)).filter(|summary| !summary.is_empty());
        self
    }

    /// Adds an attribute for references to read. An attribute that the outcome omits keeps its
    /// earlier value.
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

    fn new_retry(reason: impl fmt::Display, delay: Option<Duration>, unanswered: bool) -> Self {
        Self::new(ActionResult::Retry {
            reason: reason.to_string(),
            after_seconds: delay.map(Seconds),
            unanswered,
        })
    }

    fn new(result: ActionResult) -> Self {
        Self {
            result,
            physical_id: None,
            attributes: BTreeMap::new(),
            summary: None,
        }
    }
}

impl ActionResult {
    pub(crate) fn fits(&self, action: &Action) -> bool {
        let kind = action.kind;
        match self {
            Self::Created => kind == ActionKind::Create,
            Self::Updated | Self::NeedsReplacement => kind == ActionKind::Update,
            Self::Deleted => kind == ActionKind::Delete,
            Self::Checked => kind == ActionKind::Check,
            Self::DeleteFirst => kind == ActionKind::Update || action.replaces.is_some(),
            Self::Missing => matches!(kind, ActionKind::Check | ActionKind::Update),
            Self::Failed(_) | Self::Retry { .. } => true,
        }
    }

    pub(crate) fn quoted(&self) -> &'static str {
        match self {
            Self::Created => r#""created""#,
            Self::Updated => r#""updated""#,
            Self::Deleted => r#""deleted""#,
            Self::Checked => r#""checked""#,
            Self::NeedsReplacement => r#""needs replacement""#,
            Self::DeleteFirst => r#""delete first""#,
            Self::Missing => r#""missing""#,
            Self::Failed(_) => r#""failed""#,
            Self::Retry { .. } => r#""retry""#,
        }
    }
}

/// Shows only the kind of result, because the host's values may hold secrets.
impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Outcome({}, ..)", self.result.quoted())
    }
}

fn none_if_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SmolStr>, D::Error> {
    Ok(Option::<SmolStr>::deserialize(from)?.filter(|id| !id.is_empty()))
}

impl Outcome {
    /// Refuses an outcome that an action of this kind cannot have.
    pub(crate) fn check_fit(&self, action: &Action) -> Result<(), StackError> {
        let renames = self.physical_id.is_some() && self.physical_id != action.physical_id;
        let misfit = if !self.result.fits(action) {
            self.result.quoted()
        } else if renames && action.kind() != ActionKind::Create {
            "another physical id"
        } else if matches!(self.result, ActionResult::Retry { .. })
            && (renames || !self.attributes.is_empty())
        {
            // A retry stores neither, so accepting them could leak an object.
            r#""retry" with a physical id or attributes"#
        } else {
            return Ok(());
        };
        Err(StackError::OutcomeMismatch {
            action: action.id,
            kind: action.kind(),
            outcome: misfit,
        })
    }
}

/// Converts the host's attributes for storage. Fails if any is nested too deeply.
pub(crate) fn accept_attributes(
    view: &View,
    attributes: BTreeMap<String, Shallow>,
) -> Result<Vec<(SmolStr, Data)>, StackError> {
    let limit = view.setting::<StackLimits>().depth;
    let accept = |(attribute, value): (String, Shallow)| match value.to_data(limit) {
        Some(value) => Ok((attribute.into(), value)),
        None => Err(StackError::AttributeTooDeep { attribute, limit }),
    };
    attributes.into_iter().map(accept).collect()
}

/// An outcome that has been validated against its action.
pub(crate) struct Answer {
    pub(crate) result: ActionResult,
    pub(crate) physical_id: Option<SmolStr>,
    /// `None` makes every attribute unknown. Only previews use that.
    pub(crate) attributes: Option<Vec<(SmolStr, Data)>>,
    pub(crate) summary: Option<SmolStr>,
}

impl Answer {
    pub(crate) fn failed(reason: String, summary: Option<SmolStr>) -> Self {
        Self {
            result: ActionResult::Failed(reason),
            physical_id: None,
            attributes: Some(Vec::new()),
            summary,
        }
    }
}
