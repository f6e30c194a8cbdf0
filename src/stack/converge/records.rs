//! Creates records, changes their states and ends them, and logs the events.

use std::fmt::Display;

use crate::Error;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::model::{Member, TemplateItem, UseNode, owned_by, referred};
use crate::stack::template::Definition;
use crate::stack::{
    ActionKind, ObjectId, Phase, Progress, Resource, ResourceId, StackEvent, StackLimits,
};
use crate::store::{Record, Row};
use crate::text::bounded;

impl Traversal<'_, '_> {
    /// Builds a record for the current template. The record has no object and is not stored yet.
    pub(super) fn new_record(&mut self, definition: &Definition) -> Result<Resource, Error> {
        let template = (self.stack.template).ok_or_else(|| self.stack.refuse("update"))?;
        self.request.run.records += 1;
        let owner = Member::serving_owner(self.tx, self.stack.id, &definition.name);
        Resource::new(self.tx, self.stack.id, template, owner, definition)
    }

    /// Chooses `unstarted`, or else a new record, to serve a member in place of `replaced`. The
    /// caller must store the record.
    pub(super) fn successor(
        &mut self,
        member: &Member,
        unstarted: Option<&Resource>,
        replaced: Option<&Resource>,
    ) -> Result<Resource, Error> {
        let mut record = match unstarted {
            Some(record) => record.clone(),
            None => self.new_record(&member.definition)?,
        };
        record.redefine(self.tx, &member.definition);
        record.template = self.stack.template.unwrap_or(record.template);
        record.notes.owner = Member::serving_owner(self.tx, member.stack, member.name());
        record.replaces = replaced.map(|old| old.id);
        if let Some(old) = replaced {
            let replaced_by = Some(record.id);
            (self.tx).modify(&old.id, |old: &mut Resource| old.replaced_by = replaced_by)?;
        }
        self.set_serving(member, record.id).map(|()| record)
    }

    /// Makes `record` the one that serves the member.
    pub(super) fn set_serving(&mut self, member: &Member, record: ResourceId) -> Result<(), Error> {
        let mut chosen = Member::clone(&*referred(self.tx, &member.key())?);
        if chosen.serving.replace(record) == Some(record) {
            return Ok(());
        }
        Member::set(self.tx, &self.stack, member.name(), Some(chosen))
    }

    /// Marks dirty every name that has a record of the object.
    pub(super) fn mark_object_dirty(&mut self, object: ObjectId) {
        let records = Resource::of_object(self.tx, object);
        for name in Vec::from_iter(records.map(|record| record.name.clone())) {
            self.mark_dirty(&name);
        }
    }

    /// Stores a record in a new state, and returns the number of the event that was logged.
    pub(super) fn enter_record(
        &mut self,
        mut record: Resource,
        state: Phase,
        reason: &str,
    ) -> Result<u64, Error> {
        (record.state, record.reason, record.updated_at) = (state, reason.into(), self.tx.now());
        let event = StackEvent::of_record(&record);
        self.tx.write(record)?;
        self.log(event)
    }

    /// Ends a record. The objects that it used, and its owner, may then be free to go.
    pub(super) fn end_record(&mut self, record: Resource, reason: &str) -> Result<(), Error> {
        self.release_uses_of(&record.id)?;
        self.released.extend(record.notes.owner.map(ObjectId));
        match record.state {
            Phase::INIT_COMPLETE => self.tx.erase::<Resource>(&record.id).map(drop),
            _ => (self.enter_record(record, Phase::DELETE_COMPLETE, reason)).map(drop),
        }
    }

    pub(crate) fn release_uses_of(&mut self, record: &ResourceId) -> Result<(), Error> {
        let held = UseNode::held_by(self.tx, *record).map(|node| node.id);
        self.release_uses(held.collect())
    }

    /// Fails a member's node without issuing an action, and shows the reason on the member's
    /// record.
    pub(super) fn fail_record(
        &mut self,
        member: &Member,
        why: impl Display,
    ) -> Result<NodeStep, Error> {
        let serving = referred::<Member>(self.tx, &member.key())?.serving;
        let record = serving.and_then(|id| self.tx.get::<Resource>(&id));
        let record = record.filter(|record| !record.is_busy());
        let kind = match &record {
            Some(record) if record.is_created() => ActionKind::Update,
            _ => ActionKind::Create,
        };
        let can_show = |row: &Row<Resource>| row.is_created() || row.state == Phase::INIT_COMPLETE;
        let why = why.to_string();
        if let Some(record) = record.filter(can_show) {
            let state = kind.operation().at(Progress::Failed);
            self.enter_record(Resource::clone(&record), state, &bounded(&why))?;
        }
        Ok(NodeStep::Failed(kind, why))
    }

    /// Appends an event, drops the oldest events beyond the limit, and returns the new event's
    /// number.
    pub(super) fn log(&mut self, mut event: StackEvent) -> Result<u64, Error> {
        if self.preview.is_some() {
            return Ok(0);
        }
        let stack = self.stack.id;
        let sequence = self.next_event.unwrap_or_else(|| {
            let newest = owned_by::<StackEvent, _, _>(self.tx, &stack).next_back();
            newest.map_or(0, |event| event.sequence.saturating_add(1))
        });
        (event.sequence, self.next_event) = (sequence, Some(sequence.saturating_add(1)));
        self.tx.write(event)?;
        let limit = (self.tx.setting::<StackLimits>()).events_for(self.request.run.records);
        let mut stale = sequence.checked_sub(limit);
        while let Some(oldest) = stale {
            let erased = self.tx.erase::<StackEvent>(&(stack, oldest))?;
            stale = erased.and(oldest.checked_sub(1));
        }
        Ok(sequence)
    }
}
