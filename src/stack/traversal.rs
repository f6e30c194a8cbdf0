//! Starting, advancing and ending the traversal that takes a stack to its template.

use std::collections::VecDeque;

use smol_str::{SmolStr, ToSmolStr};

use super::id::TemplateId;
use super::plan::{self, Node, NodeId, Successors};
use super::step::{self, Step};
use super::stored::StoredTemplate;
use super::{Operation, Progress, Stack, StackEvent, TIMEOUT};
use super::{erase_owned, owned_by, purge, queue};
use crate::Error;
use crate::store::Transaction;

/// A stack, for as long as one operation works on it. Nothing here outlives that operation.
pub(super) struct Traversal<'t, 'a> {
    pub(super) tx: &'t mut Transaction<'a>,
    pub(super) stack: Stack,
    /// The nodes whose count has reached 0. A queue, as a chain can be too long for recursion.
    ready: VecDeque<NodeId>,
}

impl<'t, 'a> Traversal<'t, 'a> {
    pub(super) fn new(tx: &'t mut Transaction<'a>, stack: &Stack) -> Self {
        let (stack, ready) = (stack.clone(), VecDeque::new());
        Self { tx, stack, ready }
    }

    /// Supersedes the running traversal, if any, with one to `template`.
    pub(super) fn start(
        &mut self,
        operation: Operation,
        template: Option<TemplateId>,
        reason: SmolStr,
    ) -> Result<(), Error> {
        self.stop()?;
        let stack = &mut self.stack;
        stack.previous_template = std::mem::replace(&mut stack.template, template);
        stack.traversal = stack.traversal.wrapping_add(1);
        if let Some(stored) = template.and_then(|id| self.tx.peek::<StoredTemplate>(&id)) {
            stack.description = stored.description.clone();
        }
        let deadline = stack.timeout.map(|timeout| self.tx.now() + timeout);
        (self.tx).set_deadline(TIMEOUT, &stack.id.to_smolstr(), deadline)?;
        stack.state.operation = operation;
        self.enter(Progress::InProgress, reason)?;
        self.ready = plan::lay_out(self.tx, &self.stack)?.into();
        purge::templates(self.tx, &self.stack)
    }

    /// Starts a traversal back to the template before this one.
    pub(super) fn roll_back(&mut self, reason: SmolStr) -> Result<(), Error> {
        self.start(Operation::Rollback, self.stack.previous_template, reason)
    }

    /// Runs every node that can run, and completes the stack if none is left.
    pub(super) fn advance(mut self) -> Result<(), Error> {
        while let Some(node) = self.ready.pop_front() {
            let step = step::run(self.tx, &self.stack, &node)?;
            self.follow(node, step)?;
        }
        let mut nodes = owned_by::<Node, _, _>(self.tx, &self.stack.id);
        let is_finished = self.stack.state.is_in_progress() && nodes.next().is_none();
        drop(nodes);
        if is_finished { self.complete() } else { Ok(()) }
    }

    /// Acts on what became of a node.
    pub(super) fn follow(&mut self, node: NodeId, step: Step) -> Result<(), Error> {
        match step {
            Step::Queued => Ok(()),
            Step::Failed(reason) => self.fail(reason),
            Step::Done => {
                let key = (self.stack.id, node);
                self.tx.erase::<Node>(&key)?;
                let row = self.tx.erase::<Successors>(&key)?;
                let mut successors = row.iter().flat_map(|row| &row.successors);
                successors.try_for_each(|successor| self.release(successor.clone()))
            }
        }
    }

    /// Counts off one of the things that a node waits for.
    pub(super) fn release(&mut self, id: NodeId) -> Result<(), Error> {
        let stack = self.stack.id;
        let node = self.tx.peek::<Node>(&(stack, id.clone()));
        let Some(waiting) = node.and_then(|node| node.waiting.checked_sub(1)) else {
            return Ok(());
        };
        self.ready.extend((waiting == 0).then(|| id.clone()));
        self.tx.write(Node { stack, id, waiting })
    }

    /// Fails the stack, and rolls it back if the request asked for that.
    pub(super) fn fail(&mut self, reason: SmolStr) -> Result<(), Error> {
        self.cancel(reason.clone())?;
        let operation = self.stack.state.operation;
        if self.stack.rollback && matches!(operation, Operation::Create | Operation::Update) {
            return self.roll_back(reason);
        }
        purge::records(self.tx, &self.stack)?;
        purge::templates(self.tx, &self.stack)
    }

    /// Fails the stack, and no more.
    pub(super) fn cancel(&mut self, reason: SmolStr) -> Result<(), Error> {
        self.stop()?;
        self.enter(Progress::Failed, reason)
    }

    fn complete(mut self) -> Result<(), Error> {
        self.stop()?;
        self.stack.previous_template = None;
        if self.stack.state.operation == Operation::Delete {
            self.stack.deletion = Some(self.tx.issue(purge::DELETIONS)?);
        }
        self.enter(Progress::Complete, self.stack.reason.clone())?;
        purge::records(self.tx, &self.stack)?;
        purge::templates(self.tx, &self.stack)?;
        purge::deleted_stacks(self.tx)
    }

    /// Leaves nothing of the running traversal but its actions in flight.
    fn stop(&mut self) -> Result<(), Error> {
        let stack = &self.stack.id;
        self.ready.clear();
        erase_owned::<Node, _, _>(self.tx, stack)?;
        erase_owned::<Successors, _, _>(self.tx, stack)?;
        queue::withdraw(self.tx, stack)?;
        self.tx.set_deadline(TIMEOUT, &stack.to_smolstr(), None)
    }

    fn enter(&mut self, progress: Progress, reason: SmolStr) -> Result<(), Error> {
        let stack = &mut self.stack;
        (stack.state.progress, stack.reason) = (progress, reason);
        stack.updated_at = self.tx.now();
        StackEvent::of_stack(stack).append(self.tx)?;
        self.tx.write(stack.clone())
    }
}
