//! The builder, which configures a state once, before it exists.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::expiry::SCHEDULE;
use super::handle::{Shared, State};
use super::history::FENCES;
use super::migration::{Migration, Migrations};
use super::write::Reactions;
use crate::Error;
use crate::store::{
    ChangeSet, Clocks, Key, Options, Outbox, OutboxLimits, Packing, Published, Record, Registry,
    Schema, Store, StoreError, TimeRecord, Timestamp, Transaction, VersionRecord,
};
use crate::watch::{Catalog, Change, Hub, LogLimits};
use crate::work::{Deadline, Declared, Queue, React};

/// Builds a [`State`]. Start with [`State::builder`].
///
/// ```
/// use orchstate::{State, Timestamp};
///
/// let state = State::builder().clock(|| Timestamp::UNIX_EPOCH).log_capacity(100).build()?;
/// assert_eq!(state.transact(|tx| Ok(tx.now()))?, Timestamp::UNIX_EPOCH);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct StateBuilder {
    pub(super) schema: Schema,
    catalog: Catalog,
    options: Options,
    clocks: Clocks,
    log: LogLimits,
    outbox: OutboxLimits,
    work: Declared,
    reactions: Reactions,
    migrations: Migrations,
}

/// # Rows: creating a state
impl State {
    /// An empty state with the built-in tables, the system clock and no journal.
    #[must_use]
    pub fn new() -> Self {
        Self(Arc::new(Self::builder().assemble()))
    }

    /// Returns a builder, for a state with tables of your own, another clock, a journal or other
    /// limits.
    pub fn builder() -> StateBuilder {
        StateBuilder::new()
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

/// Registers the crate's built-in tables. Private tables are rarely watched, so they get no log
/// until a watcher asks for one.
struct BuiltIn<'a>(&'a mut StateBuilder);

impl Registry for BuiltIn<'_> {
    fn add<R: Record>(&mut self, packing: Option<Packing<R>>) -> &mut Self {
        self.0.schema.add(packing);
        self.0.catalog.add(packing, R::PRIVATE);
        self
    }
}

impl StateBuilder {
    fn new() -> Self {
        let mut builder = Self {
            schema: Schema::default(),
            catalog: Catalog::default(),
            options: Options::default(),
            clocks: Clocks::system(),
            log: LogLimits::default(),
            outbox: OutboxLimits::default(),
            work: Declared::default(),
            reactions: Reactions::default(),
            migrations: Migrations::default(),
        };
        let tables = &mut BuiltIn(&mut builder);
        tables.register::<TimeRecord>();
        tables.register_packed::<VersionRecord>(Packing::first());
        crate::work::register(tables);
        #[cfg(feature = "fleet")]
        crate::fleet::register(tables);
        #[cfg(feature = "stack")]
        crate::stack::register(tables);
        builder
    }

    /// Registers a table of your own.
    pub fn table<R: Record>(mut self) -> Self {
        self.schema.add_host_table::<R>();
        self.catalog.add::<R>(None, false);
        self
    }

    /// Adds a [migration](crate::migration), which [`migrate`](Transaction::migrate) runs on data
    /// that has not been through it.
    pub fn migration(mut self, migration: Migration) -> Self {
        self.migrations.add(migration);
        self
    }

    /// Registers a queue.
    pub fn queue<K: Key + Serialize + DeserializeOwned>(mut self, queue: Queue<K>) -> Self {
        self.work.add_queue(queue);
        self
    }

    /// Runs `function` for each net change to a table, yours or built in, just before the
    /// transaction commits. The function's writes join that commit and may cause further calls. If
    /// it returns an error, the transaction aborts. It never runs on [`apply`](State::apply) or a
    /// restore.
    ///
    /// The function must do no I/O. It should not hold a handle to the state, or the state will
    /// never be freed. [Reacting to changes](crate::work#reacting-to-changes) describes the order
    /// of calls and their limits.
    pub fn on_change<R: Record>(
        mut self,
        function: impl Fn(&mut Transaction<'_>, Change<'_, R>) -> Result<(), Error>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.schema.track::<R>();
        self.reactions.add(Box::new(function));
        self
    }

    /// Registers the handler that [`expire`](Transaction::expire) calls for each key whose deadline
    /// has passed. If the handler fails or panics, its writes are rolled back and the deadline is
    /// [parked](crate::View::parked_deadlines).
    pub fn on_deadline<K: Key + Serialize + DeserializeOwned>(
        mut self,
        deadline: Deadline<K>,
        handler: impl Fn(&mut Transaction<'_>, K) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.work.add_handler(deadline.name(), handler);
        self
    }

    /// Replaces the system's wall clock, which gives the time of day.
    ///
    /// Without a [`steady_clock`](Self::steady_clock), this clock also measures durations, so it
    /// must not jump. A jump forward would count as elapsed time, and a jump back as no time.
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.clocks.wall = Some(Arc::new(clock));
        self
    }

