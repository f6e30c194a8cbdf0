//! Writing: one transaction at a time, all or nothing.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::draft::{OpenTable, Savepoint};
use super::phase::MigrationPhase;
use super::{Draft, Revision, Tables, View};
use crate::store::commit::Writer;
use crate::store::commit::trace::TransactionSpan;
use crate::store::encoding::check_row;
use crate::store::table::Reuse;
use crate::store::table::Unseen;
use crate::store::{
    ChangeSet, Confirmation, Edit, EncodingError, Moment, Record, Refusal, Row, RunId, StoreError,
    Timestamp, probe_ord,
};

/// Releases work that a transaction claimed, unless the claim has already ended.
pub(crate) type Release = Box<dyn FnOnce(&mut Transaction<'_>) + Send + Sync>;

/// The one open transaction of a state. It derefs to a [`View`] that includes its own writes.
///
/// [`State::transact`](crate::State::transact) lends one to a closure, and
/// [`State::begin`](crate::State::begin) hands one over. Nothing shows until it commits, and
/// dropping it aborts. Other writers wait while it is open, so do no I/O in it; it is not `Send`,
/// which keeps it from being held across an `.await` in a spawned task.
///
/// With an [outbox](crate::store::Outbox), a transaction reads commits that are not confirmed yet.
/// Act on what it read only after `transact` or [`commit`](Self::commit) has returned.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{MachineSpec, State};
///
/// let state = State::new();
/// let mut tx = state.begin()?;
/// let id = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
/// assert!(tx.machine(&id).is_ok());
/// assert!(state.snapshot().machine(&id).is_err());
/// assert_eq!(tx.commit()?.get(), 1);
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
///
/// # Methods by subject
///
/// - **Your own tables:**
///   [rows](#rows),
///   [rows: counters for ids](#rows-counters-for-ids),
///   [transactions: committing](#transactions-committing),
///   [migrations](#migrations)
/// - **Work and time:**
///   [deadlines](#deadlines),
///   [time](#time)
/// - **Machines:**
///   [adding and provisioning](#machines-adding-and-provisioning),
///   [addresses, hardware and tags](#machines-addresses-hardware-and-tags),
///   [agents](#machines-agents),
///   [destroying](#machines-destroying),
///   [reconciling](#machines-reconciling),
///   [starts](#machines-starts)
/// - **Applications:**
///   [adding](#applications-adding),
///   [constraints](#applications-constraints),
///   [destroying applications, units and relations](#applications-destroying-applications-units-and-relations),
///   [units: adding and assigning](#units-adding-and-assigning),
///   [units: statuses](#units-statuses),
///   [leadership: leader settings](#leadership-leader-settings),
///   [leadership: leases](#leadership-leases),
///   [relations: adding](#relations-adding),
///   [relations: settings](#relations-settings),
///   [model: constraints](#model-constraints),
///   [model: id and update-status](#model-id-and-update-status)
/// - **Charms:**
///   [options](#charms-options),
///   [refreshing](#charms-refreshing),
///   [bundles](#bundles)
/// - **Hooks:**
///   [claiming and reporting](#hooks-claiming-and-reporting),
///   [contexts and tools](#hooks-contexts-and-tools),
///   [custom hooks](#hooks-custom-hooks),
///   [extending and releasing](#hooks-extending-and-releasing),
///   [tasks](#tasks),
///   [secrets](#secrets)
/// - **Stacks:**
///   [changing a resource](#stacks-changing-a-resource),
///   [requests](#stacks-requests),
///   [actions: claiming](#actions-claiming),
///   [actions: releasing](#actions-releasing),
///   [actions: reporting](#actions-reporting)
#[must_use = "a transaction is aborted unless it is committed"]
pub struct Transaction<'a> {
    pub(super) view: View,
    pub(super) phase: MigrationPhase,
    now: OnceLock<Moment>,
    /// `None` in a [trial](View::trial), which is never committed.
    writer: Option<Writer<'a>>,
    span: Option<TransactionSpan>,
    /// Whether a host's `on_change` function or deadline handler is running.
    pub(crate) is_in_callback: bool,
    /// Whether each write checks at once that its row can be encoded, instead of leaving that to
    /// the commit.
    pub(crate) checks_rows: bool,
    /// The releases to run if the caller never receives the transaction's result.
    pub(crate) releases: Vec<Release>,
}

