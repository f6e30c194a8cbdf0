//! What a host reports of a hook.

use std::collections::BTreeMap;
use std::fmt;

use smol_str::SmolStr;

use crate::fleet::RelationId;
use crate::fleet::relation::Writes;

/// How a hook ended, for [`report_hook`](crate::Transaction::report_hook). Its writes commit with
/// the report if it succeeded, and are discarded if it failed. `Debug` does not show them.
///
/// ```
/// use orchstate::HookOutcome;
///
/// let relation = "0".parse()?;
/// let outcome = HookOutcome::succeeded().unit_settings(&relation, [("password", "swordfish")]);
/// assert!(!format!("{outcome:?}").contains("swordfish"));
/// # Ok::<(), orchstate::FleetError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct HookOutcome {
    pub(super) failure: Option<SmolStr>,
    pub(super) unit_writes: BTreeMap<RelationId, Writes>,
    pub(super) application_writes: BTreeMap<RelationId, Writes>,
}

impl HookOutcome {
    /// The hook ran to its end.
    pub fn succeeded() -> Self {
        Self {
            failure: None,
            unit_writes: BTreeMap::new(),
            application_writes: BTreeMap::new(),
        }
    }

    /// The hook failed, which blocks its unit. Watchers see the reason.
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self {
            failure: Some(reason.to_string().into()),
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
        self.unit_writes.entry(*relation).or_default().add(values);
        self
    }

    /// Also merges values into its application's settings, which only the leader may do.
    pub fn application_settings(
        mut self,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        (self.application_writes.entry(*relation).or_default()).add(values);
        self
    }
}

impl fmt::Debug for HookOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("HookOutcome")
            .field("failure", &self.failure))
        .finish_non_exhaustive()
    }
}
