//! Starting, advancing and ending a traversal.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::cleanup::purge;
use crate::stack::converge::update::node::{Step, UpdateNode};
use crate::stack::format1;
use crate::stack::model::request::Request;
use crate::stack::model::rows::{erase_owned, owned_by, referred};
use crate::stack::model::secrecy::secrets::Secrets;
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::template::Budget;
use crate::stack::template::owned::owner_of;
use crate::stack::{Action, ActionKind, Operation, Phase, Progress};
use crate::stack::{ResourceId, Stack, StackEvent, StackId, StackLimits};
use crate::store::{Row, Transaction};
use crate::work::Period;

/// The kind of a stack's deadline, whose subject is the stack's id.
pub(crate) const TIMEOUT: &str = "stack";

/// A node with more dependencies than this counts them down, since looking at all of them as each
/// is done would be quadratic.
const FEW_DEPENDENCIES: usize = 16;

/// A stack, for as long as one operation works on it. That must end with [`advance`](Self::advance).
pub(crate) struct Traversal<'t, 'a> {
    pub(crate) tx: &'t mut Transaction<'a>,
    pub(crate) stack: Stack,
    pub(crate) request: Request,
    pub(in crate::stack::converge) pending: SlotSet,
    /// Only listings read it, during a rollback.
    pub(in crate::stack::converge) moved: SlotSet,
    /// The update nodes that can run. A queue, as a chain can be too long for recursion.
    pub(in crate::stack::converge) ready: VecDeque<Row<Member>>,
    /// The counts that have changed, of nodes with many dependencies.
    waiting: BTreeMap<SmolStr, usize>,
    /// The leftovers that may have become free to go.
    pub(in crate::stack::converge) released: VecDeque<ResourceId>,
    /// The owners that have been opened with nothing changed, and whose rows do not show it yet.
    pub(in crate::stack::converge) unannounced: BTreeSet<ResourceId>,
    /// Those of the nested stacks that have been opened, which are stored together.
    pub(in crate::stack::converge) new_secrets: BTreeSet<SmolStr>,
}

impl<'t, 'a> Traversal<'t, 'a> {
    pub(in crate::stack::converge) fn new(
        tx: &'t mut Transaction<'a>,
        stack: Stack,
        request: Request,
    ) -> Self {
        Self {
            tx,
            pending: SlotSet::of(stack.id, SetKind::Pending),
            moved: SlotSet::of(stack.id, SetKind::Moved),
            stack,
            request,
            ready: VecDeque::new(),
            waiting: BTreeMap::new(),
            released: VecDeque::new(),
            unannounced: BTreeSet::new(),
            new_secrets: BTreeSet::new(),
        }
    }

    /// Opens a stack. `what` names the request, to refuse it if the stack is deleted.
    pub(crate) fn open(
        tx: &'t mut Transaction<'a>,
        id: &StackId,
        what: &'static str,
    ) -> Result<Self, Error> {
        Self::upgrade(tx, id)?;
        let stack = Stack::clone(&*tx.root_stack(id)?);
        let request = tx.get::<Request>(id).ok_or_else(|| stack.refuse(what))?;
        Ok(Self::new(tx, stack, Request::clone(&request)))
    }

    /// If a stack is still in format 1, converts it and queues its unclaimed work anew. It tells
    /// whether it was.
    pub(in crate::stack::converge) fn upgrade(
        tx: &mut Transaction<'_>,
        id: &StackId,
    ) -> Result<bool, Error> {
        let stack = tx.root_stack(id)?;
        if !format1::has(tx, &stack) {
            return Ok(false);
        }
        let request = format1::convert(tx, &stack)?;
        let mut traversal = Traversal::new(tx, Stack::clone(&*referred(tx, id)?), request);
        let (view, own) = (&*traversal.tx, stack.traversal);
        let running = view.lookup(Action::IN_FLIGHT, id);
        let running = running.filter(|a| a.traversal == own && a.kind != ActionKind::Delete);
        let running: BTreeSet<_> = running.map(|action| &action.name).collect();
        let ready = traversal
            .unblocked()
            .filter(|member| !running.contains(member.name()));
        traversal.ready = ready.cloned().collect();
        traversal.advance().map(|()| true)
    }

    /// Supersedes whatever is running with a traversal to the current template, for `request`.
    pub(in crate::stack::converge) fn start(&mut self, request: Request) -> Result<(), Error> {
        self.supersede(request.state, request.reason.clone())?;
        let before = std::mem::replace(&mut self.request, request);
        self.request.tree.is_counted = before.tree.is_counted;
        self.request.tree.last_update = match before.is_update() && before.is_reached {
            true => before.first_traversal,
            false => before.tree.last_update,
        };
        let stack = &self.stack;
        let deadline = stack
            .timeout
            .map(|timeout| Period::new(self.tx.now(), timeout));
        (self.tx).set_due(TIMEOUT, &stack.id.to_smolstr(), deadline)?;
        self.find_pending()
    }

