//! Applies an action's outcome to its record, its object and its uses.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::action::ActionResult::{self, *};
use crate::stack::action::{ACTIONS, Answer};
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::{self, Data, DataMap};
use crate::stack::model::{LastChange, Member, Object, Presence, Secret, WithheldReason, referred};
use crate::stack::template::Secrecy;
use crate::stack::{Action, ActionKind, Phase, Progress, Resource};
use crate::store::View;
use crate::text::{bounded, cut};

pub(crate) const MISSING: &str = "its object is missing";

/// How many bytes of a failure's public summary are kept.
const SUMMARY_BYTES: usize = 256;

impl Traversal<'_, '_> {
    /// Ends an action and stores its outcome. `is_own` says whether the action's traversal is still
    /// running.
    pub(super) fn store_answer(
        &mut self,
        action: &Action,
        answer: &mut Answer,
        is_own: bool,
    ) -> Result<(), Error> {
        ACTIONS.forget(self.tx, &action.id)?;
        self.tx.erase::<Action>(&action.id)?;
        let record = Resource::clone(&*referred(self.tx, &action.resource)?);
        if !is_own || action.kind() == ActionKind::Check {
            self.mark_dirty(&record.name);
        }
        if (action.kind(), &answer.result) == (ActionKind::Create, &DeleteFirst) {
            self.release_uses_of(&record.id)?;
            data::erase::<Object>(self.tx, &record.id)?;
            let reason = "an old object must be deleted first";
            self.enter_record(record, Phase::INIT_COMPLETE, reason)?;
        } else {
            self.store_result(action, answer, record, is_own)?;
        }
        // Release the action's values last, so that the values it shares with the object stay
        // stored.
        data::release(self.tx, action)
    }

    fn store_result(
        &mut self,
        action: &Action,
        answer: &mut Answer,
        mut record: Resource,
        is_own: bool,
    ) -> Result<(), Error> {
        let mut object = Object::clone(&*record.object_row(self.tx)?);
        if action.kind() == ActionKind::Create {
            object.inputs = action.inputs.clone();
            object = self.identify(&mut record, object, answer.physical_id.take(), action.id)?;
        }
        object.secrecy = object.secrecy.max(secrecy_of(self.tx, action, is_own));
        match answer.attributes.take() {
            Some(attributes) => object.attributes.extend(attributes),
            None => object.attributes = DataMap::new(Data::Unknown),
        }
        let is_lost = self.change_object(action, &answer.result, &mut record, &mut object, is_own);
        let (id, secrecy) = (object.id, object.secrecy);
        object.was_lost |=
            is_lost && (object.presence != Presence::Gone || !self.request.is_reached());
        self.request.has_losses |= object.was_lost;
        data::write(self.tx, object)?;
        match answer.result {
            Created | Updated => self.keep_newest_uses(&record.id, id.into())?,
            _ if may_be_half_done(action, &answer.result) => {}
            // The object was left untouched.
            NeedsReplacement | DeleteFirst | Missing => {
                self.release_uses(Vec::from_iter(action.attempt.added_use))?;
            }
            _ => {}
        }
        if is_lost {
            self.outdate_readers(id)?;
        }
        self.store_record_state(action, answer, record, secrecy)
    }

    /// Applies a result to the object and its record. Returns whether the object no longer exists.
    fn change_object(
        &self,
        action: &Action,
        result: &ActionResult,
        record: &mut Resource,
        object: &mut Object,
        is_own: bool,
    ) -> bool {
        let view = &**self.tx;
        let is_seen = matches!(result, Created | Updated | Checked);
        object.has_all_attributes |= is_seen && action.attributes_read.includes_all();
        if may_be_half_done(action, result) {
            object.add_attempt(&action.inputs);
            object.is_half_updated |= action.kind() == ActionKind::Update;
        }
        match (result, action.kind()) {
            (Created | Updated, _) => {
                // If two actions overlapped, there is no way to know which reached the object last.
                let last = object.last_change;
                let may_differ = last.overlaps(action.id)
                    && last.traversal != action.traversal
                    && object.inputs != action.inputs;
                // Only an action of this traversal is sure to have run after the object became
                // outdated.
                object.is_outdated = may_differ || (object.is_outdated && !is_own);
                (object.inputs, object.is_unevaluated) =
                    (action.inputs.clone(), action.is_unevaluated);
                (object.attempted, object.is_half_updated) = (Vec::new(), false);
                let late = (!is_own).then_some(action.traversal);
                object.policy = object.policy_after(view, record, action.deletion_policy(), late);
                record.deletion_policy = action.deletion_policy();
            }
            (Failed(_), ActionKind::Create | ActionKind::Update) => {}
            (Failed(_), ActionKind::Delete) => object.presence = Presence::Doubtful,
            // A create reported this object after the delete began, so the object may exist.
            (Deleted, _) if object.presence == Presence::Doubtful => {}
            (Deleted, _) => object.presence = Presence::Gone,
            (Missing, _) if object.presence != Presence::Gone => {
                // Another record may have made the object again since the host looked.
                let mut others = Resource::of_object(view, object.id).rev();
                let is_in_doubt = others.any(|other| other.id != record.id && !other.missing);
                object.presence = match is_in_doubt {
                    true => Presence::Doubtful,
                    false => Presence::Missing,
                };
            }
            (Checked, _) => {
                let is_sure = is_own && Action::deleting(view, object.id).is_none();
                if object.presence == Presence::Missing
                    || (object.presence == Presence::Doubtful && is_sure)
                {
                    object.presence = Presence::Present;
                }
                record.missing = false;
                return false;
            }
            (Missing, _) => {}
            _ => return false,
        }
        record.missing |= *result == Missing;
        if matches!(action.kind(), ActionKind::Create | ActionKind::Update) && !record.missing {
            (record.template, record.description) = (action.template, action.description.clone());
        }
        object.last_change = LastChange::by(view, action);
        matches!(result, Deleted | Missing)
    }

