//! Ready-made watchers for stacks, and the builder's stack settings.

use super::{State, StateBuilder};
use crate::stack::{Action, ActionBackoff, Resource, Stack, StackId, StackLimits};
use crate::watch::{Subscription, Watcher};
use crate::work::Backoff;

/// # Watchers: stacks
impl State {
    /// Watches one [`Stack`] row, which changes when a request begins or ends. A nested stack has
    /// no row of its own, so its id watches the root's row.
    pub fn watch_stack(&self, id: &StackId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Stack>(view, view.root_of(id)))
    }

    /// Watches the [`Resource`] records of a whole tree as they are added, changed and removed.
    /// `stack` may be any stack in the tree.
    pub fn watch_resources(&self, stack: &StackId) -> Watcher {
        self.watch_built_in(|view| {
            Subscription::value(view, Resource::BY_STACK, view.root_of(stack))
        })
    }

    /// Wakes a worker whenever an [`Action`] is queued, claimed or withdrawn. The watcher's rows
    /// are the actions that wait to be claimed, and they print and serialize without their values.
    ///
    /// A worker that [claims](crate::Transaction::claim_actions) after each event misses no action.
    /// The first event comes at once, and a claim that leaves actions in the queue causes another
    /// event.
    ///
    /// ```
    /// use orchstate::{ResourceSpec, StackSpec, State, Template};
    ///
    /// let state = State::new();
    /// let mut work = state.watch_actions();
    /// work.recv()?;
    /// assert!(work.try_recv()?.is_none());
    ///
    /// let template = Template::new().resource("web", ResourceSpec::new("Server"));
    /// state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
    /// work.recv()?;
    /// assert_eq!(state.transact(|tx| tx.claim_actions(10))?.len(), 1);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    pub fn watch_actions(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Action::QUEUED))
    }
}

impl StateBuilder {
    /// Sets how long an action waits after a [retry](crate::Outcome::retry) or the end of its
    /// lease, and after how many attempts the action fails. The default is [`Backoff::DEFAULT`].
    pub fn action_backoff(mut self, backoff: Backoff) -> Self {
        self.schema.set(ActionBackoff(backoff));
        self
    }

    /// Sets how large stacks may be, and how much of their history is kept.
    pub fn stack_limits(mut self, limits: StackLimits) -> Self {
        self.schema.set(limits);
        self
    }
}
