//! Checks the invariants of stacks, records and actions.

use std::collections::BTreeSet;

use smol_str::ToSmolStr;

use super::converge::gate::{self, Fate, Hold};
use super::data::RefCountAudit;
use super::model::{
    Member, MemberIds, NestedStack, Object, Output, Presence, Previous, Request, Secret, SetKind,
    SlotRow, SlotSet, SourcePiece, Submission, UpdateNode, UseNode,
};
use super::template::owner_of;
use super::{
    Action, ActionKind, Phase, Progress, Resource, ResourceId, Stack, StackEvent, StackId, TIMEOUT,
    upgrade,
};
use crate::store::{Audit, Record, View};
use crate::work::Due;

pub(crate) fn audit(view: &View, audit: &mut Audit) {
    let view = match upgrade::current(view) {
        Ok(view) => view,
        Err(error) => {
            return audit.note(
                Stack::TABLE,
                &(),
                format!("it can be upgraded, but: {error}"),
            );
        }
    };
    progress(view, audit);
    templates(view, audit);
    objects(view, audit);
    deletes(view, audit);
    of_stacks::<Request>(view, audit, |stack| *stack);
    of_stacks::<Secret>(view, audit, |key| key.0);
    of_stacks::<Member>(view, audit, |key| key.0);
    of_stacks::<Output>(view, audit, |key| key.0);
    of_stacks::<Previous<Member>>(view, audit, |key| key.0);
    of_stacks::<Previous<Output>>(view, audit, |key| key.0);
    of_stacks::<SourcePiece>(view, audit, |key| key.0);
    of_stacks::<Previous<SourcePiece>>(view, audit, |key| key.0);
    of_stacks::<SlotRow>(view, audit, |key| key.0.0);
    of_stacks::<UpdateNode>(view, audit, |key| key.0);
    of_records::<NestedStack>(view, audit, |owner| *owner);
    of_records::<MemberIds>(view, audit, |key| key.0);
    for event in view.rows::<StackEvent>() {
        let has_stack = view.peek::<Stack>(event.stack()).is_some();
        audit.require::<StackEvent>(event, has_stack, "its stack exists");
    }
    RefCountAudit::default()
        .add::<Action>(view)
        .add::<NestedStack>(view)
        .add::<Object>(view)
        .add::<UpdateNode>(view)
        .add::<Member>(view)
        .add::<Previous<Member>>(view)
        .add::<Output>(view)
        .add::<Previous<Output>>(view)
        .add::<Submission>(view)
        .audit(view, audit);
}

