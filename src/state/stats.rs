//! Figures for a host's metrics.

use std::collections::BTreeMap;

use serde::Serialize;

use super::State;
use crate::store::Revision;

/// The size of a state and the health of its watchers, from [`State::stats`].
///
/// ```
/// use orchstate::State;
///
/// let state = State::new();
/// let _watcher = state.watch_all();
/// let stats = state.stats();
/// assert_eq!((stats.rows["machines"], stats.watchers), (0, 1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The current revision.
    pub revision: Revision,
    /// The number of rows in each table, private ones included.
    pub rows: BTreeMap<&'static str, usize>,
    /// The number of commits in the log.
    pub log_commits: usize,
    /// The number of row changes in those commits.
    pub log_changes: usize,
    /// The number of watchers that exist.
    pub watchers: usize,
    /// How many of them have fallen off the log. One counts from the read that finds this out.
    pub lagged_watchers: usize,
    /// How often any watcher, dropped ones included, has fallen off the log.
    pub lags: u64,
}

impl State {
    /// Current figures. Their cost does not depend on the number of rows or watchers.
    #[must_use]
    pub fn stats(&self) -> Stats {
        let snapshot = self.snapshot();
        let (log_commits, log_changes) = self.0.hub.log_size();
        let (watchers, lagged_watchers, lags) = self.0.hub.watcher_counts();
        Stats {
            revision: snapshot.revision(),
            rows: snapshot
                .tables()
                .map(|table| (table.name(), table.len()))
                .collect(),
            log_commits,
            log_changes,
            watchers,
            lagged_watchers,
            lags,
        }
    }
}
