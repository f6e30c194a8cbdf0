//! Applies the gate's decisions to the leftovers, once the template is reached.

use std::collections::BTreeSet;
use std::mem;

use smol_str::format_smolstr;

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::gate::{self, Fate, Hold, Permit};
use crate::stack::converge::traversal::{Traversal, failure_reason};
use crate::stack::model::{
    Creating, Member, Object, Policy, Presence, RunStage, Users, referred, short_name,
};
use crate::stack::template::Kind;
use crate::stack::{
    Action, ActionKind, DeletionPolicy, ObjectId, Operation, Phase, Resource, ResourceId, data,
};
use crate::store::Row;

pub(crate) const RETAINED: &str = "retained";
pub(crate) const TAKEN_OVER: &str = "another record has its object";
pub(crate) const ASSUMED: &str = "retained, since its deletion_policy cannot be evaluated";

impl Traversal<'_, '_> {
    /// Disposes of the leftovers that can go, and ends the request when no more can.
    pub(crate) fn clean_up(&mut self) -> Result<(), Error> {
        let is_clean =
            self.request.run.stage == RunStage::Reached && self.plan_deletes()?.is_empty();
        if self.dispose_of_released()? {
            return Ok(());
        }
        // No action is left. Each remaining leftover is held for good, is part of a cycle, or has a
        // delete that failed earlier.
        let mut left = if is_clean {
            Vec::new()
        } else {
            self.plan_deletes()?
        };
        if !left.is_empty() {
            self.cut_cycles(&left)?;
            if self.dispose_of_released()? {
                return Ok(());
            }
            self.request.run.stage = RunStage::DeletingAgain;
            // Retry the oldest failure first, so that every failed delete gets a turn.
            left.sort_by_key(|record| {
                Some(Object::of(self.tx, &record.id)?.last_change.next_action)
            });
            (self.released).extend(left.iter().map(|record| record.object()));
            if self.dispose_of_released()? {
                return Ok(());
            }
            left = self.leftovers();
        }
        match self.preview {
            Some(_) => Ok(()),
            None => self.finish_cleanup(&left),
        }
    }

    /// The live records that serve no name, oldest first.
    pub(crate) fn leftovers(&self) -> Vec<Row<Resource>> {
        let mut serving = Vec::from_iter(self.members().filter_map(|member| member.serving));
        serving.sort_unstable();
        let mut serving = serving.into_iter().peekable();
        let records = self.records().filter(|record| {
            while serving.next_if(|id| *id < record.id).is_some() {}
            record.is_live() && serving.peek() != Some(&record.id)
        });
        records.cloned().collect()
    }

    /// Finds the remaining uses of the leftovers, and queues each leftover for the gate. Returns
    /// the leftovers.
    fn plan_deletes(&mut self) -> Result<Vec<Row<Resource>>, Error> {
        self.request.run.stage = self.request.run.stage.max(RunStage::Deleting);
        self.request.run.creating.clear();
        let mut leftovers = self.leftovers();
        if leftovers.is_empty() {
            return Ok(leftovers);
        }
        self.drop_aliases(&mut leftovers)?;
        for record in (leftovers.iter()).filter(|record| record.notes.kind != Kind::Host) {
            // Owners and values only pass uses on. The uses that matter are also held by their
            // users and their contents.
            self.release_uses_of(&record.id)?;
        }
        self.hold_literal_ids(&leftovers)?;
        self.note_creates_in_flight();
        (self.released).extend(leftovers.iter().map(|record| record.object()));
        let queued = Action::queued(self.tx, &self.stack.id);
        (self.reconsidered).extend(queued.filter_map(|action| action.deletes));
        self.reconsider_deletes().map(|()| leftovers)
    }

    /// Ends the idle leftovers whose objects serve a name through another record, as after a
    /// rename.
    fn drop_aliases(&mut self, leftovers: &mut Vec<Row<Resource>>) -> Result<(), Error> {
        let objects = leftovers.iter().map(|record| record.object());
        let is_shared = |id: &ObjectId| Resource::of_object(self.tx, *id).nth(1).is_some();
        let shared = BTreeSet::from_iter(objects.filter(is_shared));
        for &id in &shared {
            let records = Resource::of_object(self.tx, id).cloned();
            let (serving, aliases): (Vec<_>, Vec<_>) =
                records.partition(|record| record.is_serving(self.tx));
            let Some(survivor) = serving.first() else {
                continue;
            };
            let policy = Object::get(self.tx, id).map(|row| gate::policy_in_force(self.tx, row));
            for alias in aliases.iter().filter(|alias| !alias.is_busy()) {
                self.end_record(Resource::clone(alias), TAKEN_OVER)?;
            }
            // An alias may have been the last to write to the object, and its policy no longer
            // applies. So the surviving name must be checked again.
            self.mark_object_dirty(id);
            self.apply_record_policy(survivor)?;
            // An object that the host retained through its owner stays retained under its new name.
            if policy.is_some_and(Policy::is_by_host) {
                Object::change(self.tx, id, |object| object.policy = Policy::BY_HOST)?;
            }
        }
        if !shared.is_empty() {
            *leftovers = self.leftovers();
        }
        Ok(())
    }

