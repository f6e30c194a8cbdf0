//! The commit path: the one way by which writes reach readers.

use std::io::Read;
use std::marker::PhantomData;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use super::{Clock, Draft, Position, Revision, Snapshot, Stamp, Tables, Timestamp, View};
use crate::store::{ChangeSet, Refusal, Schema, StoreError, encoding};
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{Mutex, MutexGuard, RwLock, thread_local};

pub(crate) type Journal = Box<dyn FnMut(&ChangeSet) -> Result<(), String> + Send>;

/// Carries out each change to the published tables, in order. A host's code that the change itself
/// does not need must wait until the writer's lock is released.
pub(crate) trait Listener: Send + Sync {
    /// Must call [`Publication::apply`] and then [`Publication::finish`].
    fn commit(&self, commit: Publication<'_>);
    /// Must call `replace` and then `unlock`.
    fn restore(&self, position: Position, replace: &mut dyn FnMut(), unlock: &mut dyn FnMut());
    /// There will be no more.
    fn halt(&self, cause: &str);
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
    /// Why the outcome of a commit is in doubt, if it is.
    halted: OnceLock<String>,
}

struct Writer {
    journal: Option<Journal>,
    stamp: Stamp,
    spare: Option<Box<Draft>>,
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
            }),
            holder: AtomicU64::new(0),
            halted: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Snapshot {
        self.published.snapshot()
    }

    /// The right to write, and the view to write on.
    pub(super) fn open(&self) -> Result<(View, WriterGuard<'_>), StoreError> {
        let mut guard = self.lock()?;
        let view = View {
            base: self.published.tables(),
            draft: guard.writer.spare.take(),
        };
        Ok((view, guard))
    }

    pub(crate) fn apply(&self, changes: &ChangeSet) -> Result<Revision, Refusal> {
        let mut guard = self.lock()?;
        let base = self.published.tables();
        changes.check_follows(base.position)?;
        let draft = guard.writer.spare.take();
        let draft = changes.decode(View { base, draft })?;
        Ok(guard.publish(draft, changes.position()))
    }

    pub(crate) fn restore(&self, image: &mut dyn Read) -> Result<Revision, Refusal> {
        let restored = encoding::read_image(image, Arc::clone(&self.schema))?;
        let position = restored.position;
        let (mut guard, mut tables) = (Some(self.lock()?), Arc::new(restored));
        let replace = &mut || mem::swap(&mut *self.published.0.write(), &mut tables);
        (self.listener).restore(position, replace, &mut || guard = None);
        Ok(position.revision)
    }

    pub(crate) fn halted(&self) -> Option<&str> {
        self.halted.get().map(String::as_str)
    }

    fn lock(&self) -> Result<WriterGuard<'_>, StoreError> {
        // Only this thread ever stores its own token, so no ordering is needed.
        let token = thread_token();
        if self.holder.load(Ordering::Relaxed) == token {
            return Err(StoreError::Nested);
        }
        let writer = self.writer.lock();
        if self.halted.get().is_some() {
            return Err(StoreError::Halted);
        }
        self.holder.store(token, Ordering::Relaxed);
        Ok(WriterGuard {
            store: self,
            writer,
            publishing: None,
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
pub(in crate::store) struct WriterGuard<'a> {
    store: &'a Store,
    writer: MutexGuard<'a, Writer>,
    /// The revision that is half published.
    publishing: Option<Revision>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

impl WriterGuard<'_> {
    pub(in crate::store) fn now(&self) -> Timestamp {
        (self.store.clock)()
    }

    pub(in crate::store) fn commit(mut self, view: View) -> Result<Revision, Refusal> {
        let (store, parent) = (self.store, view.base.position);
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
                let revision = position.revision;
                let cause = format!("the journal failed at revision {revision}: {reason}");
                store.halted.get_or_init(|| cause.clone());
                drop(self);
                store.listener.halt(&cause);
                return Err(StoreError::Journal { revision, reason }.into());
            }
        }
        Ok(self.publish(draft, position))
    }

    pub(in crate::store) fn prepare(mut self, view: View) -> Result<Option<ChangeSet>, Refusal> {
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
    fn publish(mut self, draft: Box<Draft>, position: Position) -> Revision {
        let store = self.store;
        self.publishing = Some(position.revision);
        let commit = Publication {
            guard: self,
            draft,
            position,
        };
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| store.listener.commit(commit)))
        {
            store
                .halted
                .get()
                .into_iter()
                .for_each(|cause| store.listener.halt(cause));
            panic::resume_unwind(panic);
        }
        position.revision
    }
}

/// A commit that nothing can refuse any more.
pub(crate) struct Publication<'a> {
    guard: WriterGuard<'a>,
    draft: Box<Draft>,
    position: Position,
}

impl Publication<'_> {
    pub(crate) fn draft(&self) -> &Draft {
        &self.draft
    }

    /// Shows it to readers. The edits can then be taken out of its draft.
    pub(crate) fn apply(&mut self) -> (&mut Draft, Position) {
        let mut published = self.guard.store.published.0.write();
        let tables = Arc::make_mut(&mut published);
        self.draft.apply(tables);
        tables.position = self.position;
        (&mut self.draft, self.position)
    }

    /// Lets the next writer in.
    pub(crate) fn finish(mut self) {
        self.draft.clear();
        self.guard.writer.spare = Some(self.draft);
        self.guard.publishing = None;
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        // Only a key's `Ord` or `Clone` can panic there, but that leaves half a commit.
        if let Some(revision) = self.publishing {
            let cause = || format!("a key panicked in the commit of revision {revision}");
            self.store.halted.get_or_init(cause);
        }
        self.store.holder.store(0, Ordering::Relaxed);
    }
}
