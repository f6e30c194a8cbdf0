//! The choices that are made once, when a state is built.

use std::fmt;
use std::sync::Arc;

use super::{Shared, State};
use crate::Error;
use crate::store::{ChangeSet, Options, Published, Record, Schema, Store, Timestamp};
use crate::watch::Hub;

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
    options: Options,
    log_capacity: usize,
}

impl StateBuilder {
    pub(super) fn new() -> Self {
        let mut schema = Schema::new();
        crate::fleet::register(&mut schema);
        crate::stack::register(&mut schema);
        Self {
            schema,
            options: Options {
                clock: Box::new(Timestamp::now),
                journal: None,
                replica: false,
            },
            log_capacity: 8192,
        }
    }

    /// Registers a table of your own.
    pub fn table<R: Record>(mut self) -> Self {
        self.schema.register::<R>();
        self
    }

    /// Replaces the system clock. A transaction reads it at most once.
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.options.clock = Box::new(clock);
        self
    }

    /// Sets how many row changes the log keeps for watchers that are behind; 8,192 by default.
    /// The newest commit is kept whatever its size.
    pub fn log_capacity(mut self, changes: usize) -> Self {
        self.log_capacity = changes;
        self
    }

    /// Shows `journal` each local commit, in order, before any reader can see it.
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

    /// Refuses local commits, so that the state changes only through [`apply`](State::apply) and
    /// [`restore`](State::restore). [`prepare`](State::prepare) still works.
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
    /// one table do.
    pub fn build(self) -> Result<State, Error> {
        self.schema.check_names()?;
        Ok(self.assemble())
    }

    pub(super) fn assemble(self) -> State {
        let published = Arc::new(Published::new(self.schema));
        let hub = Arc::new(Hub::new(Arc::clone(&published), self.log_capacity));
        let store = Store::new(published, hub.clone(), self.options);
        State(Arc::new(Shared { store, hub }))
    }
}

impl fmt::Debug for StateBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateBuilder")
            .field("log_capacity", &self.log_capacity)
            .field("journal", &self.options.journal.is_some())
            .field("replica", &self.options.replica)
            .finish_non_exhaustive()
    }
}