    fn note_creates_in_flight(&mut self) {
        let view = &**self.tx;
        for create in Action::creating(view, self.stack.id) {
            let is_kept = Object::of(view, &create.resource).is_some_and(|object| {
                self.request.spares(object.created_in)
                    || gate::policy_in_force(view, object).in_force() == DeletionPolicy::Retain
            });
            let of_type = (self.request.run.creating).entry(create.resource_type.clone());
            let creating = of_type.or_insert(Creating::ToDelete);
            if is_kept {
                *creating = Creating::ToKeep;
            }
        }
    }

    /// Asks the gate about each released object. Returns whether the stack then has an action to
    /// wait for.
    fn dispose_of_released(&mut self) -> Result<bool, Error> {
        while let Some(object) = self.released.pop_front() {
            self.dispose_of(object)?;
        }
        Ok(Action::any_of(self.tx, &self.stack.id))
    }

    fn dispose_of(&mut self, id: ObjectId) -> Result<(), Error> {
        let view = &**self.tx;
        let record = Resource::of_object(view, id).next();
        let Some(record) = record.filter(|_| Action::deleting(view, id).is_none()) else {
            return Ok(());
        };
        let reason = match gate::fate(view, &self.request, record) {
            Fate::Delete(permit) => {
                let has_failed = Resource::of_object(view, id)
                    .any(|record| record.state == Phase::DELETE_FAILED);
                // One object that cannot be deleted must not fail the stack before the others have
                // gone.
                return match has_failed && self.request.run.stage < RunStage::DeletingAgain {
                    true => Ok(()),
                    false => self.queue_delete(&permit),
                };
            }
            Fate::Hold(Hold::Contents) if record.state != Phase::DELETE_IN_PROGRESS => {
                let owner = Resource::clone(record);
                return (self.enter_record(owner, Phase::DELETE_IN_PROGRESS, "")).map(drop);
            }
            Fate::Hold(_) => return Ok(()),
            Fate::Retain { is_assumed: false } => RETAINED,
            Fate::Retain { is_assumed: true } => {
                if self.request.run.remark.is_empty() {
                    let name = short_name(&record.name);
                    self.request.run.remark = format_smolstr!("an object of {name:?} is {ASSUMED}");
                }
                ASSUMED
            }
            Fate::Forget => match Object::get(view, id).map(|object| object.presence) {
                Some(Presence::Missing) => "it is missing",
                Some(Presence::Gone) => TAKEN_OVER,
                _ => "",
            },
        };
        let records = Vec::from_iter(Resource::of_object(view, id).map(|row| Resource::clone(row)));
        (records.into_iter()).try_for_each(|record| self.end_record(record, reason))
    }

    pub(crate) fn queue_delete(&mut self, permit: &Permit) -> Result<(), Error> {
        let action = Action::delete(self.tx, &self.stack, permit)?;
        self.queue(action)
    }

    /// Withdraws the unclaimed deletes that the gate no longer permits.
    pub(crate) fn reconsider_deletes(&mut self) -> Result<(), Error> {
        // In this stage `plan_deletes` is about to run, and reconsiders every queued delete.
        (self.reconsidered).retain(|_| self.request.run.stage != RunStage::Reached);
        for object in mem::take(&mut self.reconsidered) {
            let queued =
                Action::deleting(self.tx, object).filter(|delete| delete.claimed_at.is_none());
            if let Some(delete) = queued.cloned()
                && !matches!(self.fate_of(&delete.resource)?, Fate::Delete(_))
            {
                self.withdraw_delete(&delete)?;
            }
        }
        Ok(())
    }

    /// Asks the gate about a record. Saves the pending set first, because the gate reads stored
    /// rows.
    pub(crate) fn fate_of(&mut self, record: &ResourceId) -> Result<Fate, Error> {
        self.pending.save(self.tx)?;
        let record = referred(self.tx, record)?;
        Ok(gate::fate(self.tx, &self.request, &record))
    }

    /// Removes a delete that was never claimed, and reruns the cleanup or the update node that
    /// queued it.
    pub(crate) fn withdraw_delete(&mut self, delete: &Action) -> Result<(), Error> {
        data::erase::<Action>(self.tx, &delete.id)?;
        queue::leave_line_if_idle(self.tx, &delete.stack)?;
        match self.request.is_reached() {
            true => self.released.extend(delete.deletes),
            false => (self.ready).extend(Member::of(self.tx, delete.stack, &delete.name).cloned()),
        }
        self.unblock(delete)
    }

    /// Ends the request. `left` holds the records that cleanup could not remove.
    fn finish_cleanup<'r>(&mut self, left: &'r [Row<Resource>]) -> Result<(), Error> {
        let (view, mut users) = (&**self.tx, Users::new(self.tx));
        let adopted = |record| match gate::fate(view, &self.request, record) {
            Fate::Hold(Hold::Adopted(by)) => Some((record, format!("stack {by:?} has adopted it"))),
            _ => None,
        };
        let used = |record: &'r Row<Resource>| {
            let user = users.find(record, |user| user.is_serving(view))?;
            Some((record, format!("{:?} holds its id", short_name(&user.name))))
        };
        let kept = (left.iter().find_map(adopted)).or_else(|| left.iter().find_map(used));
        match (left.first(), kept) {
            (Some(first), kept) if self.request.state.operation == Operation::Delete => {
                let (record, why) = kept.unwrap_or((first, "it is still in use".into()));
                self.fail(failure_reason(ActionKind::Delete, &record.name, why))
            }
            (_, Some((record, why))) => {
                let name = short_name(&record.name);
                self.complete(format!("an object of {name:?} is kept, since {why}").into())
            }
            (_, None) => self.complete(self.request.run.remark.clone()),
        }
    }
}
