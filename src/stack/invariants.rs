//! What must hold of stacks, their records and their actions.

use std::collections::BTreeSet;

use smol_str::ToSmolStr;

use super::converge::{Precedence, Tombstone, UpdateNode};
use super::data::UseCount;
use super::model::held::IdList;
use super::model::nested::NestedStack;
use super::model::request::Request;
use super::model::requirements::Requirements;
use super::model::secrecy::secrets::Secrets;
use super::model::template::items::{Output, Previous, Submission};
use super::model::template::member::Member;
use super::model::template::slots::{SetKind, SlotRow, SlotSet};
use super::template::owned::owner_of;
use super::{
    Action, Phase, Progress, Resource, ResourceId, ResourceValues, Stack, StackEvent, StackId,
    TIMEOUT,
};
use crate::store::{Audit, Record, View};
use crate::work::Due;

pub(crate) fn audit(view: &View, audit: &mut Audit) {
    progress(view, audit);
    templates(view, audit);
    of_stacks::<Request>(view, audit, |stack| *stack);
    of_stacks::<Secrets>(view, audit, |stack| *stack);
    of_stacks::<Member>(view, audit, |key| key.0);
    of_stacks::<Output>(view, audit, |key| key.0);
    of_stacks::<Previous<Member>>(view, audit, |key| key.0);
    of_stacks::<Previous<Output>>(view, audit, |key| key.0);
    of_stacks::<SlotRow>(view, audit, |key| key.0.0);
    of_stacks::<UpdateNode>(view, audit, |key| key.0);
    of_stacks::<Precedence>(view, audit, |key| key.0);
    of_stacks::<Tombstone>(view, audit, |key| key.0);
    of_records::<ResourceValues>(view, audit);
    of_records::<NestedStack>(view, audit);
    for row in view.rows::<Requirements>() {
        let has_subject = view.peek::<Resource>(&row.resource).is_some()
            || view.peek::<IdList>(&row.resource).is_some();
        audit.require::<Requirements>(
            row,
            has_subject,
            "it goes with its record, or its list of ids",
        );
    }
    for list in view.rows::<IdList>() {
        audit.require::<IdList>(list, is_live(view, &list.stack), "it goes with its stack");
    }
    for event in view.rows::<StackEvent>() {
        let has_stack = view.peek::<Stack>(event.stack()).is_some();
        audit.require::<StackEvent>(event, has_stack, "its stack exists");
    }
    UseCount::default()
        .add::<Action>(view)
        .add::<NestedStack>(view)
        .add::<ResourceValues>(view)
        .add::<Member>(view)
        .add::<Previous<Member>>(view)
        .add::<Output>(view)
        .add::<Previous<Output>>(view)
        .add::<Submission>(view)
        .audit(view, audit);
}

fn is_live(view: &View, stack: &StackId) -> bool {
    view.peek::<Stack>(stack)
        .is_some_and(|it| it.deletion.is_none())
}

fn of_stacks<R: Record>(view: &View, audit: &mut Audit, stack: fn(&R::Key) -> StackId) {
    for row in view.rows::<R>() {
        audit.require::<R>(
            row,
            is_live(view, &stack(&row.key())),
            "it goes with its stack",
        );
    }
}

fn of_records<R: Record<Key = ResourceId>>(view: &View, audit: &mut Audit) {
    for row in view.rows::<R>() {
        let has_record = view.peek::<Resource>(&row.key()).is_some();
        audit.require::<R>(row, has_record, "it goes with its record");
    }
}

fn progress(view: &View, audit: &mut Audit) {
    let (mut working, mut acted_on) = (BTreeSet::new(), BTreeSet::new());
    for action in view.rows::<Action>() {
        let mut require = |holds, rule| audit.require::<Action>(action, holds, rule);
        let record = view.peek::<Resource>(&action.resource);
        require(
            record.is_some_and(|it| it.stack == action.stack),
            "its record exists",
        );
        working.insert(action.stack);
        if action.claimed_at.is_some() {
            require(
                acted_on.insert(action.resource),
                "no other action is in flight on its record",
            );
        } else {
            let stack = view.peek::<Stack>(&action.stack);
            require(
                stack.is_some_and(|it| it.state.is_in_progress()),
                "it is queued only while its stack is in progress",
            );
        }
    }
    for record in view.rows::<Resource>() {
        let mut require = |holds, rule| audit.require::<Resource>(record, holds, rule);
        require(is_live(view, &record.stack), "it goes with its stack");
        let is_busy = record.state.is_in_progress() && !record.notes.kind.is_owner();
        require(
            is_busy == acted_on.contains(&record.id),
            "it is in progress just while an action on it is in flight",
        );
        let owner = record.notes.owner.map(|it| view.peek::<Resource>(&it));
        require(
            owner.is_none_or(|it| it.is_some()),
            "the owner of its nested stack is listed",
        );
    }
    for stack in view.rows::<Stack>() {
        let mut require = |holds, rule| audit.require::<Stack>(stack, holds, rule);
        let (has_work, progress) = (working.contains(&stack.id), stack.state.progress);
        require(
            progress != Progress::InProgress || has_work,
            "a stack in progress has an action to wait for",
        );
        require(
            progress != Progress::Complete || !has_work,
            "a complete stack has no action",
        );
        require(
            stack.deletion.is_some() == (stack.state == Phase::DELETE_COMPLETE),
            "it is among the deleted just when its delete is complete",
        );
        let timeout = view.peek::<Due>(&(TIMEOUT.into(), stack.id.to_smolstr()));
        require(
            timeout.is_none() || progress == Progress::InProgress,
            "it can time out only while in progress",
        );
    }
}

fn templates(view: &View, audit: &mut Audit) {
    for member in view.rows::<Member>() {
        let has_request = view.peek::<Request>(&member.stack).is_some();
        audit.require::<Member>(member, has_request, "its stack has a request");
        // A member is brought up to date only once a request reaches it, or first its owner.
        let unsettled = SlotSet::of(member.stack, SetKind::Unsettled);
        let serves = |id| match view.peek::<Resource>(&id) {
            Some(record) => record.stack == member.stack && record.name == *member.name(),
            None => unsettled.contains(view, member.slot) || owner_of(member.name()).is_some(),
        };
        audit.require::<Member>(
            member,
            member.serving.is_none_or(serves),
            "the record that serves it has its name",
        );
    }
    for stack in view
        .rows::<Request>()
        .filter_map(|it| view.peek::<Stack>(&it.stack))
    {
        let is_stored = stack
            .template
            .is_none_or(|it| view.peek::<Submission>(&it).is_some());
        audit.require::<Stack>(stack, is_stored, "its template is stored");
    }
    let templates = view.rows::<Stack>().filter(|it| it.deletion.is_none());
    let used = BTreeSet::from_iter(templates.flat_map(|it| [it.template, it.previous_template]));
    for submission in view.rows::<Submission>() {
        let is_used = used.contains(&Some(submission.key()));
        audit.require::<Submission>(
            submission,
            is_used,
            "a stack is on it, or can go back to it",
        );
    }
}
