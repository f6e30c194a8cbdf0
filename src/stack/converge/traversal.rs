//! Running a stack's update nodes in the order of their dependencies.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::mem;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::model::{
    Member, NodeNotes, Request, RunStage, SetKind, SlotSet, UpdateNode, is_default, short_name,
};
use crate::stack::template::Budget;
use crate::stack::{
    Action, ActionKind, ObjectId, Phase, Resource, ResourceId, Stack, StackId, StackLimits, data,
};
use crate::store::{Row, Transaction};
use crate::text::bounded;

/// A node with more dependencies than this keeps a counter, because checking all of them whenever
/// one finishes would be quadratic.
const FEW_DEPENDENCIES: usize = 16;

/// The working state of a stack during one operation. Values that change many times in an operation
/// are buffered here, and written once by [`finish`](Self::finish).
pub(crate) struct Traversal<'t, 'a> {
    pub(crate) tx: &'t mut Transaction<'a>,
    pub(crate) stack: Stack,
    pub(crate) request: Request,
    pub(crate) pending: SlotSet,
    pub(crate) dirty: SlotSet,
    /// See [`SetKind::Moved`]. Only listings read this set, during a rollback.
    pub(super) moved: SlotSet,
    /// The update nodes that can run. They are queued because a chain can be too long for
    /// recursion.
    pub(crate) ready: VecDeque<Row<Member>>,
    /// The notes that have changed, by path.
    pub(super) nodes: BTreeMap<SmolStr, NodeNotes>,
    /// The objects that may have become free to go.
    pub(super) released: VecDeque<ObjectId>,
    /// The objects whose queued deletes the gate may no longer permit.
    pub(super) reconsidered: Vec<ObjectId>,
    /// The owners that opened unchanged, and have not yet been written as in progress.
    pub(super) unwritten_owners: BTreeSet<ResourceId>,
    /// The objects that have turned out to hold a secret.
    pub(super) newly_secret: BTreeSet<ObjectId>,
    pub(super) next_event: Option<u64>,
    /// Set only during a preview.
    pub(crate) preview: Option<Box<PreviewNotes>>,
}

/// What a traversal records during a preview, where values may be unknown and failures do not stop
/// it.
#[derive(Default)]
pub(crate) struct PreviewNotes {
    /// Why each of these members would fail the request.
    pub(crate) failures: BTreeMap<SmolStr, String>,
    /// The members for which every reference resolves to an unknown value.
    pub(crate) unreadable: BTreeSet<SmolStr>,
    /// For each member whose values are not all known, the first resource that they wait for.
    pub(crate) awaited: BTreeMap<SmolStr, SmolStr>,
}

/// The result of running an update node.
pub(crate) enum NodeStep {
    Done,
    /// The node waits for an action's report, or for the members of its nested stack.
    Waiting,
    /// The node failed. The fields are the kind of action that it attempted, and the reason.
    Failed(ActionKind, String),
}

/// Formats the reason for a stack that failed at a resource.
pub(super) fn failure_reason(kind: ActionKind, name: &str, reason: impl Display) -> SmolStr {
    let name = short_name(name);
    bounded(&format!("cannot {kind} resource {name:?}: {reason}"))
}

impl<'t, 'a> Traversal<'t, 'a> {
    pub(crate) fn new(tx: &'t mut Transaction<'a>, stack: Stack, request: Request) -> Self {
        Self {
            tx,
            pending: SlotSet::of(stack.id, SetKind::Pending),
            dirty: SlotSet::of(stack.id, SetKind::Dirty),
            moved: SlotSet::of(stack.id, SetKind::Moved),
            stack,
            request,
            ready: VecDeque::new(),
            nodes: BTreeMap::new(),
            released: VecDeque::new(),
            reconsidered: Vec::new(),
            unwritten_owners: BTreeSet::new(),
            newly_secret: BTreeSet::new(),
            next_event: None,
            preview: None,
        }
    }

    /// Loads a root stack. `verb` names the operation in the error for a deleted stack.
    pub(crate) fn load(
        tx: &'t mut Transaction<'a>,
        id: &StackId,
        verb: &'static str,
    ) -> Result<Self, Error> {
        let stack = Stack::clone(&*tx.root_stack(id)?);
        let request = tx.peek::<Request>(id).ok_or_else(|| stack.refuse(verb))?;
        let request = Request::clone(request);
        Ok(Self::new(tx, stack, request))
    }