    fn store_record_state(
        &mut self,
        action: &Action,
        answer: &mut Answer,
        record: Resource,
        secrecy: Secrecy,
    ) -> Result<(), Error> {
        let (progress, reason) = match &answer.result {
            Deleted => return self.end_record(record, ""),
            Checked if action.follows_failure => (Progress::Failed, "its last update failed"),
            Created | Updated | Checked => (Progress::Complete, ""),
            NeedsReplacement | DeleteFirst => (Progress::Complete, "needs replacement"),
            Missing => (Progress::Failed, MISSING),
            Failed(reason) | Retry { reason, .. } => (Progress::Failed, &**reason),
        };
        // The record stays `UPDATE_FAILED` until an update succeeds.
        let state = match action.follows_failure && answer.result != Updated {
            true => Phase::UPDATE_FAILED,
            false => action.kind().operation().at(progress),
        };
        if let Failed(_) = answer.result {
            let reason = (reason, answer.summary.take());
            return (self.enter_with_reason(record, state, reason, secrecy)).map(drop);
        }
        self.enter_record(record, state, reason).map(drop)
    }

    /// Writes the reason for a failed attempt to the record, which stays in progress. Returns the
    /// reason as [`enter_with_reason`](Self::enter_with_reason) does.
    pub(super) fn store_setback(
        &mut self,
        action: &Action,
        reason: (&str, Option<SmolStr>),
        is_own: bool,
    ) -> Result<SmolStr, Error> {
        let record = Resource::clone(&*referred(self.tx, &action.resource)?);
        let stored = Object::get(self.tx, record.object()).map(|object| object.secrecy);
        let secrecy = secrecy_of(self.tx, action, is_own).max(stored.unwrap_or_default());
        let state = record.state;
        self.enter_with_reason(record, state, reason, secrecy)
    }

    /// Moves a record to `state` with the host's reason, which is masked or withheld as `secrecy`
    /// requires. Returns the text to store: the masked reason, or the full text of a withheld one.
    fn enter_with_reason(
        &mut self,
        record: Resource,
        state: Phase,
        (reason, summary): (&str, Option<SmolStr>),
        secrecy: Secrecy,
    ) -> Result<SmolStr, Error> {
        let (stack, resource) = (record.stack, record.id);
        if secrecy == Secrecy::None {
            let masked = Secret::mask_reason(self.tx, stack, reason);
            return self.enter_record(record, state, &masked).map(|_| masked);
        }
        let summary = summary.map(|summary| Secret::mask_id(self.tx, stack, &bounded(&summary)));
        let summary = summary.map(|summary| cut(&summary, SUMMARY_BYTES));
        let notice = WithheldReason::notice(resource, summary.as_deref());
        let withheld = WithheldReason {
            stack,
            resource,
            sequence: self.enter_record(record, state, &notice)?,
            text: bounded(reason),
            summary,
        };
        let text = withheld.text.clone();
        withheld.add(self.tx).map(|()| text)
    }
}

/// Whether an action that did not succeed may have given its object some of its values. A host that
/// declines an update speaks only for that attempt, and not for an earlier one that went unanswered.
fn may_be_half_done(action: &Action, result: &ActionResult) -> bool {
    match (result, action.kind()) {
        (Failed(_), ActionKind::Create | ActionKind::Update) => true,
        (NeedsReplacement | DeleteFirst, ActionKind::Update) => action.attempt.was_unanswered,
        _ => false,
    }
}

/// The secrecy of an action, including secrets that were declared after it was queued.
fn secrecy_of(view: &View, action: &Action, is_own: bool) -> Secrecy {
    let is_secret = |path: &SmolStr| {
        let records = Resource::named(view, action.stack, path);
        let mut objects = records.filter_map(|record| Object::get(view, record.object()));
        objects.any(|object| object.secrecy != Secrecy::None)
    };
    // A parameter may have been declared hidden while the action was in flight.
    let member = (!is_own).then(|| Member::of(view, action.stack, &action.name));
    let is_hidden_since = member.flatten().is_some_and(|member| {
        let mut references = member.definition.references();
        references.any(|(path, reads_attribute)| reads_attribute && is_secret(path))
    });
    let mut names = action.attributes_read.names();
    match is_hidden_since || names.any(|name| Secret::has(view, action.stack, name)) {
        true => action.secrecy.max(Secrecy::Values),
        false => action.secrecy,
    }
}