    /// Gives a node to each member that is unsettled, and to all that depend on one.
    fn find_pending(&mut self) -> Result<(), Error> {
        let id = self.stack.id;
        let busy = self
            .tx
            .lookup(Action::IN_FLIGHT, &id)
            .map(|action| action.name.clone());
        for name in busy.collect::<Vec<_>>() {
            Member::unsettle(self.tx, id, &name)?;
        }
        self.pending.clear(self.tx)?;
        let (view, unsettled) = (&*self.tx, SlotSet::of(id, SetKind::Unsettled));
        let found =
            owned_by::<Member, _, _>(view, &id).filter(|it| unsettled.contains(view, it.slot));
        Member::add_with_dependents(view, found.collect(), &mut self.pending);
        self.ready = self.unblocked().cloned().collect();
        Ok(())
    }

    /// The root's members that are pending, and whose dependencies are not.
    fn unblocked(&self) -> impl Iterator<Item = &Row<Member>> {
        let is_pending = |member: &Row<Member>| self.pending.contains(self.tx, member.slot);
        Member::of_one_stack(self.tx, self.stack.id, &SmolStr::default()).filter(move |member| {
            is_pending(member) && !member.dependencies(self.tx).any(is_pending)
        })
    }

    /// Takes the next traversal number, so that the actions in flight are of an earlier one.
    pub(in crate::stack::converge) fn supersede(
        &mut self,
        state: Phase,
        reason: SmolStr,
    ) -> Result<(), Error> {
        self.stack.traversal = self.next_number();
        self.enter(state, reason)
    }

    pub(in crate::stack::converge) fn next_number(&self) -> u64 {
        self.stack.traversal.saturating_add(1)
    }

    /// Runs everything that can run, and completes the stack if nothing is left.
    pub(crate) fn advance(mut self) -> Result<(), Error> {
        while self.stack.state.is_in_progress()
            && let Some(member) = self.ready.pop_front()
        {
            let unsettled = SlotSet::of(member.stack, SetKind::Unsettled);
            let step = match unsettled.contains(self.tx, member.slot) {
                true => self.run(&member)?,
                false => Step::Done,
            };
            self.follow(&member, step)?;
        }
        self.pending.save(self.tx)?;
        if self.stack.state == Phase::CHECK_IN_PROGRESS {
            self.end_check_if_idle()?;
        } else if self.stack.state.is_in_progress() && self.pending.is_empty(self.tx) {
            let is_just_reached = !std::mem::replace(&mut self.request.is_reached, true);
            if let Some(note) = self.clean_up(is_just_reached)? {
                self.complete(note)?;
            }
        }
        self.save()
    }

    /// Acts on what became of an update node.
    pub(in crate::stack::converge) fn follow(
        &mut self,
        member: &Member,
        step: Step,
    ) -> Result<(), Error> {
        match step {
            Step::Waiting => {}
            Step::Failed(reason) => self.fail(reason)?,
            Step::Done => {
                member.pass_on_change(self.tx)?;
                self.finish(member);
                self.count_down_owner(member)?;
            }
        }
        Ok(())
    }

    fn count_down_owner(&mut self, member: &Member) -> Result<(), Error> {
        let Some(path) = owner_of(member.name()) else {
            return Ok(());
        };
        let owner = referred::<Member>(self.tx, &(member.stack, path.into()))?;
        UpdateNode::note(self.tx, &owner, |notes| {
            if let Some(inside) = &mut notes.inside {
                inside.running = inside.running.saturating_sub(1);
                self.ready
                    .extend((inside.running == 0).then(|| owner.clone()));
            }
        })
    }

    /// Runs `work` on what is left of the limit of bytes for this traversal.
    pub(in crate::stack::converge) fn within_budget<T>(
        &mut self,
        work: impl FnOnce(&Self, &mut Budget) -> T,
    ) -> T {
        let mut budget = Budget::new(self.tx.setting::<StackLimits>().template_bytes);
        budget.spent = self.request.tree.spent;
        let result = work(self, &mut budget);
        self.request.tree.spent = budget.spent;
        result
    }

    pub(in crate::stack::converge) fn save_secrets(&mut self) -> Result<(), Error> {
        Secrets::add(
            self.tx,
            self.stack.id,
            std::mem::take(&mut self.new_secrets),
        )
    }

