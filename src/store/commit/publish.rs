//! Publishing: the only path by which writes reach readers.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{mem, thread};

use super::awaited::Awaited;
use crate::store::table::Reuse;
use crate::store::txn::Tables;
use crate::store::{Draft, Position, Schema, Snapshot, StoreError, TableId, VersionRecord};
use crate::sync::{Occupancy, RwLock};

/// Applies each change to the published tables, in order. An implementation must defer all host
/// code that the change does not need until the ordering lock is released.
pub(crate) trait Listener: Send + Sync {
    /// Must call [`Publication::apply`] and then [`Publication::finish`].
    fn commit(&self, commit: Publication<'_>);
    /// Must call `replace` and then `unlock`.
    fn restore(&self, position: Position, replace: &mut dyn FnMut(), unlock: &mut dyn FnMut());
    /// Reports that no more changes will come, because the state has halted or was dropped.
    fn end(&self, halted: Option<&str>);
}

/// The tables that readers see.
pub(crate) struct Published {
    tables: RwLock<Arc<Tables>>,
    /// Tracks which thread holds the writer's lock.
    pub(crate) writer: Arc<Occupancy>,
}

impl Published {
    pub(crate) fn new(schema: Schema) -> Self {
        Self::of(Arc::new(Tables::empty(Arc::new(schema))))
    }

    /// Starts from the tables of a snapshot, for a fork.
    pub(crate) fn starting_at(snapshot: &Snapshot) -> Self {
        Self::of(Arc::new(Tables {
            time: Arc::new(snapshot.base.time.fork()),
            ..Tables::clone(&snapshot.base)
        }))
    }

    fn of(tables: Arc<Tables>) -> Self {
        Self {
            tables: RwLock::new(tables),
            writer: Arc::new(Occupancy::new()),
        }
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.tables())
    }

    #[inline]
    pub(in crate::store) fn tables(&self) -> Arc<Tables> {
        Arc::clone(&self.tables.read())
    }
}

/// What a state shares with its outbox, which may outlive it.
pub(in crate::store) struct Publisher {
    pub(in crate::store) published: Arc<Published>,
    listener: Arc<dyn Listener>,
    /// Why the state has halted: set when the outcome of a commit is unknown.
    halted: OnceLock<String>,
    /// Whether the host's journal may hold one of this state's commits.
    is_recorded: AtomicBool,
    pub(super) awaited: Awaited,
    /// The id of the table that stores the data's schema version.
    version_table: Option<TableId>,
}

impl Publisher {
    pub(super) fn new(published: Arc<Published>, listener: Arc<dyn Listener>) -> Self {
        Self {
            version_table: published.tables().schema.id::<VersionRecord>(),
            published,
            listener,
            halted: OnceLock::new(),
            is_recorded: false.into(),
            awaited: Awaited::default(),
        }
    }

    /// Makes a commit visible to readers. The caller holds a lock that keeps commits in order, and
    /// releases it in `unlock`. `unlock` receives the emptied draft for reuse, or `None` if a panic
    /// left the commit half done.
    ///
    /// A panic in host code is returned as an error, so that the caller can clean up before
    /// resuming it.
    pub(in crate::store) fn publish(
        &self,
        draft: Box<Draft>,
        position: Position,
        unlock: impl FnOnce(Option<Box<Draft>>),
    ) -> thread::Result<()> {
        let mut unlock = Some(unlock);
        let commit = Publication {
            published: &self.published,
            draft,
            position,
            unlock: &mut |draft| unlock.take().map_or((), |unlock| unlock(Some(draft))),
        };
        let result = panic::catch_unwind(AssertUnwindSafe(|| self.announce(commit)));
        // `unlock` was never called. Only a key's `Ord` or `Clone` can panic that early.
        if let Some(unlock) = unlock {
            let revision = position.revision;
            self.halt(format!(
                "a key panicked in the commit of revision {revision}"
            ));
            unlock(None);
            self.end();
        }
        self.awaited.reach(position.revision);
        result
    }

    /// Passes a commit to the listener. A migration changes which record type a table's name means,
    /// so it is announced as a restore, and watchers start again from a snapshot.
    #[inline]
    fn announce(&self, commit: Publication<'_>) {
        let (position, changed) = (commit.position, commit.draft.changed());
        let sets_version = self.version_table.is_some_and(|id| changed.contains(&id));
        // A state's first commit only records the version that it starts with.
        if !sets_version || position.revision.get() == 1 {
            return self.listener.commit(commit);
        }
        let commit = Cell::new(Some(commit));
        let apply = &mut || {
            let mut applied = commit.take();
            applied.as_mut().map(Publication::apply);
            commit.set(applied);
        };
        let finish = &mut || commit.take().map_or((), Publication::finish);
        self.listener.restore(position, apply, finish);
    }

    /// Replaces the published tables. The caller releases its lock in `unlock`.
    pub(super) fn replace(&self, mut tables: Arc<Tables>, unlock: &mut dyn FnMut()) {
        let position = tables.position;
        let replace = &mut || mem::swap(&mut *self.published.tables.write(), &mut tables);
        self.listener.restore(position, replace, unlock);
        self.awaited.reach(position.revision);
    }

    /// Refuses all further writes. The first cause is kept.
    pub(in crate::store) fn halt(&self, cause: String) {
        self.halted.get_or_init(|| cause);
    }

    /// Ends the watchers. This runs host code, so the caller must hold no lock.
    pub(in crate::store) fn end(&self) {
        self.listener.end(self.halted());
        self.awaited.end();
    }

    pub(in crate::store) fn halted(&self) -> Option<&str> {
        self.halted.get().map(String::as_str)
    }

    #[inline]
    pub(in crate::store) fn check_running(&self) -> Result<(), StoreError> {
        (self.halted()).map_or(Ok(()), |cause| {
            let cause = cause.into();
            Err(StoreError::Halted { cause })
        })
    }

    pub(in crate::store) fn mark_recorded(&self) {
        self.is_recorded.store(true, Ordering::Relaxed);
    }

    /// Refuses a change that would bypass a journal in use. Such a change would make every later
    /// record impossible to replay.
    pub(in crate::store) fn check_unrecorded(
        &self,
        request: &'static str,
    ) -> Result<(), StoreError> {
        match self.is_recorded.load(Ordering::Relaxed) {
            true => Err(StoreError::SkipsJournal { request }),
            false => Ok(()),
        }
    }
}

/// A commit that has passed every check and is being published.
pub(crate) struct Publication<'a> {
    published: &'a Published,
    draft: Box<Draft>,
    position: Position,
    unlock: &'a mut dyn FnMut(Box<Draft>),
}

impl Publication<'_> {
    pub(crate) fn draft(&self) -> &Draft {
        &self.draft
    }

    /// Applies the commit to the published tables. The caller may then move the edits out of the
    /// draft.
    pub(crate) fn apply(&mut self) -> (&mut Draft, Position) {
        let mut published = self.published.tables.write();
        let tables = Arc::make_mut(&mut published);
        self.draft.apply(tables, Reuse::No);
        tables.position = self.position;
        (&mut self.draft, self.position)
    }

    /// Releases the ordering lock, so that the next commit can proceed.
    pub(crate) fn finish(mut self) {
        self.draft.clear();
        (self.unlock)(self.draft);
    }
}
