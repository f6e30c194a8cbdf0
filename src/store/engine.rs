//! The commit path: the one way by which writes reach readers.

use std::io::Read;
use std::marker::PhantomData;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::position::Stamp;
use super::view::Tables;
use super::{
    ChangeSet, Clock, Draft, Position, Revision, Schema, Snapshot, StoreError, Timestamp,
    Transaction, View, encoding,
};
use crate::Error;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{Mutex, MutexGuard, RwLock, thread_local};

pub(crate) type Journal = Box<dyn FnMut(&ChangeSet) -> Result<(), String> + Send>;

/// Work that may run a host's code, and so waits until every lock is released.
pub(crate) type FollowUp<'a> = Box<dyn FnOnce() + 'a>;

/// Hears of each publication, in order, once readers can see it.
pub(crate) trait Listener: Send + Sync {
    /// Must empty `draft` with [`Draft::take`].
    fn committed(&self, draft: &mut Draft, parent: Position, position: Position) -> FollowUp<'_>;
    fn restored(&self, position: Position) -> FollowUp<'_>;
}

pub(crate) struct Options {
    pub(crate) clock: Clock,
    pub(crate) journal: Option<Journal>,
    pub(crate) replica: bool,
}

/// The tables that readers see.
pub(crate) struct Published(RwLock<Arc<Tables>>);

impl Published {
    pub(crate) fn new(schema: Schema) -> Self {
        Self(RwLock::new(Arc::new(Tables::empty(Arc::new(schema)))))
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.tables())
    }

    #[inline]
    fn tables(&self) -> Arc<Tables> {
        Arc::clone(&self.0.read())
    }
}

pub(crate) struct Store {
    published: Arc<Published>,
    schema: Arc<Schema>,
    listener: Arc<dyn Listener>,
    clock: Clock,
    replica: bool,
    writer: Mutex<Writer>,
    /// The token of the thread that holds `writer`, or zero.
    holder: AtomicU64,
}

struct Writer {
    journal: Option<Journal>,
    stamp: Stamp,
    spare: Option<Box<Draft>>,
    /// Set while the outcome of a commit is in doubt, and left set if it stays so.
    halted: bool,
}

impl Store {
    pub(crate) fn new(
        published: Arc<Published>,
        listener: Arc<dyn Listener>,
        options: Options,
    ) -> Self {
        Self {
            schema: Arc::clone(&published.tables().schema),
            published,
            listener,
            clock: options.clock,
            replica: options.replica,
            writer: Mutex::new(Writer {
                journal: options.journal,
                stamp: Stamp::random(),
                spare: None,
                halted: false,
            }),
            holder: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Snapshot {
        self.published.snapshot()
    }

    pub(crate) fn begin(&self) -> Result<Transaction<'_>, Error> {
        let mut guard = self.lock()?;
        let view = View {
            base: self.published.tables(),
            draft: guard.writer.spare.take(),
        };
        Ok(Transaction::new(view, guard))
    }

    pub(crate) fn apply(&self, changes: &ChangeSet) -> Result<Revision, Error> {
        let mut guard = self.lock()?;
        let base = self.published.tables();
        changes.check_follows(base.position)?;
        let draft = guard.writer.spare.take();
        let draft = changes.decode(View { base, draft })?;
        Ok(guard.publish(draft, changes.position()))
    }

    pub(crate) fn restore(&self, image: &mut dyn Read) -> Result<Revision, Error> {
        let mut restored = encoding::read_image(image, Arc::clone(&self.schema))?;
        let position = restored.position;
        let guard = self.lock()?;
        restored.version = self.published.tables().version + 1;
        let replaced = mem::replace(&mut *self.published.0.write(), Arc::new(restored));
        let follow_up = self.listener.restored(position);
        drop(guard);
        follow_up();
        drop(replaced);
        Ok(position.revision)
    }

    fn lock(&self) -> Result<WriterGuard<'_>, StoreError> {
        // Only this thread ever stores its own token, so no ordering is needed.
        let token = thread_token();
        if self.holder.load(Ordering::Relaxed) == token {
            return Err(StoreError::Nested);
        }
        let writer = self.writer.lock();
        if writer.halted {
            return Err(StoreError::Halted);
        }
        self.holder.store(token, Ordering::Relaxed);
        Ok(WriterGuard {
            store: self,
            writer,
            not_send: PhantomData,
        })
    }
}

fn thread_token() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    thread_local! {
        static TOKEN: u64 = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    TOKEN.with(|token| *token)
}

/// The right to write.
pub(super) struct WriterGuard<'a> {
    store: &'a Store,
    writer: MutexGuard<'a, Writer>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

impl WriterGuard<'_> {
    pub(super) fn now(&self) -> Timestamp {
        (self.store.clock)()
    }

    pub(super) fn commit(mut self, view: View) -> Result<Revision, Error> {
        let parent = view.base.position;
        let Some((draft, position)) = self.settle(view) else {
            return Ok(parent.revision);
        };
        if self.store.replica {
            return Err(StoreError::Replica.into());
        }
        if let Some(journal) = &mut self.writer.journal {
            let changes = ChangeSet::encode(&self.store.schema, &draft, parent, position)?;
            let written = panic::catch_unwind(AssertUnwindSafe(|| journal(&changes)));
            if let Err(reason) = written.unwrap_or_else(|_| Err("it panicked".into())) {
                self.writer.halted = true;
                let revision = position.revision;
                return Err(StoreError::Journal { revision, reason }.into());
            }
        }
        Ok(self.publish(draft, position))
    }

    pub(super) fn prepare(mut self, view: View) -> Result<Option<ChangeSet>, Error> {
        let parent = view.base.position;
        let schema = &self.store.schema;
        let encode =
            |(draft, position): (Box<_>, _)| ChangeSet::encode(schema, &draft, parent, position);
        Ok(self.settle(view).map(encode).transpose()?)
    }

    /// The net writes of `view`, if any, and the position that they lead to. It lets go of the
    /// view's tables, so that they can be changed in place.
    fn settle(&mut self, view: View) -> Option<(Box<Draft>, Position)> {
        let revision = view.revision().next();
        let mut draft = view.draft?;
        if !draft.settle() {
            self.writer.spare = Some(draft);
            return None;
        }
        let stamp = self.writer.stamp.advance();
        Some((draft, Position { revision, stamp }))
    }

    /// Where local commits, journal replays and replicated change sets all end.
    fn publish(mut self, mut draft: Box<Draft>, position: Position) -> Revision {
        // Only a key's `Ord` or `Clone` can panic from here on, but that would leave half a commit.
        self.writer.halted = true;
        let parent = {
            let mut published = self.store.published.0.write();
            let tables = Arc::make_mut(&mut published);
            draft.apply(tables);
            tables.version += 1;
            mem::replace(&mut tables.position, position)
        };
        let follow_up = self.store.listener.committed(&mut draft, parent, position);
        self.writer.halted = false;
        self.writer.spare = Some(draft);
        drop(self);
        follow_up();
        position.revision
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        self.store.holder.store(0, Ordering::Relaxed);
    }
}
