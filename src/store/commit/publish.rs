//! The one way by which writes reach readers.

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

/// Carries out each change to the published tables, in order. A host's code that the change itself
/// does not need must wait until the lock that orders them is released.
pub(crate) trait Listener: Send + Sync {
    /// Must call [`Publication::apply`] and then [`Publication::finish`].
    fn commit(&self, commit: Publication<'_>);
    /// Must call `replace` and then `unlock`.
    fn restore(&self, position: Position, replace: &mut dyn FnMut(), unlock: &mut dyn FnMut());
    /// There will be no more, because the state has halted or is gone.
    fn end(&self, halted: Option<&str>);
}

/// The tables that readers see.
pub(crate) struct Published {
    tables: RwLock<Arc<Tables>>,
    /// Who has the writer's lock.
    pub(crate) writer: Arc<Occupancy>,
}

impl Published {
    pub(crate) fn new(schema: Schema) -> Self {
        Self::of(Arc::new(Tables::empty(Arc::new(schema))))
    }

    /// One that starts with the tables of a snapshot.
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
    /// Why the outcome of a commit is in doubt, if it is.
    halted: OnceLock<String>,
    /// Whether the host's journal may hold a commit that led here.
    is_recorded: AtomicBool,
    pub(super) awaited: Awaited,
    /// The table of the data's version.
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

    /// Shows a commit to readers. The caller holds a lock that keeps commits in order, and lets go
    /// of it in `unlock`, which gets the draft back unless the commit is left half done.
    ///
    /// A panic in a host's code is returned, so that the caller can finish its work first.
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
        // Only a key's `Ord` or `Clone` can panic that early.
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

    /// A migration changes what a table's name stands for, so watchers start over from it, as from a restore.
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

    /// Puts other tables in place of the published ones. The caller lets go of its lock in `unlock`.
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

    /// Ends the watchers. It runs a host's code, so no lock may be held.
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

    /// A change that skipped the journal would make every later record useless.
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

/// A commit that nothing can refuse any more.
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

    /// Shows it to readers. The edits can then be taken out of its draft.
    pub(crate) fn apply(&mut self) -> (&mut Draft, Position) {
        let mut published = self.published.tables.write();
        let tables = Arc::make_mut(&mut published);
        self.draft.apply(tables, Reuse::No);
        tables.position = self.position;
        (&mut self.draft, self.position)
    }

    /// Lets the next commit in.
    pub(crate) fn finish(mut self) {
        self.draft.clear();
        (self.unlock)(self.draft);
    }
}
