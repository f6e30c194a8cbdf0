//! Which records a listing shows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::stack::{Operation, Phase, Progress, Resource, ResourceId};

/// Selects records for [`find_resources`](crate::View::find_resources).
///
/// A record must meet every kind of criterion that is given. Giving one kind several times
/// allows any of those values.
///
/// ```
/// use orchstate::{Phase, ResourceFilter, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new()
///     .resource("disk", ResourceSpec::new("OS::Cinder::Volume"))
///     .resource("web", ResourceSpec::new("OS::Nova::Server"));
/// let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
///
/// let filter = ResourceFilter::new().type_containing("Nova").state(Phase::INIT_COMPLETE);
/// let found = state.snapshot().find_resources(&stack, &filter)?;
/// assert!(found.iter().map(|resource| resource.name()).eq(["web"]));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ResourceFilter {
    pub(crate) names: BTreeSet<String>,
    ids: BTreeSet<ResourceId>,
    physical_ids: BTreeSet<String>,
    types: BTreeSet<String>,
    operations: BTreeSet<Operation>,
    progress: BTreeSet<Progress>,
    states: BTreeSet<Phase>,
    pub(crate) newest: bool,
    pub(crate) nested_depth: usize,
}

impl ResourceFilter {
    /// A filter that selects every record of one stack.
    pub fn new() -> Self {
        Self::default()
    }

    /// Selects records of this name, or at this [path](Resource::path).
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.names.insert(name.into());
        self
    }

    /// Selects the record with this id.
    pub fn id(mut self, id: &ResourceId) -> Self {
        self.ids.insert(*id);
        self
    }

    /// Selects records that show this [physical id](Resource::physical_id).
    pub fn physical_id(mut self, physical_id: impl Into<String>) -> Self {
        self.physical_ids.insert(physical_id.into());
        self
    }

    /// Selects records whose type has this text in it.
    pub fn type_containing(mut self, text: impl Into<String>) -> Self {
        self.types.insert(text.into());
        self
    }

    /// Selects records whose state has this [`Operation`].
    pub fn operation(mut self, operation: Operation) -> Self {
        self.operations.insert(operation);
        self
    }

    /// Selects records whose state has this [`Progress`].
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress.insert(progress);
        self
    }

    /// Selects records in this state.
    pub fn state(mut self, state: Phase) -> Self {
        self.states.insert(state);
        self
    }

    /// Of the records that meet the other criteria, keeps only the newest of each name, as
    /// Heat's list does.
    pub fn newest(mut self) -> Self {
        self.newest = true;
        self
    }

    /// Lists nested stacks too, down to this many levels, even under owners that the filter leaves
    /// out. The default is 0, and `usize::MAX` gives the whole tree.
    pub fn nested_depth(mut self, levels: usize) -> Self {
        self.nested_depth = levels;
        self
    }

    /// Whether a record, shown in `state`, meets every criterion except `names` and `newest`.
    pub(crate) fn admits(&self, record: &Resource, state: Phase) -> bool {
        fn allows<T: Ord>(allowed: &BTreeSet<T>, value: T) -> bool {
            allowed.is_empty() || allowed.contains(&value)
        }
        let is_in_type = |text: &String| record.resource_type.contains(text);
        let is_physical_id = |id| self.physical_ids.contains(id);
        allows(&self.ids, record.id)
            && allows(&self.operations, state.operation)
            && allows(&self.progress, state.progress)
            && allows(&self.states, state)
            && (self.types.is_empty() || self.types.iter().any(is_in_type))
            && (self.physical_ids.is_empty() || record.physical_id().is_some_and(is_physical_id))
    }
}
