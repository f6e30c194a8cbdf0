//! Chooses which of a name's records will serve it.

use std::cmp::Reverse;

use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::stack::model::{Member, NestedStack, Object, Request, TemplateItem};
use crate::stack::template::Definition;
use crate::stack::{Phase, Resource, ResourceId};
use crate::store::{Row, View};

/// The next thing to do for a name.
pub(super) enum Route {
    /// An action of an earlier traversal is in flight on this record, and its result matters.
    Wait(ResourceId),
    Keep(Row<Resource>, Row<Object>),
    Update(Row<Resource>, Row<Object>),
    /// Create or adopt an object, replacing the given record if there is one.
    Create(Option<Row<Resource>>),
    /// Fail, because an existing record has a different `external_id`.
    Refuse,
}

/// The live records of a name, the most favoured first.
pub(crate) struct Candidates<'a> {
    view: &'a View,
    definition: &'a Definition,
    records: SmallVec<[&'a Row<Resource>; 2]>,
    /// The record that served the template which the stack is going back to.
    original: Option<ResourceId>,
    /// The record that serves the member's owner. Records that belong to another owner cannot serve
    /// the member.
    owner: Option<ResourceId>,
    request: &'a Request,
}

impl<'a> Candidates<'a> {
    pub(crate) fn of(view: &'a View, request: &'a Request, member: &'a Member) -> Self {
        let (stack, name, is_rollback) = (member.stack, member.name(), request.is_rollback());
        let mut records: SmallVec<[_; 2]> = Resource::named(view, stack, name).collect();
        let mut original = None;
        if records.len() > 1 {
            // In a rollback, the current members are already the original ones.
            let previous = Member::previous(view, stack, name).filter(|_| !is_rollback);
            original = (previous.unwrap_or(member).serving).filter(|_| request.run.is_going_back);
            let replaced = member.record(view).and_then(|record| record.replaces);
            let favoured = [original, member.serving, replaced];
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
            owner: Member::serving_owner(view, stack, name),
            request,
        }
    }

    /// The records that could serve the definition, at the cost of an update at most.
    pub(crate) fn eligible(&self) -> impl Iterator<Item = (&'a Row<Resource>, &'a Row<Object>)> {
        self.healthy().filter(|(record, object)| {
            (&object.resource_type, object.kind)
                == (&self.definition.resource_type, self.definition.kind)
                && external_id(record, object) == self.definition.external_id.as_ref()
        })
    }

    /// The record that has no object yet, if there is one.
    pub(crate) fn unstarted(&self) -> Option<&'a Row<Resource>> {
        let mut records = self.records.iter().copied();
        records.find(|record| record.state == Phase::INIT_COMPLETE)
    }

    /// Decides the next step. `declined` lists the records whose updates were answered with "needs
    /// replacement".
    pub(super) fn route(
        &self,
        declined: &[ResourceId],
        is_equal: impl Fn(&Object) -> bool,
    ) -> Route {
        let is_external = self.definition.external_id.is_some();
        let open = || (self.eligible()).filter(|(record, _)| !declined.contains(&record.id));
        for (record, object) in open() {
            let is_equal = is_external || is_equal(object);
            // The original object has the data, so changing it back is better than keeping a newer
            // object that already matches.
            if !is_equal && Some(record.id) != self.original {
                continue;
            }
            return if record.is_busy() {
                Route::Wait(record.id)
            } else if is_external || (is_equal && !is_stale(record, object)) {
                Route::Keep(record.clone(), object.clone())
            } else {
                Route::Update(record.clone(), object.clone())
            };
        }
        // Only a create waits for a delete in flight, because it may need what the delete frees.
        let busy = || self.records.iter().filter(|record| record.is_busy());
        if let Some(record) = busy().find(|record| record.state != Phase::DELETE_IN_PROGRESS) {
            return Route::Wait(record.id);
        }
        if let Some((record, object)) = open().next() {
            return Route::Update(record.clone(), object.clone());
        }
        if let Some(record) = busy().next() {
            return Route::Wait(record.id);
        }
        match self.has_other_external_id() && declined.is_empty() && !self.request.is_rollback() {
            true => Route::Refuse,
            false => Route::Create(self.to_replace(declined).cloned()),
        }
    }

    /// Finds the record to reuse for a type that the engine serves. A failure never causes such a
    /// record to be replaced.
    pub(crate) fn for_engine(&self, index_var: Option<&SmolStr>) -> Option<&'a Row<Resource>> {
        self.records.iter().copied().find(|record| {
            let nested = self.view.peek::<NestedStack>(&record.id);
            record.notes.kind == self.definition.kind
                && record.notes.owner == self.owner
                && !self.is_marked(record)
                && Object::get(self.view, record.object()).is_some()
                && index_var
                    .zip(nested.and_then(|nested| nested.index_var.as_ref()))
                    .is_none_or(|(new, old)| new == old)
        })
    }

    /// Whether this request must replace a marked record. A mark applies from the next request on,
    /// and never to a rollback.
    fn is_marked(&self, record: &Resource) -> bool {
        record.marked_for_replacement
            && !self.request.is_rollback()
            && record.notes.marked_in < self.request.first_traversal
    }

    fn healthy(&self) -> impl Iterator<Item = (&'a Row<Resource>, &'a Row<Object>)> {
        let usable = self.records.iter().filter(|record| {
            record.is_created()
                && !record.missing
                && !self.is_marked(record)
                && record.notes.owner == self.owner
        });
        let objects = usable.filter_map(|row| Some((*row, Object::get(self.view, row.object())?)));
        objects.filter(|(_, object)| object.may_exist())
    }

    /// Whether a record has a different `external_id`. An id whose check failed is ignored, so that
    /// a mistyped id can be corrected.
    fn has_other_external_id(&self) -> bool {
        self.healthy().any(|(record, object)| {
            external_id(record, object) != self.definition.external_id.as_ref()
                && !(record.notes.is_external && record.state == Phase::CHECK_FAILED)
        })
    }

    pub(crate) fn to_replace(&self, declined: &[ResourceId]) -> Option<&'a Row<Resource>> {
        let stored = |id: Option<&ResourceId>| self.view.peek::<Resource>(id?);
        let records = || self.records.iter().copied();
        let started = || records().filter(|record| record.state != Phase::INIT_COMPLETE);
        stored(declined.first())
            .or_else(|| started().find(|record| record.is_created()))
            .or_else(|| started().next())
            .or_else(|| stored(self.unstarted()?.replaces.as_ref()))
    }
}

/// Whether a record gets an update even if its values are unchanged.
pub(crate) fn is_stale(record: &Resource, object: &Object) -> bool {
    record.state == Phase::UPDATE_FAILED || object.is_outdated || object.is_half_updated
}

fn external_id<'a>(record: &Resource, object: &'a Object) -> Option<&'a SmolStr> {
    (object.physical_id.as_ref()).filter(|_| record.notes.is_external)
}