fn is_live(view: &View, stack: &StackId) -> bool {
    view.peek::<Stack>(stack)
        .is_some_and(|stack| stack.deletion.is_none())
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

fn of_records<R: Record>(view: &View, audit: &mut Audit, record: fn(&R::Key) -> ResourceId) {
    for row in view.rows::<R>() {
        let has_record = view.peek::<Resource>(&record(&row.key())).is_some();
        audit.require::<R>(row, has_record, "it goes with its record");
    }
}

fn objects(view: &View, audit: &mut Audit) {
    let listed = BTreeSet::from_iter(view.rows::<Resource>().map(|record| record.object()));
    let mut names = BTreeSet::new();
    for object in view.rows::<Object>() {
        let mut require = |holds, rule| audit.require::<Object>(object, holds, rule);
        require(
            object.stack.is_some_and(|stack| is_live(view, &stack)),
            "it goes with its stack",
        );
        require(
            listed.contains(&object.id) || object.presence == Presence::Gone,
            "it goes with its record",
        );
        let name = object
            .physical_id
            .as_ref()
            .filter(|_| object.is_host_served());
        require(
            name.is_none_or(|id| names.insert((object.stack, &object.resource_type, id))),
            "no other object of its stack has its type and physical id",
        );
    }
    for record in view.rows::<Resource>().filter(|record| record.is_live()) {
        let needs_one = record.is_created() || record.is_busy();
        let has_one = Object::get(view, record.object()).is_some();
        audit.require::<Resource>(record, has_one || !needs_one, "its object is stored");
    }
    for node in view.rows::<UseNode>() {
        let mut require = |holds, rule| audit.require::<UseNode>(node, holds, rule);
        let record = ResourceId::row_numbered::<Resource>(view, node.id.0);
        require(
            match node.is_held {
                true => record.is_some_and(|record| record.is_live()),
                false => UseNode::above(view, node.id).next().is_some(),
            },
            "a live record holds it, or another node leads to it",
        );
        let mut targets = node.edges.iter().map(|(target, _)| target);
        require(
            targets.all(|id| id.2 == 0 || view.peek::<UseNode>(id).is_some()),
            "its edges lead to nodes",
        );
    }
}

/// Checks that the gate permits every queued delete. Holds that depend on other stacks, other
/// claims or nodes yet to run are allowed, because the claim checks them.
fn deletes(view: &View, audit: &mut Audit) {
    let deletes = view
        .rows::<Action>()
        .filter(|action| action.kind() == ActionKind::Delete);
    for delete in deletes.filter(|delete| delete.claimed_at.is_none()) {
        let asked = view
            .peek::<Request>(&delete.stack)
            .zip(view.peek::<Resource>(&delete.resource));
        let is_permitted =
            asked.is_some_and(
                |(request, record)| match gate::fate(view, request, record) {
                    Fate::Delete(_) | Fate::Hold(Hold::Adopted(_)) => true,
                    Fate::Hold(Hold::Creating | Hold::Serves | Hold::Busy(_)) => {
                        !request.is_reached()
                    }
                    _ => false,
                },
            );
        audit.require::<Action>(
            delete,
            is_permitted,
            "the gate permits a delete that is queued",
        );
    }
}

fn progress(view: &View, audit: &mut Audit) {
    let (mut working, mut acted_on) = (BTreeSet::new(), BTreeSet::new());
    for action in view.rows::<Action>() {
        let mut require = |holds, rule| audit.require::<Action>(action, holds, rule);
        let record = view.peek::<Resource>(&action.resource);
        require(
            record.is_some_and(|record| record.stack == action.stack),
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
                stack.is_some_and(|stack| stack.state.is_in_progress()),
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
        let owner = record.notes.owner.map(|id| view.peek::<Resource>(&id));
        require(
            owner.is_none_or(|owner| owner.is_some()),
            "the owner of its nested stack is listed",
        );
    }
    for stack in view.rows::<Stack>() {
        let mut require = |holds, rule| audit.require::<Stack>(stack, holds, rule);
        let is_paused = view.lookup(UpdateNode::PAUSED, &stack.id).next().is_some();
        let (has_work, progress) = (
            working.contains(&stack.id) || is_paused,
            stack.state.progress,
        );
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
        // A member may point at a removed record until a request reaches the member, or reaches its
        // owner first.
        let is_in = |set| SlotSet::of(member.stack, set).contains(view, member.slot);
        let serves = |id| match view.peek::<Resource>(&id) {
            Some(record) => record.stack == member.stack && record.name == *member.name(),
            None => {
                is_in(SetKind::Dirty)
                    || is_in(SetKind::Pending)
                    || owner_of(member.name()).is_some()
            }
        };
        audit.require::<Member>(
            member,
            member.serving.is_none_or(serves),
            "the record that serves it has its name",
        );
    }
    for stack in view
        .rows::<Request>()
        .filter_map(|request| view.peek::<Stack>(&request.stack))
    {
        let is_stored = stack
            .template
            .is_none_or(|id| view.peek::<Submission>(&id).is_some());
        audit.require::<Stack>(stack, is_stored, "its template is stored");
    }
    let templates = view
        .rows::<Stack>()
        .filter(|stack| stack.deletion.is_none());
    let used =
        BTreeSet::from_iter(templates.flat_map(|stack| [stack.template, stack.previous_template]));
    for submission in view.rows::<Submission>() {
        let is_used = used.contains(&Some(submission.key()));
        audit.require::<Submission>(
            submission,
            is_used,
            "a stack is on it, or can go back to it",
        );
    }
}
