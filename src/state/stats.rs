//! Figures for a host's metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::State;
use crate::store::Revision;

/// The size of a state and the health of its writers, its watchers and its outbox, from
/// [`State::stats`].
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::State;
///
/// let state = State::new();
/// let _watcher = state.watch_all();
/// let stats = state.stats();
/// assert_eq!((stats.rows["machines"], stats.watchers), (0, 1));
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The current revision.
    pub revision: Revision,
    /// The number of rows in each table, private ones included.
    pub rows: BTreeMap<&'static str, usize>,
    /// How many of the newest commits are still complete in the logs.
    pub log_commits: usize,
    /// The number of row changes in the logs of all tables.
    pub log_changes: usize,
    /// Roughly how much memory the logs keep alive.
    pub log_bytes: usize,
    /// The number of watchers that exist.
    pub watchers: usize,
    /// How many watchers have fallen off a log. A watcher is counted once a read detects the lag.
    pub lagged_watchers: usize,
    /// How often any watcher, dropped ones included, has fallen off a log or failed to resume.
    pub lags: u64,
    /// How many commits are staged in the outbox, handed out or not.
    pub staged_commits: usize,
    /// The total size of the staged change sets.
    pub staged_bytes: usize,
    /// How many batches the outbox has handed out.
    pub batches: u64,
    /// The total number of commits in those batches.
    pub batched_commits: u64,
    /// The number of commits in the largest batch.
    pub largest_batch: usize,
    /// How long the open transaction, if there is one, has held the writer's lock.
    pub writer_held_for: Option<Duration>,
    /// How many threads and tasks wait for that lock.
    pub waiting_writers: usize,
    /// Why the state has halted, if it has.
    pub halted: Option<String>,
}

/// # Diagnostics
impl State {
    /// Returns the current statistics. The cost does not depend on the number of rows or watchers.
    #[must_use]
    pub fn stats(&self) -> Stats {
        let snapshot = self.snapshot();
        let (figures, outbox) = (self.0.hub.figures(), self.0.store.outbox_figures());
        Stats {
            revision: snapshot.revision(),
            rows: snapshot
                .tables()
                .map(|table| (table.name(), table.len()))
                .collect(),
            log_commits: figures.commits,
            log_changes: figures.changes,
            log_bytes: figures.bytes,
            watchers: figures.watchers,
            lagged_watchers: figures.lagged_watchers,
            lags: figures.lags,
            staged_commits: outbox.staged_commits,
            staged_bytes: outbox.staged_bytes,
            batches: outbox.batches,
            batched_commits: outbox.batched_commits,
            largest_batch: outbox.largest_batch,
            writer_held_for: self.0.store.occupancy().held_for(),
            waiting_writers: self.0.store.occupancy().waiting(),
            halted: self.0.store.halted().map(String::from),
        }
    }
}
