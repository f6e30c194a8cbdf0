//! The choices that are made once, when a state is built.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::expiry::SCHEDULE;
use super::handle::{Shared, State};
use super::history::FENCES;
use super::migration::{Migration, Migrations};
use super::reactions::Reactions;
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

impl State {
    /// An empty state with the built-in tables, the system clock and no journal.
    #[must_use]
    pub fn new() -> Self {
        Self(Arc::new(Self::builder().assemble()))
    }

    /// Starts a state with tables of your own, another clock, a journal or other limits.
    pub fn builder() -> StateBuilder {
        StateBuilder::new()
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

/// Registers the crate's own tables. Few of its private ones are ever watched.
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
        self.schema.add_hosts::<R>();
        self.catalog.add::<R>(None, false);
        self
    }

    /// Adds a [migration](crate::migration), which [`migrate`](Transaction::migrate) runs on data that has not
    /// been through it.
    pub fn migration(mut self, migration: Migration) -> Self {
        self.migrations.add(migration);
        self
    }

    /// Registers a queue.
    pub fn queue<K: Key + Serialize + DeserializeOwned>(mut self, queue: Queue<K>) -> Self {
        self.work.add_queue(queue);
        self
    }

    /// Runs `function` for each net change to a table, yours or built in, just before its transaction
    /// commits. Its writes are part of that commit and may cause further calls, and its error aborts
    /// the transaction. It never runs on [`apply`](State::apply) or a restore.
    ///
    /// It must do no I/O, and should not hold the state, which would then never be freed.
    /// [Reacting to changes](crate::work#reacting-to-changes) has the order and the limits.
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

    /// Has [`expire`](Transaction::expire) call `handler` with each key whose deadline has come. If it
    /// fails or panics, its writes are taken back and the deadline is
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
    /// Without a [`steady_clock`](Self::steady_clock) it also measures lengths, so it must not step: a step
    /// forward then counts as time that has passed, and a step back as none.
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.clocks.wall = Some(Arc::new(clock));
        self
    }

    /// Replaces the system's monotonic clock, on which leases, backoffs and timeouts are
    /// [counted](crate::work#time). It gives the time since any origin, and never goes back.
    pub fn steady_clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.clocks.steady = Some(Arc::new(clock));
        self
    }

    /// Lets leases, timeouts and deadlines run on while the host is down, as backoffs do. It is for a host that
    /// lives only for moments, such as a command line, in which they would otherwise never end.
    pub fn count_downtime(mut self) -> Self {
        self.clocks.counts_downtime = true;
        self
    }

    /// Makes ids, labels and positions repeatable, for tests: the same calls with the same clock and
    /// seed then give the same bytes. States that share a cloud or a cluster need different seeds,
    /// or none. Whoever knows the seed can work out the nonces of starts.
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
    /// default. The commit that passes it may have any size.
    pub fn outbox_bytes(mut self, bytes: usize) -> Self {
        self.outbox.bytes = bytes;
        self
    }

    /// Sets how many row changes each table's log keeps for watchers that are behind; 8,192 by
    /// default. A table's newest commit is kept whatever its size, for as long as a watcher is owed it.
    pub fn log_capacity(mut self, changes: usize) -> Self {
        self.log.changes = changes;
        self
    }

    /// Sets roughly how much memory each table's log may keep alive; 32 MiB by default. Rows are
    /// measured by what they serialize, unless they [state their size](Record::heap_bytes), and the JSON that is
    /// kept of them counts too. A table's newest commit is kept whatever its size, for as long as a watcher is owed it.
    pub fn log_bytes(mut self, bytes: usize) -> Self {
        self.log.bytes = bytes;
        self
    }

    /// Shows `journal` each local commit, in order, before any reader can see it. Other writers
    /// wait meanwhile, so with many of them an [outbox](Self::build_with_outbox) is far faster.
    ///
    /// If it fails or panics, nobody knows whether the commit was stored. So the commit fails and
    /// the state refuses all further writes; recover a new one from what the journal holds.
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
    /// one table do. [`UnknownTable`](StoreError::UnknownTable) for an `on_change` of a table that is
    /// not registered. A [`WorkError`](crate::work::WorkError) if two queues or two deadlines share a name,
    /// or a queue's lease is zero. [`InvalidMigration`](StoreError::InvalidMigration) if the migrations' numbers
    /// have a gap, or their record types do not fit the tables.
    pub fn build(mut self) -> Result<State, Error> {
        self.complete()?;
        Ok(State(Arc::new(self.assemble())))
    }

    /// Builds the state with an [`Outbox`], through which every commit must pass before it shows.
    ///
    /// # Errors
    ///
    /// Those of [`build`](Self::build), and [`JournalAndOutbox`](StoreError::JournalAndOutbox).
    pub fn build_with_outbox(mut self) -> Result<(State, Outbox), Error> {
        self.complete()?;
        if self.options.journal.is_some() {
            return Err(StoreError::JournalAndOutbox.into());
        }
        let (limits, mut shared) = (self.outbox, self.assemble());
        let outbox = shared.store.add_outbox(limits);
        Ok((State(Arc::new(shared)), outbox))
    }

    /// Adds the tables that migrations retire, and checks all that was declared.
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
