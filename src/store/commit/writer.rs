//! The holder of the writer's lock, which commits, stages or encodes a transaction's writes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::entropy::{Entropy, RunId};
use super::publish::Publisher;

use crate::store::View;
use crate::store::outbox::{Confirmation, HeldBatches, Pipeline};
use crate::store::txn::Stamp;
use crate::store::{ChangeSet, Draft, Position, Refusal, Revision, Schema, StoreError};
use crate::sync::TurnGuard;

pub(super) type Journal = Box<dyn FnMut(&ChangeSet) -> Result<(), String> + Send>;

/// The parts of the store that writers use without the lock.
pub(super) struct Common {
    pub(super) publisher: Arc<Publisher>,
    pub(super) pipeline: Option<Arc<Pipeline>>,
    pub(super) schema: Arc<Schema>,

    pub(super) is_replica: bool,
}

impl Common {
    /// Refuses a thread that would wait for its own batch.
    #[inline]
    pub(super) fn check_no_batch_held(&self) -> Result<(), StoreError> {
        // Skip the check on a halted state, which refuses at once with a more useful error.
        if self.pipeline.is_none() || self.publisher.halted().is_some() {
            return Ok(());
        }
        let is_free = HeldBatches::of(&self.publisher.published).is_released();
        is_free.then_some(()).ok_or(StoreError::HoldsBatch)
    }
}

/// The parts of the store that the writer's lock protects.
pub(super) struct Exclusive {
    pub(super) journal: Option<Journal>,
    pub(super) spare: Option<Box<Draft>>,
    entropy: Entropy,
    pub(super) stamp: Stamp,
    run: RunId,
    /// The highest revision or fencing token seen so far, in this state's own commits or in any
    /// history that it has abandoned.
    pub(super) highest_seen: u64,
}

impl Exclusive {
    pub(super) fn new(journal: Option<Journal>, mut entropy: Entropy) -> Self {
        Self {
            journal,
            spare: None,
            stamp: Stamp::new(entropy.draw(), entropy.draw()),
            run: RunId(entropy.draw()),
            highest_seen: 0,
            entropy,
        }
    }

    pub(super) fn start_run(&mut self) {
        self.run = RunId(self.entropy.draw());
    }
}

pub(in crate::store) struct Writer<'a> {
    pub(super) common: &'a Common,
    pub(super) turn: TurnGuard<'a, Exclusive>,
    /// The confirmation of the newest staged commit that the transaction can read.
    pub(super) basis: Confirmation,
    /// Whether the calling thread will block until the commit is confirmed.
    pub(in crate::store) caller_blocks: bool,
}

impl Writer<'_> {
    /// Whether commits are encoded. They are for a journal, an outbox or a replica, and as a check
    /// in debug builds.
    pub(in crate::store) fn encodes(&self) -> bool {
        cfg!(debug_assertions)
            || self.turn.journal.is_some()
            || self.common.pipeline.is_some()
            || self.common.is_replica
    }

    pub(in crate::store) fn check_no_batch_held(&self) -> Result<(), StoreError> {
        self.common.check_no_batch_held()
    }

    pub(in crate::store) fn has_outbox(&self) -> bool {
        self.common.pipeline.is_some()
    }

    pub(in crate::store) fn secret_for(&self, purpose: &str) -> [u8; 16] {
        self.turn.entropy.secret_for(purpose)
    }

    pub(in crate::store) fn run(&self) -> RunId {
        self.turn.run
    }

    /// Ends the transaction without writing. Its reads are valid once the returned confirmation
    /// succeeds.
    pub(in crate::store) fn abort(self) -> Confirmation {
        self.basis
    }

    /// Publishes or stages the writes of `view`. The result is valid once the returned confirmation
    /// succeeds.
    pub(in crate::store) fn commit(
        mut self,
        view: View,
    ) -> (Result<Revision, Refusal>, Confirmation) {
        let parent = view.base.position;
        let Some((draft, position)) = self.net_writes(view) else {
            return (Ok(parent.revision), self.abort());
        };
        let Some(pipeline) = &self.common.pipeline else {
            return (
                self.commit_now(draft, parent, position),
                Confirmation::default(),
            );
        };
        match ChangeSet::encode(&self.common.schema, &draft, parent, position) {
            Ok(changes) => {
                let Self {
                    turn,
                    basis,
                    caller_blocks,
                    ..
                } = self;
                let staged = pipeline.stage(draft, changes, basis, caller_blocks, || drop(turn));
                (Ok(position.revision), staged)
            }
            Err(error) => (Err(error.into()), self.abort()),
        }
    }

    pub(in crate::store) fn prepare(mut self, view: View) -> Result<Option<ChangeSet>, Refusal> {
        let (parent, schema) = (view.base.position, &self.common.schema);
        let encode =
            |(draft, position): (Box<_>, _)| ChangeSet::encode(schema, &draft, parent, position);
        Ok(self.net_writes(view).map(encode).transpose()?)
    }

    /// Returns the net writes of `view`, if any, and the position that they lead to. It drops the
    /// view's reference to the tables, so that the commit can change them in place.
    fn net_writes(&mut self, view: View) -> Option<(Box<Draft>, Position)> {
        let revision = view.revision().next();
        let mut draft = view.draft?;
        if !draft.compact() {
            self.turn.spare = Some(draft);
            return None;
        }
        self.turn.highest_seen = self.turn.highest_seen.max(revision.get());
        let stamp = self.turn.stamp.advance();
        Some((draft, Position::new(revision, stamp)))
    }

    fn commit_now(
        mut self,
        draft: Box<Draft>,
        parent: Position,
        position: Position,
    ) -> Result<Revision, Refusal> {
        let (publisher, revision) = (&self.common.publisher, position.revision);
        if self.common.is_replica {
            return Err(StoreError::Replica.into());
        }
        if let Some(journal) = &mut self.turn.journal {
            let changes = ChangeSet::encode(&self.common.schema, &draft, parent, position)?;
            publisher.mark_recorded();
            let written = panic::catch_unwind(AssertUnwindSafe(|| journal(&changes)));
            if let Err(reason) = written.unwrap_or_else(|_| Err("it panicked".into())) {
                publisher.halt(format!(
                    "the journal failed at revision {revision}: {reason}"
                ));
                drop(self);
                publisher.end();
                return Err(StoreError::Journal { revision, reason }.into());
            }
        } else if cfg!(debug_assertions) {
            ChangeSet::check_host_rows(&self.common.schema, &draft)?;
        }
        (self.publish(draft, position)).unwrap_or_else(|panic| panic::resume_unwind(panic));
        Ok(revision)
    }

    pub(super) fn publish(self, draft: Box<Draft>, position: Position) -> std::thread::Result<()> {
        let mut turn = self.turn;
        (self.common.publisher).publish(draft, position, move |draft| {
            turn.spare = draft;
            drop(turn);
        })
    }
}
