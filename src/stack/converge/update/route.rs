//! Which of a name's records is to serve it. Traversals and previews both decide that here.

use std::cmp::Reverse;

use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::stack::format1::evaluates_to;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::request::Request;
use crate::stack::model::template::items::{Submission, TemplateItem};
use crate::stack::model::template::member::Member;
use crate::stack::template::{Definition, Inputs};
use crate::stack::{Phase, Resource, ResourceId, ResourceValues, Stack};
use crate::store::{Row, View};

pub(crate) const EXTERNAL_ID_CHANGED: &str = "its external_id cannot be added, removed or changed";

/// The next thing to do for a name.
pub(crate) enum Route<'a> {
    /// An action of an earlier traversal is in flight on this record, and its result matters.
    Wait(&'a Row<Resource>),
    Keep(&'a Row<Resource>, &'a Row<ResourceValues>),
    Update(&'a Row<Resource>, &'a Row<ResourceValues>),
    /// An object is to be made or adopted, perhaps in the place of another.
    Create(Option<&'a Row<Resource>>),
    /// The `external_id` of this record differs.
    Refuse(&'a Row<Resource>),
}

/// Whether an object has what a definition gives it.
pub(crate) fn has_inputs(
    view: &View,
    stack: &Stack,
    values: &ResourceValues,
    inputs: &Inputs,
) -> bool {
    let evaluates = || {
        let submission = stack.template.and_then(|id| view.peek::<Submission>(&id));
        submission.is_some_and(|it| match (values.is_unevaluated, it.is_unevaluated) {
            (true, false) => evaluates_to(&values.inputs, inputs, &it.library, view.setting()),
            (false, true) => evaluates_to(inputs, &values.inputs, &it.library, view.setting()),
            _ => false,
        })
    };
    values.inputs == *inputs || evaluates()
}

/// The live records of a name, the most favoured first.
pub(crate) struct Candidates<'a> {
    view: &'a View,
    definition: &'a Definition,
    records: SmallVec<[&'a Row<Resource>; 2]>,
    /// The record that served the template which the stack is going back to.
    original: Option<ResourceId>,
    /// The record that serves its owner. Those of another's nested stack cannot serve it.
    pub(crate) owner: Option<ResourceId>,
    is_rollback: bool,
    first_traversal: u64,
}

impl<'a> Candidates<'a> {
    pub(crate) fn of(view: &'a View, request: &Request, member: &'a Member) -> Self {
        let (stack, name, is_rollback) = (member.stack, member.name(), request.is_rollback());
        let mut records: SmallVec<[_; 2]> = Resource::named(view, stack, name).collect();
        let mut original = None;
        if records.len() > 1 {
            // A rollback has brought back the members as they were.
            let previous = Member::previous(view, stack, name).filter(|_| !is_rollback);
            original = previous
                .unwrap_or(member)
                .serving
                .filter(|_| request.is_going_back);
            let serving = records.iter().find(|r| Some(r.id) == member.serving);
            let favoured = [original, member.serving, serving.and_then(|r| r.replaces)];
            records.sort_by_key(|record| {
                let is_favoured = favoured.map(|id| id == Some(record.id));
                Reverse((is_favoured, record.replaced_by.is_none(), record.id))
            });
        }
        Self {
            view,
            definition: &member.definition,
            records,
            original,
            owner: Resource::owner_for(view, stack, name),
            is_rollback,
            first_traversal: request.first_traversal,
        }
    }

    /// The objects that could serve the definition, at the cost of an update at most.
    pub(crate) fn candidates(
        &self,
    ) -> impl Iterator<Item = (&'a Row<Resource>, &'a Row<ResourceValues>)> {
        self.healthy().filter(|(record, values)| {
            self.is_of_its_type(record)
                && values.external_id() == self.definition.external_id.as_ref()
        })
    }

    /// The records that may come to serve the name, once their actions are done.
    pub(crate) fn reserves(&self) -> impl Iterator<Item = ResourceId> {
        let may_serve = |record: &&&Row<Resource>| {
            (self.is_usable(record) || record.state == Phase::CREATE_IN_PROGRESS)
                && self.is_of_its_type(record)
        };
        self.records
            .iter()
            .filter(may_serve)
            .map(|record| record.id)
    }

    /// The record that has no object yet, if there is one.
    pub(crate) fn unstarted(&self) -> Option<&'a Row<Resource>> {
        let mut records = self.records.iter().copied();
        records.find(|record| record.state == Phase::INIT_COMPLETE)
    }

    /// `declined` have answered that they need replacement.
    pub(crate) fn route(
        &self,
        declined: &[ResourceId],
        is_equal: impl Fn(&ResourceValues) -> bool,
    ) -> Route<'a> {
        let is_external = self.definition.external_id.is_some();
        let open = || {
            self.candidates()
                .filter(|(record, _)| !declined.contains(&record.id))
        };
        for (record, values) in open() {
            let is_equal = is_external || is_equal(values);
            let is_stale = record.state == Phase::UPDATE_FAILED || values.is_outdated;
            // The original has the data, so changing it back is preferred to an equal newer object.
            if !is_equal && Some(record.id) != self.original {
                continue;
            }
            return if record.is_busy() {
                Route::Wait(record)
            } else if is_external || (is_equal && !is_stale) {
                Route::Keep(record, values)
            } else {
                Route::Update(record, values)
            };
        }
        // A delete in flight matters only to a create, which may need what that frees.
        let busy = || {
            self.records
                .iter()
                .copied()
                .filter(|record| record.is_busy())
        };
        if let Some(record) = busy().find(|record| record.state != Phase::DELETE_IN_PROGRESS) {
            return Route::Wait(record);
        }
        if let Some((record, values)) = open().next() {
            return Route::Update(record, values);
        }
        if let Some(record) = busy().next() {
            return Route::Wait(record);
        }
        match self.with_other_external_id() {
            Some(record) if declined.is_empty() && !self.is_rollback => Route::Refuse(record),
            _ => Route::Create(self.to_replace(declined)),
        }
    }

    /// The record for a type that the engine serves. It is never replaced for having failed.
    pub(crate) fn for_engine(&self, index_var: Option<&SmolStr>) -> Option<&'a Row<Resource>> {
        self.records.iter().copied().find(|record| {
            let nested = self.view.peek::<NestedStack>(&record.id);
            record.notes.kind == self.definition.kind
                && record.notes.owner == self.owner
                && !self.is_marked(record)
                && self.view.peek::<ResourceValues>(&record.id).is_some()
                && index_var
                    .zip(nested.and_then(|it| it.index_var.as_ref()))
                    .is_none_or(|(new, old)| new == old)
        })
    }

    fn is_of_its_type(&self, record: &Resource) -> bool {
        *record.resolved() == self.definition.resource_type
            && record.notes.kind == self.definition.kind
    }

    /// A mark is for the next request, and no rollback is that.
    fn is_marked(&self, record: &Resource) -> bool {
        record.marked_for_replacement
            && !self.is_rollback
            && record.notes.marked_in < self.first_traversal
    }

    fn is_usable(&self, record: &Resource) -> bool {
        record.is_created()
            && !record.missing
            && !self.is_marked(record)
            && record.notes.owner == self.owner
    }

    fn healthy(&self) -> impl Iterator<Item = (&'a Row<Resource>, &'a Row<ResourceValues>)> {
        let healthy = self.records.iter().filter(|record| self.is_usable(record));
        healthy.filter_map(|record| Some((*record, self.view.peek(&record.id)?)))
    }

    /// An id whose check failed may be a mistake, so it can be corrected.
    fn with_other_external_id(&self) -> Option<&'a Row<Resource>> {
        let found = self.healthy().find(|(record, values)| {
            values.external_id() != self.definition.external_id.as_ref()
                && !(values.is_external && record.state == Phase::CHECK_FAILED)
        });
        found.map(|(record, _)| record)
    }

    pub(crate) fn to_replace(&self, declined: &[ResourceId]) -> Option<&'a Row<Resource>> {
        let stored = |id: Option<&ResourceId>| self.view.peek::<Resource>(id?);
        let started = || {
            self.records
                .iter()
                .copied()
                .filter(|r| r.state != Phase::INIT_COMPLETE)
        };
        stored(declined.first())
            .or_else(|| started().find(|record| record.is_created()))
            .or_else(|| started().next())
            .or_else(|| stored(self.unstarted()?.replaces.as_ref()))
    }
}