/// # Transactions: atomic operations and time
impl<'a> Transaction<'a> {
    /// Ends a transaction on private tables, and returns those tables with the writes applied.
    pub(in crate::store) fn into_tables(
        mut self,
    ) -> Result<(Tables, Option<Writer<'a>>), StoreError> {
        self.store_time()?;
        let mut tables = Arc::unwrap_or_clone(self.view.base);
        if let Some(draft) = &mut self.view.draft {
            draft.compact();
            draft.apply(&mut tables, Reuse::No);
        }
        Ok((tables, self.writer))
    }

    pub(in crate::store) fn new(view: View, writer: Writer<'a>) -> Self {
        let span = Some(TransactionSpan::new(view.revision().get()));
        let (now, writer) = (OnceLock::new(), Some(writer));
        Self {
            phase: MigrationPhase::of(&view),
            view,
            now,
            writer,
            span,
            releases: Vec::new(),
            is_in_callback: false,
            checks_rows: false,
        }
    }

    /// Runs several writes as one operation. If `operation` fails or panics, its writes are rolled
    /// back and the transaction can continue. Every built-in operation is already atomic in this
    /// way.
    ///
    /// # Errors
    ///
    /// The error that `operation` returns.
    pub fn atomically<T, E>(
        &mut self,
        operation: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut guard = UndoGuard {
            savepoint: self.parts().0.save(),
            releases: self.releases.len(),
            tx: self,
            has_succeeded: false,
        };
        let value = operation(guard.tx)?;
        guard.has_succeeded = true;
        Ok(value)
    }

    /// The time of day of this transaction. The state's clocks are read at the first call only.
    pub fn now(&self) -> Timestamp {
        self.time().wall
    }

    /// The time of this transaction, on every scale. In a trial the time is zero, so nothing
    /// expires.
    pub(crate) fn time(&self) -> Moment {
        let count = |_| self.view.count_time();
        *(self.now).get_or_init(|| self.writer.as_ref().map(count).unwrap_or_default())
    }

    /// Adds the store's own rows for the version and the time. Every commit and every proposal
    /// calls this.
    #[inline]
    fn finish_writes(&mut self) -> Result<(), StoreError> {
        self.record_version()?;
        self.record_time_if_read()
    }

    /// Stores the time, if the transaction read it and has other changes to commit.
    #[inline]
    fn record_time_if_read(&mut self) -> Result<(), StoreError> {
        let lags = self
            .now
            .get()
            .is_some_and(|now| self.view.is_stored_time_stale(*now));
        match lags
            && self
                .view
                .draft
                .as_mut()
                .is_some_and(|draft| draft.compact())
        {
            true => self.store_time(),
            false => Ok(()),
        }
    }

    /// Calls `write` to store a host's row, and rolls the write back if the row cannot be encoded.
    #[cold]
    pub(crate) fn write_checked<R: Record, E: From<EncodingError>>(
        &mut self,
        key: &R::Key,
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let encodes = self.writer.as_ref().is_some_and(Writer::encodes);
        self.atomically(|tx| {
            write(tx)?;
            let row = tx.peek::<R>(key).filter(|_| encodes);
            Ok(row.map_or(Ok(()), |row| check_row(key, row))?)
        })
    }

    /// Arranges for `release` to be called on each claim if the caller gives up before receiving
    /// the claims. This can happen only with an outbox, since otherwise the result is returned as
    /// the commit is made.
    pub(crate) fn release_unless_received<C: Send + Sync + 'static, E>(
        &mut self,
        claims: impl ExactSizeIterator<Item = C>,
        release: impl Fn(&mut Transaction<'_>, C) -> Result<(), E> + Send + Sync + 'static,
    ) {
        if claims.len() > 0 && self.writer.as_ref().is_some_and(Writer::has_outbox) {
            let claims = Vec::from_iter(claims);
            self.releases.push(Box::new(move |tx| {
                for claim in claims.into_iter().rev() {
                    // No caller is left to receive an error, and one failure must not block the
                    // other releases.
                    let _ = tx.atomically(|tx| release(tx, claim));
                }
            }));
        }
    }

