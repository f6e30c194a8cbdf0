//! The store, and the ways to acquire its writer's lock and begin a transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};

use super::entropy::Entropy;
use super::publish::{Listener, Published, Publisher};
use super::revision_wait::RevisionWait;
use super::trace::Span;
use super::writer::{Common, Exclusive, Journal, Writer};
use crate::store::outbox::{
    Admission, Confirmation, HeldBatches, Outbox, OutboxFigures, OutboxLimits, Pipeline,
    UnreceivedClaims,
};
use crate::store::txn::Tables;
use crate::store::{Revision, Snapshot, StoreError, Transaction, View};
use crate::sync::{Occupancy, TaskWait, TurnGuard, TurnLock, WaitGuard, block_on};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) journal: Option<Journal>,
    pub(crate) replica: bool,
    pub(crate) seed: Option<u64>,
}

pub(crate) struct Store {
    pub(super) common: Common,
    exclusive: TurnLock<Exclusive>,
    pub(crate) unreceived: UnreceivedClaims,
    /// The entropy from which forks derive their own, and the number of forks so far.
    forks: (Entropy, AtomicU64),
}

impl Store {
    pub(crate) fn new(
        published: Arc<Published>,
        listener: Arc<dyn Listener>,
        options: Options,
    ) -> Self {
        let entropy = Entropy::new(options.seed);
        Self::with_entropy(entropy, published, listener, options)
    }

    /// Creates the store of a fork. It has no journal or outbox, and issues its own ids.
    pub(crate) fn fork(&self, published: Arc<Published>, listener: Arc<dyn Listener>) -> Self {
        let entropy = (self.forks.0).fork(self.forks.1.fetch_add(1, Ordering::Relaxed));

        Self::with_entropy(entropy, published, listener, Options::default())
    }

    fn with_entropy(
        entropy: Entropy,
        published: Arc<Published>,
        listener: Arc<dyn Listener>,
        options: Options,
    ) -> Self {
        let occupancy = Arc::clone(&published.writer);
        Self {
            forks: (entropy.clone(), AtomicU64::new(0)),
            common: Common {
                schema: Arc::clone(&published.tables().schema),
                publisher: Arc::new(Publisher::new(published, listener)),
                pipeline: None,

                is_replica: options.replica,
            },
            exclusive: TurnLock::new(Exclusive::new(options.journal, entropy), occupancy),
            unreceived: UnreceivedClaims::default(),
        }
    }

    /// Attaches an outbox. All later commits are staged in it.
    pub(crate) fn add_outbox(&mut self, limits: OutboxLimits) -> Outbox {
        let publisher = Arc::clone(&self.common.publisher);
        let pipeline = Arc::new(Pipeline::new(publisher, self.common.is_replica, limits));
        self.common.pipeline = Some(Arc::clone(&pipeline));
        Outbox::new(pipeline)
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Snapshot {
        self.common.publisher.published.snapshot()
    }

    pub(crate) fn halted(&self) -> Option<&str> {
        self.common.publisher.halted()
    }

    pub(crate) fn is_replica(&self) -> bool {
        self.common.is_replica
    }

    pub(crate) fn occupancy(&self) -> &Occupancy {
        &self.common.publisher.published.writer
    }

    pub(crate) fn held_batches(&self) -> HeldBatches {
        HeldBatches::of(&self.common.publisher.published)
    }

    pub(crate) fn wait_for(&self, revision: Revision) -> RevisionWait<'_> {
        RevisionWait::new(&self.common.publisher, revision)
    }

    pub(crate) fn outbox_figures(&self) -> OutboxFigures {
        (self.common.pipeline.as_ref()).map_or_else(Default::default, |pipeline| pipeline.figures())
    }

    /// Waits for the writer's lock, and for room in the outbox.
    pub(crate) fn begin(&self) -> Result<Transaction<'_>, StoreError> {
        let Some(pipeline) = &self.common.pipeline else {
            return self.begin_on_published();
        };

