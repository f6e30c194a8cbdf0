//! The records that serve no name, and what is to become of each. Traversals and previews both
//! decide that here.

use crate::stack::model::held::MOST_NAMED;
use crate::stack::model::held::is_small_number;
use crate::stack::model::request::Request;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::member::Member;
use crate::stack::{DeletionPolicy, Resource, ResourceId, ResourceValues, StackId};
use crate::store::{Row, View};

/// What becomes of a leftover once nothing uses it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Disposal {
    Delete,
    Retain,
    /// It has no object, for this reason.
    Forget(&'static str),
    /// It stays listed, since a rollback deletes nothing that is older than its request.
    Spare,
}

impl Disposal {
    pub(crate) fn of(view: &View, request: &Request, record: &Resource) -> Self {
        match view.peek::<ResourceValues>(&record.id) {
            // It failed before the host was asked to create it.
            None => Self::Forget(""),
            Some(_) if record.missing => Self::Forget("it is missing"),
            Some(values) => {
                Self::of_object(request, values.created_in, record.policy_in_force(view))
            }
        }
    }

    pub(crate) fn of_object(request: &Request, created_in: u64, policy: DeletionPolicy) -> Self {
        match policy {
            _ if request.spares(created_in) => Self::Spare,
            DeletionPolicy::Retain => Self::Retain,
            DeletionPolicy::Delete | DeletionPolicy::Snapshot => Self::Delete,
        }
    }
}

/// The live records of a stack that are not among `serving`, oldest first.
pub(crate) fn leftovers(
    view: &View,
    stack: StackId,
    serving: impl Iterator<Item = ResourceId>,
) -> Vec<Row<Resource>> {
    let mut serving: Vec<_> = serving.collect();
    serving.sort_unstable();
    let mut serving = serving.into_iter().peekable();
    let records = view.lookup(Resource::BY_STACK, &stack).filter(|record| {
        while serving.next_if(|id| *id < record.id).is_some() {}
        record.is_live() && serving.peek() != Some(&record.id)
    });
    records.cloned().collect()
}

pub(in crate::stack::converge) fn serving(
    view: &View,
    stack: StackId,
) -> impl Iterator<Item = ResourceId> {
    owned_by::<Member, _, _>(view, &stack).filter_map(|member| member.serving)
}

/// Whether a leftover's physical id, found among the values of a resource that stays, more likely
/// means something else: a size or a port, or the object of another type that has it too. Such a
/// match orders deletes, but does not keep the leftover for good.
pub(crate) fn is_vague_id(
    view: &View,
    leftover: &Resource,
    is_serving: impl Fn(&Resource) -> bool,
) -> bool {
    let values = view.peek::<ResourceValues>(&leftover.id);
    values
        .and_then(|values| values.physical_id.as_ref())
        .is_some_and(|id| {
            let others = ResourceValues::with_physical_id(view, leftover.stack, id)
                .rev()
                .take(MOST_NAMED);
            let mut others = others.filter_map(|values| view.peek::<Resource>(&values.resource));
            is_small_number(id) || others.any(|r| is_serving(r))
        })
}