    /// Refuses a commit that would wait for a batch which this thread holds.
    pub(crate) fn check_no_batch_held(&self) -> Result<(), StoreError> {
        (self.writer.as_ref()).map_or(Ok(()), Writer::check_no_batch_held)
    }

    /// Notes that this thread will block until the commit is confirmed.
    #[inline]
    pub(crate) fn with_blocking_caller(mut self) -> Self {
        if let Some(writer) = &mut self.writer {
            writer.caller_blocks = true;
        }
        self
    }

    /// Returns a secret that is unique to this state and to `purpose`. A trial gets zeros.
    pub(crate) fn secret_for(&self, purpose: &str) -> [u8; 16] {
        (self.writer.as_ref()).map_or([0; 16], |writer| writer.secret_for(purpose))
    }

    /// The current run, which makes issued ids unique. `None` in a trial.
    pub(crate) fn run(&self) -> Option<RunId> {
        self.writer.as_ref().map(Writer::run)
    }

    /// Publishes or stages the writes. The result is valid once the returned confirmation succeeds.
    pub(crate) fn stage(mut self) -> (Result<Revision, Refusal>, Confirmation) {
        if let Err(error) = self.finish_writes() {
            return (Err(error.into()), self.abort());
        }
        let base = self.view.revision();
        let Some(writer) = self.writer else {
            return (Ok(base), Confirmation::default());
        };
        let (result, confirmation) = writer.commit(self.view);
        if let Some((span, revision)) = self
            .span
            .zip(result.as_ref().ok().filter(|made| **made > base))
        {
            span.made(revision.get());
        }
        (result, confirmation)
    }

    /// Discards the writes. The transaction's reads are valid once the returned confirmation
    /// succeeds.
    pub(crate) fn abort(self) -> Confirmation {
        drop(self.view);
        self.writer.map(Writer::abort).unwrap_or_default()
    }

    /// Encodes the writes, if they change anything, instead of committing them.
    pub(crate) fn prepare(mut self) -> Result<Option<ChangeSet>, Refusal> {
        self.finish_writes()?;
        (self.writer).map_or(Ok(None), |writer| writer.prepare(self.view))
    }

    pub(crate) fn write_row<R: Record>(&mut self, record: R) -> Result<(), StoreError> {
        let (revision, table) = (self.revision().next(), self.open::<R>()?);
        let key = record.key();
        probe_ord(&key);
        let old = table.get(&key).cloned();
        table.replace(key, old, record, revision)
    }

    pub(crate) fn modify_row<R: Record + Clone>(
        &mut self,
        key: &R::Key,
        change: impl FnOnce(&mut R),
    ) -> Result<(), StoreError> {
        self.rewrite_row(key, |old: Option<&R>| {
            let mut record = old.ok_or_else(|| row_not_found::<R>(key))?.clone();
            change(&mut record);
            Ok(record)
        })
    }

    /// Replaces the row under `key` with the record that `make` derives from it. The key is looked
    /// up only once.
    #[inline]
    pub(crate) fn rewrite_row<R: Record>(
        &mut self,
        key: &R::Key,
        make: impl FnOnce(Option<&R>) -> Result<R, StoreError>,
    ) -> Result<(), StoreError> {
        let (revision, table) = (self.revision().next(), self.open::<R>()?);
        let old = table.get(key).cloned();
        let record = make(old.as_deref())?;
        let new_key = record.key();
        if new_key != *key {
            let (table, key) = (R::TABLE, format!("{key:?}"));
            return Err(StoreError::KeyChanged { table, key });
        }
        table.replace(new_key, old, record, revision)
    }

    pub(crate) fn erase_row<R: Record>(
        &mut self,
        key: &R::Key,
    ) -> Result<Option<Row<R>>, StoreError> {
        let table = self.open::<R>()?;
        let Some(removed) = table.get(key).cloned() else {
            return Ok(None);
        };
        let (key, old, new) = (key.clone(), Some(removed.clone()), None);
        table.write(Edit { key, old, new })?;
        Ok(Some(removed))
    }