        let admission = &mut Admission::new(pipeline);
        let mut attempt = |waker: Option<&Waker>| self.begin_on_tip(self.lock()?, admission, waker);
        if let Some(tx) = attempt(None)? {
            return Ok(tx);
        }
        self.common.check_no_batch_held()?;
        block_on(|context| pending_if_none(attempt(Some(context.waker()))))
    }

    /// [`begin`](Self::begin) for a thread that will wait for its confirmation too.
    #[inline]
    pub(crate) fn begin_and_wait(&self) -> Result<Transaction<'_>, StoreError> {
        self.common.check_no_batch_held()?;
        self.begin().map(Transaction::with_blocking_caller)
    }

    /// Like [`begin`](Self::begin), but fails instead of waiting if the outbox is full.
    pub(crate) fn begin_unless_full(&self) -> Result<Transaction<'_>, StoreError> {
        let Some(pipeline) = &self.common.pipeline else {
            return self.begin_on_published();
        };
        let tx = self.begin_on_tip(self.lock()?, &mut Admission::priority(pipeline), None)?;
        tx.ok_or(StoreError::OutboxFull)
    }

    /// Begins a transaction on the tip, even if the outbox is full. If another transaction is open,
    /// returns `None` and wakes `waker` when that transaction ends.
    pub(crate) fn begin_out_of_turn(&self, waker: &Waker) -> Option<Transaction<'_>> {
        let mut writer = self.writer(self.exclusive.lock_or_wake(waker).ok()?).ok()?;
        let (tip, basis) = self.common.pipeline.as_ref()?.tip();
        writer.basis = basis;
        Some(writer.on(tip))
    }

    /// Begins a transaction on the published tables, which do not include staged commits.
    pub(crate) fn begin_on_published(&self) -> Result<Transaction<'_>, StoreError> {
        Ok(self.lock()?.on(self.common.publisher.published.tables()))
    }

    /// The async form of [`begin`](Self::begin).
    pub(crate) fn begin_wait(&self) -> BeginWait<'_> {
        BeginWait {
            store: self,
            admission: self.common.pipeline.as_deref().map(Admission::new),
            task_wait: self.exclusive.task_wait(),
            waiting: None,
        }
    }

    pub(super) fn lock(&self) -> Result<Writer<'_>, StoreError> {
        match self.exclusive.try_lock() {
            Some(turn) => self.writer(turn),
            None => {
                self.check_not_nested()?;
                let _span = Span::wait("writer");
                self.writer(self.exclusive.lock())
            }
        }
    }

    fn check_not_nested(&self) -> Result<(), StoreError> {
        match self.occupancy().is_held_by_this_thread() {
            true => Err(StoreError::Nested),
            false => Ok(()),
        }
    }

    fn writer<'a>(&'a self, turn: TurnGuard<'a, Exclusive>) -> Result<Writer<'a>, StoreError> {
        self.common.publisher.check_running()?;
        Ok(Writer {
            common: &self.common,
            turn,
            basis: Confirmation::default(),
            caller_blocks: false,
        })
    }

    /// Begins a transaction on the tip if the outbox has room. Otherwise returns `None`, and wakes
    /// `waker` when there is room.
    fn begin_on_tip<'a>(
        &self,
        mut writer: Writer<'a>,
        admission: &mut Admission<'_>,
        waker: Option<&Waker>,
    ) -> Result<Option<Transaction<'a>>, StoreError> {
        let mut invited = Vec::new();
        let admitted = admission.try_admit(waker, &mut writer.turn.spare, &mut invited)?;
        writer.turn.wake_on_release(invited);
        Ok(admitted.map(|(tip, basis)| {
            writer.basis = basis;
            writer.on(tip)
        }))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        match &self.common.pipeline {
            Some(pipeline) => pipeline.close(),
            None => self.common.publisher.end(),
        }
    }
}

impl<'a> Writer<'a> {
    pub(super) fn on(mut self, base: Arc<Tables>) -> Transaction<'a> {
        let draft = self.turn.spare.take();
        Transaction::new(View::new(base, draft), self)
    }
}

/// A task's wait to begin a transaction.
pub(crate) struct BeginWait<'a> {
    store: &'a Store,
    admission: Option<Admission<'a>>,
    task_wait: TaskWait<'a, Exclusive>,
    waiting: Option<(WaitGuard<'a>, Span)>,
}

impl<'a> BeginWait<'a> {
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<Transaction<'a>, StoreError>> {
        let store = self.store;
        store.check_not_nested()?;
        let Some(turn) = self.task_wait.poll(waker) else {
            (self.waiting).get_or_insert_with(|| (store.occupancy().wait(), Span::wait("writer")));
            return Poll::Pending;
        };
        self.waiting = None;
        let writer = store.writer(turn)?;
        match &mut self.admission {
            Some(admission) => pending_if_none(store.begin_on_tip(writer, admission, Some(waker))),
            None => Poll::Ready(Ok(writer.on(store.common.publisher.published.tables()))),
        }
    }
}

fn pending_if_none<T, E>(result: Result<Option<T>, E>) -> Poll<Result<T, E>> {
    result.transpose().map_or(Poll::Pending, Poll::Ready)
}
