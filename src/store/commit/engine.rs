//! A state's store, and how a transaction comes to be its writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};

use super::entropy::Entropy;
use super::publish::{Listener, Published, Publisher};
use super::trace::Span;
use super::writer::{Common, Exclusive, Journal, Writer};
use crate::store::outbox::{Confirmation, Outbox, OutboxFigures, OutboxLimits, Pipeline, Place};
use crate::store::txn::{Clock, Tables};
use crate::store::{Snapshot, StoreError, Timestamp, Transaction, View};
use crate::sync::{Occupancy, Turn, TurnLock, Waiting, block_on};

/// How often a task lets threads go first, before it queues for the writer's lock as they do.
const TASK_PATIENCE: u8 = 8;

pub(crate) struct Options {
    pub(crate) clock: Clock,
    pub(crate) journal: Option<Journal>,
    pub(crate) replica: bool,
    pub(crate) seed: Option<u64>,
}

impl Options {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            journal: None,
            replica: false,
            seed: None,
        }
    }
}

pub(crate) struct Store {
    pub(super) common: Common,
    exclusive: TurnLock<Exclusive>,
    /// What forks draw on, and how many there have been.
    forks: (Entropy, AtomicU64),
}

impl Store {
    pub(crate) fn new(
        published: Arc<Published>,
        listener: Arc<dyn Listener>,
        options: Options,
    ) -> Self {
        let entropy = Entropy::new(options.seed);
        Self::drawing_on(entropy, published, listener, options)
    }

    /// One with the same clock, whose commits go nowhere and whose ids are its own.
    pub(crate) fn fork(&self, published: Arc<Published>, listener: Arc<dyn Listener>) -> Self {
        let entropy = (self.forks.0).fork(self.forks.1.fetch_add(1, Ordering::Relaxed));
        let options = Options::new(Arc::clone(&self.common.clock));
        Self::drawing_on(entropy, published, listener, options)
    }

    fn drawing_on(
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
                clock: options.clock,
                is_replica: options.replica,
            },
            exclusive: TurnLock::new(Exclusive::new(options.journal, entropy), occupancy),
        }
    }

    /// From now on, commits are staged.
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

    pub(crate) fn now(&self) -> Timestamp {
        (self.common.clock)()
    }

    pub(crate) fn halted(&self) -> Option<&str> {
        self.common.publisher.halted()
    }

    pub(crate) fn occupancy(&self) -> &Occupancy {
        &self.common.publisher.published.writer
    }

    pub(crate) fn outbox_figures(&self) -> OutboxFigures {
        (self.common.pipeline.as_ref()).map_or_else(Default::default, |it| it.figures())
    }

    /// Waits for the writer's lock, and for room in the outbox.
    pub(crate) fn begin(&self) -> Result<Transaction<'_>, StoreError> {
        let Some(pipeline) = &self.common.pipeline else {
            return self.begin_on_published();
        };
        let place = &mut Place::new(pipeline);
        let mut attempt = |waker: Option<&Waker>| self.on_tip(self.lock()?, place, waker);
        match attempt(None)? {
            Some(tx) => Ok(tx),
            None => block_on(|context| pending_if_none(attempt(Some(context.waker())))),
        }
    }

    /// Fails where others would wait for room.
    pub(crate) fn begin_unless_full(&self) -> Result<Transaction<'_>, StoreError> {
        let Some(pipeline) = &self.common.pipeline else {
            return self.begin_on_published();
        };
        let tx = self.on_tip(self.lock()?, &mut Place::first(pipeline), None)?;
        tx.ok_or(StoreError::OutboxFull)
    }

    /// A transaction that sees nothing that is staged.
    pub(crate) fn begin_on_published(&self) -> Result<Transaction<'_>, StoreError> {
        Ok(self.lock()?.on(self.common.publisher.published.tables()))
    }

    /// [`begin`](Self::begin) for a task.
    pub(crate) fn opening(&self) -> Opening<'_> {
        Opening {
            store: self,
            place: self.common.pipeline.as_deref().map(Place::new),
            turns_lost: 0,
            releases: None,
            waiting: None,
        }
    }

    pub(super) fn lock(&self) -> Result<Writer<'_>, StoreError> {
        match self.try_lock()? {
            Some(turn) => self.writer(turn),
            None => {
                let _span = Span::wait("writer");
                self.writer(self.exclusive.lock())
            }
        }
    }

    fn try_lock(&self) -> Result<Option<Turn<'_, Exclusive>>, StoreError> {
        match self.exclusive.try_lock() {
            None if self.occupancy().is_held_by_this_thread() => Err(StoreError::Nested),
            turn => Ok(turn),
        }
    }

    fn writer<'a>(&'a self, turn: Turn<'a, Exclusive>) -> Result<Writer<'a>, StoreError> {
        self.common.publisher.check_running()?;
        Ok(Writer {
            common: &self.common,
            turn,
            basis: Confirmation::default(),
        })
    }

    /// Gives `None` if the outbox has no room yet, and then has any `waker` woken when it has.
    fn on_tip<'a>(
        &self,
        mut writer: Writer<'a>,
        place: &mut Place<'_>,
        waker: Option<&Waker>,
    ) -> Result<Option<Transaction<'a>>, StoreError> {
        let mut invited = Vec::new();
        let entered = place.enter(waker, &mut writer.turn.spare, &mut invited)?;
        writer.turn.wake_on_release(invited);
        Ok(entered.map(|(tip, basis)| {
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
    fn on(mut self, base: Arc<Tables>) -> Transaction<'a> {
        let draft = self.turn.spare.take();
        Transaction::new(View::new(base, draft), self)
    }
}

/// A task's wait to begin a transaction.
pub(crate) struct Opening<'a> {
    store: &'a Store,
    place: Option<Place<'a>>,
    turns_lost: u8,
    /// How often the lock had been released to tasks, when it last found it held.
    releases: Option<u64>,
    waiting: Option<(Waiting<'a>, Span)>,
}

impl<'a> Opening<'a> {
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<Transaction<'a>, StoreError>> {
        let store = self.store;
        let writer = match store.try_lock()? {
            Some(turn) => store.writer(turn)?,
            None if self.turns_lost >= TASK_PATIENCE => {
                self.waiting = None;
                store.lock()?
            }
            None => match store.exclusive.lock_or_wake(waker) {
                Ok(turn) => store.writer(turn)?,
                Err(releases) => {
                    (self.waiting)
                        .get_or_insert_with(|| (store.occupancy().wait(), Span::wait("writer")));
                    self.count_loss(releases);
                    return Poll::Pending;
                }
            },
        };
        self.waiting = None;
        match &mut self.place {
            Some(place) => pending_if_none(store.on_tip(writer, place, Some(waker))),
            None => Poll::Ready(Ok(writer.on(store.common.publisher.published.tables()))),
        }
    }

    /// A poll for another reason loses no turn.
    fn count_loss(&mut self, releases: u64) {
        self.turns_lost += u8::from(self.releases.replace(releases) != Some(releases));
    }
}

fn pending_if_none<T, E>(result: Result<Option<T>, E>) -> Poll<Result<T, E>> {
    result.transpose().map_or(Poll::Pending, Poll::Ready)
}