    /// Replaces the system's monotonic clock, on which leases, backoffs and timeouts are
    /// [counted](crate::work#how-the-state-counts-time). `clock` returns the time since any fixed origin, and must never
    /// go back.
    pub fn steady_clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.clocks.steady = Some(Arc::new(clock));
        self
    }

    /// Lets leases, timeouts and deadlines keep running while the host is down, as backoffs do. Use
    /// it for a short-lived host, such as a command-line tool, in which they would otherwise never
    /// end.
    pub fn count_downtime(mut self) -> Self {
        self.clocks.counts_downtime = true;
        self
    }

    /// Makes ids, labels and positions repeatable, for tests: the same calls with the same clock
    /// and seed then give the same bytes. States that share a cloud or a cluster need different
    /// seeds, or none. Anyone who knows the seed can compute the nonces of machine starts.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Sets how many commits may be staged in an outbox before writers wait; 4,096 by default, and
    /// at least 1.
    pub fn outbox_capacity(mut self, commits: usize) -> Self {
        self.outbox.commits = commits;
        self
    }

    /// Sets how many bytes of change sets may be staged in an outbox before writers wait; 32 MiB by
    /// default. The commit that crosses the limit may have any size.
    pub fn outbox_bytes(mut self, bytes: usize) -> Self {
        self.outbox.bytes = bytes;
        self
    }

    /// Sets how many row changes each table's log keeps for watchers that are behind; 8,192 by
    /// default. A table's newest commit is kept whatever its size, for as long as a watcher has yet
    /// to read it.
    pub fn log_capacity(mut self, changes: usize) -> Self {
        self.log.changes = changes;
        self
    }

    /// Sets roughly how much memory each table's log may keep alive; 32 MiB by default. Rows are
    /// measured by what they serialize, unless they [state their size](Record::heap_bytes), and
    /// their cached JSON counts too. A table's newest commit is kept whatever its size, for as long
    /// as a watcher has yet to read it.
    pub fn log_bytes(mut self, bytes: usize) -> Self {
        self.log.bytes = bytes;
        self
    }

    /// Passes each local commit to `journal`, in order, before any reader can see the commit. Other
    /// writers wait meanwhile, so an [outbox](Self::build_with_outbox) is far faster when there are
    /// many writers.
    ///
    /// If `journal` fails or panics, the commit may or may not have been stored. The commit then
    /// fails and the state refuses all further writes. Recover a new state from the stored journal.
    pub fn journal<E: fmt::Display>(
        mut self,
        mut journal: impl FnMut(&ChangeSet) -> Result<(), E> + Send + 'static,
    ) -> Self {
        self.options.journal = Some(Box::new(move |changes| {
            journal(changes).map_err(|error| error.to_string())
        }));
        self
    }

    /// Lets the state change only through [`apply`](State::apply) and [`restore`](State::restore).
    /// Its transactions are proposals, which come from an [outbox](Self::build_with_outbox) or from
    /// [`prepare`](State::prepare).
    pub fn replica(mut self) -> Self {
        self.options.replica = true;
        self
    }

    /// Builds the state, empty.
    ///
    /// # Errors
    ///
    /// [`DuplicateTable`](crate::StoreError::DuplicateTable) if two tables, yours or built in,
    /// share a name, and [`DuplicateIndex`](crate::StoreError::DuplicateIndex) if two indexes of
    /// one table do. [`UnknownTable`](StoreError::UnknownTable) for an `on_change` of a table that
    /// is not registered. A [`WorkError`](crate::work::WorkError) if two queues or two deadlines
    /// share a name, or a queue's lease is zero. [`InvalidMigration`](StoreError::InvalidMigration)
    /// if the migrations' numbers have a gap, or their record types do not fit the tables.
    pub fn build(mut self) -> Result<State, Error> {
        self.complete()?;
        Ok(State(Arc::new(self.assemble())))
    }

    /// Builds the state with an [`Outbox`], through which every commit must pass before it shows.
    ///
    /// # Errors
    ///
    /// The errors of [`build`](Self::build), and
    /// [`JournalAndOutbox`](StoreError::JournalAndOutbox).
    pub fn build_with_outbox(mut self) -> Result<(State, Outbox), Error> {
        self.complete()?;
        if self.options.journal.is_some() {
            return Err(StoreError::JournalAndOutbox.into());
        }
        let (limits, mut shared) = (self.outbox, self.assemble());
        let outbox = shared.store.add_outbox(limits);
        Ok((State(Arc::new(shared)), outbox))
    }

    /// Adds the tables that migrations retire, and validates the declarations.
    fn complete(&mut self) -> Result<(), Error> {
        (self.migrations).register(&mut self.schema, &mut self.catalog)?;
        self.schema.check_names()?;
        self.reactions.check(&self.schema)?;
        Ok(self.work.check()?)
    }

    fn assemble(mut self) -> Shared {
        self.schema.set(self.work);
        self.schema.set(Arc::new(self.reactions));
        self.schema.set(Arc::new(self.migrations));
        self.schema.set(React(|tx| tx.react()));
        self.schema.set(self.clocks);
        self.schema.set(SCHEDULE);
        self.schema.set(FENCES);
        let published = Arc::new(Published::new(self.schema));
        let hub = Arc::new(Hub::new(Arc::clone(&published), self.catalog, self.log));
        let store = Store::new(published, hub.clone(), self.options);
        Shared { store, hub }
    }
}

impl fmt::Debug for StateBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateBuilder")
            .field("log_capacity", &self.log.changes)
            .field("log_bytes", &self.log.bytes)
            .field("journal", &self.options.journal.is_some())
            .field("replica", &self.options.replica)
            .finish_non_exhaustive()
    }
}