    fn finish(&mut self, member: &Member) {
        let view = &*self.tx;
        self.pending.remove(view, member.slot);
        if self.request.is_rollback() {
            self.moved.remove(view, member.slot);
        }
        let is_pending = |member: &&Row<Member>| self.pending.contains(view, member.slot);
        for dependent in member.dependents(view) {
            let mut awaited = dependent.dependencies(view).filter(is_pending);
            let is_ready = match dependent.definition.requires.len() {
                0 | 1 => true,
                2..=FEW_DEPENDENCIES => awaited.next().is_none(),
                _ => {
                    let name = dependent.name();
                    let before = self.waiting.get(name).copied();
                    let before = before.or_else(|| UpdateNode::notes(view, dependent).waiting);
                    let left = before.map_or_else(|| awaited.count(), |n| n.saturating_sub(1));
                    self.waiting.insert(name.clone(), left);
                    left == 0
                }
            };
            self.ready.extend(is_ready.then(|| dependent.clone()));
        }
    }

    /// Has an update node run again once an action on `record` is reported.
    pub(in crate::stack::converge) fn block(
        &mut self,
        member: &Member,
        record: ResourceId,
    ) -> Result<Step, Error> {
        UpdateNode::note(self.tx, member, |notes| notes.blocked_on = Some(record))?;
        Ok(Step::Waiting)
    }

    pub(in crate::stack::converge) fn unblock(&mut self, record: &ResourceId) -> Result<(), Error> {
        let blocked = self.tx.lookup(UpdateNode::BY_BLOCKER, record);
        let blocked = blocked.filter_map(|node| Member::of(self.tx, self.stack.id, &node.name));
        for member in blocked.cloned().collect::<Vec<_>>() {
            UpdateNode::note(self.tx, &member, |notes| notes.blocked_on = None)?;
            self.ready.push_back(member);
        }
        Ok(())
    }

    /// Fails the request, and rolls it back if it asked for that and has deleted nothing.
    pub(in crate::stack::converge) fn fail(&mut self, reason: SmolStr) -> Result<(), Error> {
        self.end(Progress::Failed, reason.clone())?;
        if self.stack.rollback && !self.request.is_reached && !self.request.is_rollback() {
            return self.roll_back(reason);
        }
        purge::records(self.tx, &self.stack.id)
    }

    /// Ends the request, and no more.
    pub(in crate::stack::converge) fn end(
        &mut self,
        progress: Progress,
        reason: SmolStr,
    ) -> Result<(), Error> {
        (self.request.state.progress, self.request.reason) = (progress, reason);
        self.enter(self.request.state, self.request.reason.clone())
    }

    /// `note` tells of any leftovers that stay.
    fn complete(&mut self, note: SmolStr) -> Result<(), Error> {
        let reason = match self.request.is_rollback() {
            true => self.request.reason.clone(),
            false => self.forget_previous().map(|()| note)?,
        };
        if self.request.state.operation == Operation::Delete {
            for set in [SetKind::Unsettled, SetKind::Changed] {
                SlotSet::of(self.stack.id, set).clear(self.tx)?;
            }
            self.stack.deletion = Some(self.tx.issue(purge::DELETIONS)?);
        }
        self.end(Progress::Complete, reason)?;
        purge::records(self.tx, &self.stack.id)?;
        // What a rollback has spared may hold those of a nested stack that has gone back.
        if !self.request.is_rollback() {
            Secrets::purge(self.tx, &self.stack)?;
        }
        purge::deleted_stack(self.tx, &self.stack)
    }

    /// Stores the stack in a new state. Of what was running, only the actions in flight are left.
    pub(in crate::stack::converge) fn enter(
        &mut self,
        state: Phase,
        reason: SmolStr,
    ) -> Result<(), Error> {
        self.ready.clear();
        self.waiting.clear();
        self.released.clear();
        self.save_secrets()?;
        self.give_up_retries()?;
        self.interrupt_owners(state, &reason)?;
        let stack = &mut self.stack;
        erase_owned::<UpdateNode, _, _>(self.tx, &stack.id)?;
        Precedence::clear(self.tx, &stack.id)?;
        queue::withdraw(self.tx, &stack.id)?;
        (self.tx).set_due(TIMEOUT, &stack.id.to_smolstr(), None)?;
        (stack.state, stack.reason, stack.updated_at) = (state, reason, self.tx.now());
        StackEvent::of_stack(stack).append(self.tx)?;
        self.tx.write(stack.clone())
    }

    fn save(mut self) -> Result<(), Error> {
        self.announce_owners()?;
        self.save_secrets()?;
        if self.request.is_rollback() {
            self.moved.save(self.tx)?;
        }
        for (name, left) in &self.waiting {
            let member = referred::<Member>(self.tx, &(self.stack.id, name.clone()))?;
            let left = Some(*left).filter(|left| *left > 0);
            UpdateNode::note(self.tx, &member, |notes| notes.waiting = left)?;
        }
        match self.stack.deletion {
            Some(_) => self.tx.erase::<Request>(&self.stack.id).map(drop),
            None => self.tx.write(self.request),
        }
    }
}
