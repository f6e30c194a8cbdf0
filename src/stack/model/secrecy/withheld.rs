//! Reasons that are withheld, since they may quote a hidden parameter.
//!
//! A host may quote a request in any encoding, so no search can find every copy of a secret. So if
//! a secret went into a resource, the host's whole reason for that resource is withheld.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::model::{Resource, Stack, StackEvent, erase_all, is_default, owned_by, tables};
use crate::stack::{ResourceId, StackId};
use crate::store::{Index, Row, Transaction, View};

/// A reason from the host that was withheld from the event numbered `sequence`.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct WithheldReason {
    pub(crate) stack: StackId,
    pub(crate) resource: ResourceId,
    pub(crate) sequence: u64,
    pub(crate) text: SmolStr,
    /// The host's public summary of the reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) summary: Option<SmolStr>,
}

impl WithheldReason {
    const BY_STACK: Index<Self, StackId> = Index::new("stack", |row| row.stack);

    const NOTICE: &str = "the reason may quote a hidden parameter; see withheld_reason of resource";

    /// The text that is shown instead of a withheld reason.
    pub(crate) fn notice(resource: ResourceId, summary: Option<&str>) -> SmolStr {
        let summary = summary.map(|summary| format_smolstr!("{summary}; "));
        format_smolstr!("{}{} {resource}", summary.unwrap_or_default(), Self::NOTICE)
    }

    pub(crate) fn is_notice(reason: &str) -> bool {
        reason.contains(Self::NOTICE)
    }

    pub(crate) fn newest<'a>(view: &'a View, resource: &ResourceId) -> Option<&'a Row<Self>> {
        owned_by::<Self, _, _>(view, resource).next_back()
    }

    /// Stores the reason, and drops the record's earlier reasons whose events are gone. Endless
    /// retries would otherwise grow the table without bound.
    pub(crate) fn add(self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let is_stale =
            |row: &&Row<Self>| tx.peek::<StackEvent>(&(row.stack, row.sequence)).is_none();
        let stale = owned_by::<Self, _, _>(tx, &self.resource).take_while(is_stale);
        erase_all(tx, stale.cloned().collect())?;
        tx.write(self)
    }

    /// Drops the reasons that no event or record points to, or all those of a deleted stack.
    pub(crate) fn purge(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
        let is_needed = |row: &Self| {
            let newest = Self::newest(tx, &row.resource);
            tx.peek::<StackEvent>(&(stack.id, row.sequence)).is_some()
                || (tx.peek::<Resource>(&row.resource).is_some()
                    && newest.is_some_and(|newest| newest.sequence == row.sequence))
        };
        let rows = tx.lookup(Self::BY_STACK, &stack.id);
        let stale = rows.filter(|row| stack.deletion.is_some() || !is_needed(row));
        erase_all(tx, stale.cloned().collect())
    }
}

tables! {
    WithheldReason in "orchstate.withheld_reasons" by (ResourceId, u64) = |row| (row.resource, row.sequence), BY_STACK;
}

/// # Stacks: withheld reasons
impl View {
    /// Returns the newest failure reason that was withheld from this record because a
    /// [hidden](crate::ParameterSpec::hidden) parameter went into its values. **The reason may hold
    /// that secret.**
    ///
    /// The reason stays readable for as long as the stack, the record or an event points to it,
    /// even after a rollback has removed the record.
    ///
    /// ```
    /// use orchstate::{Expr, Outcome, ParameterSpec, ParameterType, ResourceSpec, StackSpec};
    /// use orchstate::{State, Template};
    ///
    /// let template = Template::new()
    ///     .parameter("password", ParameterSpec::new(ParameterType::String).hidden(true))
    ///     .resource("db", ResourceSpec::new("Db").property("login", Expr::parameter("password")));
    /// let spec = StackSpec::new(template).parameter("password", "hunter2");
    /// let state = State::new();
    /// let stack = state.transact(|tx| tx.create_stack("shop", spec))?;
    /// let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
    /// state.transact(|tx| tx.report(action.id(), Outcome::failed("aHVudGVyMg== is weak")))?;
    ///
    /// let snapshot = state.snapshot();
    /// let pointer = format!("see withheld_reason of resource {}", action.resource());
    /// assert!(snapshot.stack(&stack)?.reason().ends_with(&pointer));
    /// assert_eq!(snapshot.withheld_reason(action.resource()), Some("aHVudGVyMg== is weak"));
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    #[must_use]
    pub fn withheld_reason(&self, resource: &ResourceId) -> Option<&str> {
        WithheldReason::newest(self, resource).map(|row| row.text.as_str())
    }

    /// Like [`withheld_reason`](Self::withheld_reason), but returns the reason that was withheld
    /// from one event. **The reason may hold a secret.**
    #[must_use]
    pub fn withheld_event_reason(&self, event: &StackEvent) -> Option<&str> {
        let row = self.peek::<WithheldReason>(&(*event.resource()?, event.sequence()))?;
        Some(&row.text)
    }
}