    pub(crate) fn existing<R: Record>(&self, key: &R::Key) -> Result<&Row<R>, StoreError> {
        match self.peek(key) {
            Some(row) => Ok(row),
            None => {
                self.table_id::<R>()?;
                Err(row_not_found::<R>(key))
            }
        }
    }

    /// Whether any table is [tracked](crate::store::Schema::track).
    #[inline]
    pub(crate) fn tracks_changes(&self) -> bool {
        self.view.base.schema.tracks_any()
    }

    /// The keys of a tracked table that were written since `on_change` last saw them.
    pub(crate) fn unseen<R: Record>(&self) -> Option<&Unseen<R::Key, R>> {
        let draft = self.view.draft.as_ref()?;
        Some(&draft.typed::<R>(self.table_id::<R>().ok()?)?.unseen)
    }

    /// Marks a key as seen, and returns the net change to its row since it was last seen. A
    /// rollback makes the key unseen again.
    pub(crate) fn take_unseen<R: Record>(&mut self, key: R::Key) -> Option<Edit<R::Key, R>> {
        let id = self.table_id::<R>().ok()?;
        let (old, new) = (
            self.parts().0.take_unseen::<R>(id, &key)?,
            self.get::<R>(&key),
        );
        let is_same = (old.as_ref().zip(new.as_ref())).is_some_and(|(old, new)| old.is(new));
        (!is_same && old != new).then_some(Edit { key, old, new })
    }

    #[inline]
    fn open<R: Record>(&mut self) -> Result<OpenTable<'_, R>, StoreError> {
        if self.program_version().get() > 0 {
            self.check_version_of::<R>()?;
        }
        let is_migrating = self.is_migrating();
        let (draft, base) = self.parts();
        let table = draft.open(base)?;
        Ok(if is_migrating {
            table.untracked()
        } else {
            table
        })
    }

    #[inline]
    fn parts(&mut self) -> (&mut Draft, &Tables) {
        (self.view.draft.get_or_insert_default(), &self.view.base)
    }
}

#[cold]
fn row_not_found<R: Record>(key: &R::Key) -> StoreError {
    let (table, key) = (R::TABLE, format!("{key:?}"));
    StoreError::RowNotFound { table, key }
}

impl View {
    /// Runs `work` on a private copy of this view, and throws its writes away. It takes no lock.
    pub(crate) fn scratch_transaction<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        work(&mut self.private_copy())
    }

    /// Returns this view with the rows of an older format converted, for reading before a commit
    /// has converted them. The result is cached, so call this only while the rows that `convert`
    /// reads are unchanged.
    pub(crate) fn converted<E>(
        &self,
        convert: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<&Self, E> {
        if let Some(converted) = self.converted.get() {
            return Ok(converted);
        }
        let mut copy = self.private_copy();
        convert(&mut copy)?;
        Ok(self.converted.get_or_init(|| Box::new(copy.view)))
    }

    fn private_copy(&self) -> Transaction<'static> {
        let draft = self.draft.as_ref().map(|draft| draft.copy(&self.base));
        Transaction {
            view: Self::new(Arc::clone(&self.base), draft.map(Box::new)),
            phase: MigrationPhase::Current,
            now: OnceLock::new(),
            writer: None,
            span: None,
            releases: Vec::new(),
            is_in_callback: false,
            checks_rows: false,
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.view).finish()
    }
}

/// Ends an atomic operation when dropped, so that a panic also rolls its writes back.
struct UndoGuard<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    savepoint: Savepoint,
    releases: usize,
    has_succeeded: bool,
}

impl Drop for UndoGuard<'_, '_> {
    fn drop(&mut self) {
        let (draft, base) = self.tx.parts();
        if !self.has_succeeded {
            draft.roll_back(base, self.savepoint);
        }
        draft.release(self.savepoint);
        if !self.has_succeeded {
            self.tx.releases.truncate(self.releases);
        }
    }
}