    /// Runs every node that can run, and writes the buffered state.
    pub(crate) fn finish(mut self) -> Result<(), Error> {
        self.advance()?;
        self.write_open_owners()?;
        self.save_nodes()?;
        self.dirty.save(self.tx)?;
        self.moved.save(self.tx)?;
        match self.stack.deletion {
            Some(_) => self.tx.erase::<Request>(&self.stack.id).map(drop),
            None => self.tx.write(self.request),
        }
    }

    /// Runs everything that can run, and ends the request if nothing is left.
    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        self.reconsider_deletes()?;
        while self.stack.state.is_in_progress()
            && let Some(member) = self.ready.pop_front()
        {
            let step = self.run_node(&member)?;
            self.apply_step(&member, step)?;
            self.reconsider_deletes()?;
        }
        self.pending.save(self.tx)?;
        if self.stack.state == Phase::CHECK_IN_PROGRESS {
            return self.end_check_if_idle();
        }
        if !self.stack.state.is_in_progress() || !self.pending.is_empty(self.tx) {
            return Ok(());
        }
        if !self.request.is_reached() {
            self.request.run.stage = RunStage::Reached;
            self.release_possible_adoptions()?;
            self.reevaluate_policies()?;
        }
        self.clean_up()
    }

    /// Makes pending each member that is dirty or was left pending, along with its owners and all
    /// their dependents.
    pub(super) fn find_pending(&mut self) -> Result<(), Error> {
        let id = self.stack.id;
        let busy = self.tx.lookup(Action::IN_FLIGHT, &id);
        for name in Vec::from_iter(busy.map(|action| action.name.clone())) {
            self.mark_dirty(&name);
        }
        let members = self.members();
        let due = Vec::from_iter(members.filter(|member| self.is_due(member)).cloned());
        self.pending.clear(self.tx)?;
        self.dirty.clear(self.tx)?;
        self.make_pending(due);
        let free = Member::in_root(self.tx, id).filter(|member| self.is_ready(member));
        self.ready = free.cloned().collect();
        Ok(())
    }

    /// The records of the tree, oldest first.
    pub(super) fn records(&self) -> impl DoubleEndedIterator<Item = &Row<Resource>> {
        Resource::in_tree(self.tx, self.stack.id)
    }

    /// The members of the tree, by path.
    pub(super) fn members(&self) -> impl Iterator<Item = &Row<Member>> {
        Member::in_tree(self.tx, self.stack.id)
    }

    pub(crate) fn member(&self, path: &SmolStr) -> Option<&Row<Member>> {
        Member::of(self.tx, self.stack.id, path)
    }

    pub(super) fn is_due(&self, member: &Member) -> bool {
        self.is_pending(member) || self.dirty.contains(self.tx, member.slot)
    }

    pub(crate) fn is_pending(&self, member: &Member) -> bool {
        self.pending.contains(self.tx, member.slot)
    }

    pub(super) fn make_pending(&mut self, members: Vec<Row<Member>>) {
        let view = &**self.tx;
        let mut left = Vec::from_iter(&members);
        (left.iter()).for_each(|member| _ = self.pending.insert(view, member.slot));
        while let Some(member) = left.pop() {
            let owner = Member::owning(view, member.stack, member.name());
            let affected = member.dependents(view).chain(owner);
            left.extend(affected.filter(|next| self.pending.insert(view, next.slot)));
        }
    }

    /// Whether a member is pending and its dependencies are done.
    pub(crate) fn is_ready(&self, member: &Member) -> bool {
        self.is_pending(member)
            && !(member.dependencies(self.tx)).any(|other| self.is_pending(other))
    }

    /// Marks a name so that its node runs again: in this request if the node has yet to run, and
    /// otherwise in the next. Code that changes a definition, a record or an object outside that
    /// node must call this.
    pub(crate) fn mark_dirty(&mut self, name: &SmolStr) {
        if let Some(member) = Member::of(self.tx, self.stack.id, name) {
            self.dirty.insert(self.tx, member.slot);
        }
    }

    pub(super) fn apply_step(&mut self, member: &Member, step: NodeStep) -> Result<(), Error> {
        match (step, &mut self.preview) {
            (NodeStep::Waiting, _) => {}
            (NodeStep::Done, _) => self.finish_node(member),
            (NodeStep::Failed(_, why), Some(preview)) => {
                preview.failures.insert(member.name().clone(), why);
                self.skip_node(member);
                self.finish_node(member);
            }
            (NodeStep::Failed(kind, why), None) => {
                self.fail(failure_reason(kind, member.name(), why))?
            }
        }
        Ok(())
    }

    /// In a preview, skips a member and everything inside it.
    pub(super) fn skip_node(&mut self, member: &Member) {
        for inner in member.under(self.tx) {
            self.pending.remove(self.tx, inner.slot);
        }
        if let Some(preview) = &mut self.preview {
            preview.unreadable.insert(member.name().clone());
        }
    }

    fn finish_node(&mut self, member: &Member) {
        self.pending.remove(self.tx, member.slot);
        if self.request.is_rollback() {
            self.moved.remove(self.tx, member.slot);
        }
        let dependents = member.dependents(self.tx).cloned();
        for dependent in smallvec::SmallVec::<[_; 4]>::from_iter(dependents) {
            if self.count_down(&dependent) == 0 {
                self.ready.push_back(dependent);
            }
        }
        if let Some(owner) = Member::owning(self.tx, member.stack, member.name()).cloned()
            && let Some(inside) = &mut self.notes_mut(owner.name()).inside
        {
            inside.running = inside.running.saturating_sub(1);
            if inside.running == 0 {
                self.ready.push_back(owner);
            }
        }
    }

    /// Notes that one of a member's dependencies is done, and returns how many remain.
    fn count_down(&mut self, member: &Member) -> usize {
        let awaited = member.dependencies(self.tx);
        let awaited = awaited.filter(|dependency| self.is_pending(dependency));
        match member.definition.requires.len() {
            0 | 1 => return 0,
            2..=FEW_DEPENDENCIES => return awaited.count(),
            _ => {}
        }
        let before = self.notes(member.name()).waiting;
        let left = before.map_or_else(|| awaited.count(), |count| count.saturating_sub(1));
        self.notes_mut(member.name()).waiting = Some(left).filter(|left| *left > 0);
        left
    }

    pub(crate) fn notes(&self, name: &SmolStr) -> Cow<'_, NodeNotes> {
        let key = || (self.stack.id, name.clone());
        let stored = || self.tx.peek::<UpdateNode>(&key()).map(|node| &node.notes);
        (self.nodes.get(name).or_else(stored)).map_or_else(Cow::default, Cow::Borrowed)
    }

    pub(super) fn notes_mut(&mut self, name: &SmolStr) -> &mut NodeNotes {
        self.nodes.entry(name.clone()).or_insert_with(|| {
            let stored = self.tx.peek::<UpdateNode>(&(self.stack.id, name.clone()));
            stored.map(|node| node.notes.clone()).unwrap_or_default()
        })
    }

    pub(crate) fn save_nodes(&mut self) -> Result<(), Error> {
        let stack = self.stack.id;
        for (name, notes) in mem::take(&mut self.nodes) {
            match is_default(&notes) {
                true => drop(data::erase::<UpdateNode>(self.tx, &(stack, name))?),
                false => data::write(self.tx, UpdateNode { stack, name, notes })?,
            }
        }
        Ok(())
    }

    /// Blocks an update node until the action on `record` is over.
    pub(super) fn block(&mut self, member: &Member, record: ResourceId) -> NodeStep {
        self.notes_mut(member.name()).blocked_on = Some(record);
        NodeStep::Waiting
    }

    /// Wakes the nodes that waited for an action which is over.
    pub(super) fn unblock(&mut self, action: &Action) -> Result<(), Error> {
        self.save_nodes()?;
        let (view, stack) = (&**self.tx, self.stack.id);
        if view.count::<UpdateNode>() == 0 {
            return Ok(());
        }
        let creates = (stack, action.resource_type.clone());
        let are_creates_over = action.kind() == ActionKind::Create
            && view.lookup(Action::CREATING, &creates).next().is_none();
        let for_creates = are_creates_over.then(|| view.lookup(UpdateNode::BY_CREATES, &creates));
        let blocked = (view.lookup(UpdateNode::BY_BLOCKER, &(stack, action.resource)))
            .chain(for_creates.into_iter().flatten());
        let members = blocked.filter_map(|node| Member::of(view, stack, &node.name));
        for member in Vec::from_iter(members.cloned()) {
            let notes = self.notes_mut(member.name());
            (notes.blocked_on, notes.blocked_on_creates) = (None, None);
            self.ready.push_back(member);
        }
        Ok(())
    }

    /// Returns the traversal's remaining memory budget. The caller must store what it spends in
    /// `request.run.spent`.
    pub(super) fn budget(&self) -> Budget {
        let mut budget = Budget::new(self.tx.setting::<StackLimits>().template_bytes);
        budget.spent = self.request.run.spent;
        budget
    }
}
