//! A stack's public listing. The judge reads nothing else of a stack's records, and verifies what
//! the listing says.

use smol_str::SmolStr;

use crate::stack::{ActionStage, Blocker};
use crate::testing::design::{CHAIN, GROUP, NONE, VALUE};
use crate::{ListedResource, Operation, Phase, Progress, ResourceFilter, ResourceId};
use crate::{StackId, View};

/// The records of a tree that are not deleted, and the actions that the tree waits for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub(crate) records: Vec<Listed>,
    pub(crate) blockers: Vec<Blocker>,
}

#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub(crate) id: ResourceId,
    pub(crate) path: SmolStr,
    pub(crate) role: Role,
    pub(crate) resource_type: SmolStr,
    pub(crate) state: Phase,
    /// The unmasked physical id, if the host serves the record.
    pub(crate) object: Option<SmolStr>,
    pub(crate) owner: Option<ResourceId>,
    pub(crate) nested_stack: Option<StackId>,
    pub(crate) is_current: bool,
    /// Whether the record was found missing, or is marked for replacement.
    pub(crate) is_given_up: bool,
}

/// What a record stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Object,
    Template,
    Group,
    Chain,
    /// An `OS::Heat::Value` or an `OS::Heat::None`.
    Nothing,
}

impl Listing {
    /// A stack that is gone lists nothing.
    pub(crate) fn read(view: &View, stack: &StackId) -> Self {
        let tree = ResourceFilter::new().nested_depth(usize::MAX);
        let all = view.find_resources(stack, &tree).unwrap_or_default();
        let live = (all.iter()).filter(|record| record.state() != Phase::DELETE_COMPLETE);
        Self {
            records: live.map(|record| Listed::new(view, record, &all)).collect(),
            blockers: view.blockers(stack).unwrap_or_default(),
        }
    }

    /// The blockers that are actions. A pause between batches is a blocker too, and is left out.
    pub(crate) fn actions(&self) -> impl Iterator<Item = &Blocker> {
        let stages = [
            ActionStage::Queued,
            ActionStage::InFlight,
            ActionStage::BackingOff,
        ];
        (self.blockers.iter()).filter(move |blocker| stages.contains(&blocker.stage))
    }

    pub(crate) fn record(&self, id: &ResourceId) -> Option<&Listed> {
        self.records.iter().find(|record| record.id == *id)
    }

    pub(crate) fn at<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a Listed> {
        self.records
            .iter()
            .filter(move |record| record.path == path)
    }

    pub(crate) fn of_object<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Listed> {
        (self.records.iter()).filter(move |record| record.object.as_deref() == Some(id))
    }

    /// The record at a path that is complete on the current template and has an object.
    pub(crate) fn serving(&self, path: &str) -> Option<&Listed> {
        self.at(path).find(|record| {
            let is_settled = match record.state.operation {
                Operation::Init | Operation::Delete => false,
                Operation::Check => true,
                _ => record.state.progress == Progress::Complete,
            };
            record.is_current && is_settled && record.object.is_some()
        })
    }

    /// The record that serves an owner's name, or that most likely will when the request reaches
    /// that name.
    pub(crate) fn owner_at(&self, path: &str, role: Role) -> Option<&Listed> {
        let records = self.at(path).filter(|record| record.role == role);
        records.max_by_key(|record| (record.is_current, record.id))
    }
}

impl Listed {
    fn new(view: &View, record: &ListedResource, all: &[ListedResource]) -> Self {
        let role = Role::of(record);
        let shown = record.physical_id().filter(|_| role == Role::Object);
        let object = shown.map(|shown| {
            let values = shown
                .contains('*')
                .then(|| view.resource_values(record.id()));
            let values = values.and_then(Result::ok);
            let real = values.as_ref().and_then(|values| values.physical_id());
            SmolStr::from(real.unwrap_or(shown))
        });
        let owner = (all.iter()).find(|owner| owner.nested_stack() == Some(record.own_stack()));
        Self {
            id: *record.id(),
            path: record.path().into(),
            role,
            resource_type: record.resolved_type().into(),
            state: record.state(),
            object,
            owner: owner.map(|owner| *owner.id()),
            nested_stack: record.nested_stack().copied(),
            is_current: record.is_current(),
            is_given_up: record.is_missing() || record.is_marked_for_replacement(),
        }
    }

    /// The record's position, if it is a member of the group or the chain at `owner`.
    pub(crate) fn index_in(&self, owner: &str) -> Option<usize> {
        let name = self.path.strip_prefix(owner)?.strip_prefix('/')?;
        name.parse().ok()
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl Role {
    fn of(record: &ListedResource) -> Self {
        match record.resolved_type() {
            GROUP => Self::Group,
            CHAIN => Self::Chain,
            VALUE | NONE => Self::Nothing,
            file if file.ends_with(".yaml") || record.nested_stack().is_some() => Self::Template,
            _ => Self::Object,
        }
    }
}

/// Whether a path is that of `owner`, or of something inside it.
pub(crate) fn is_within(path: &str, owner: &str) -> bool {
    (path.strip_prefix(owner)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
