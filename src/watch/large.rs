//! Commits that exceed a log's limits. Such a commit is kept only while a watcher has yet to read
//! it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::log::{Evicted, TableLog, TopicId};
use super::route::{LargeNumber, Topic};
use crate::store::TableId;

/// Keeps a large commit alive for a watcher that resumed from before it. That watcher was not
/// counted among the topic's readers when the commit was made.
pub(super) type Loan = Arc<()>;

#[derive(Default)]
pub(super) struct LargeCommits {
    /// At most one for each table, since the next commit to a table evicts the previous one.
    kept: Vec<LargeCommit>,
    newest: LargeNumber,
}

struct LargeCommit {
    table: TableId,
    number: LargeNumber,
    /// For each topic, how many of its watchers have not read the commit.
    unread: FxHashMap<TopicId, usize>,
    loan: Loan,
}

impl LargeCommits {
    /// Records a commit to a table if it is large. Call this before the `touched` topics are
    /// published.
    pub(super) fn note<'a>(
        &mut self,
        (table, log): (TableId, &TableLog),
        touched: impl Iterator<Item = &'a Topic>,
    ) {
        self.kept.retain(|commit| commit.table != table);
        if log.is_over() {
            self.newest.0 = self.newest.0.wrapping_add(1);
            let touched = touched.inspect(|topic| topic.set_last_large(self.newest));
            let watched = touched.filter(|topic| topic.readers() > 0);
            self.kept.push(LargeCommit {
                table,
                number: self.newest,
                loan: Loan::default(),
                unread: watched.map(|topic| (topic.id, topic.readers())).collect(),
            });
        }
    }

    /// Notes that one watcher of a topic is done with the large commits after `last_large_read`.
    /// Returns the watcher's new `last_large_read`.
    pub(super) fn release_large(
        &mut self,
        topic: &Topic,
        last_large_read: LargeNumber,
    ) -> LargeNumber {
        for commit in
            (self.kept.iter_mut()).filter(|commit| commit.number.is_after(last_large_read))
        {
            if let Some(unread @ 2..) = commit.unread.get_mut(&topic.id) {
                *unread -= 1;
            } else {
                commit.unread.remove(&topic.id);
            }
        }
        topic.last_large()
    }

    /// Returns a loan of each large commit in the topic's tables.
    pub(super) fn lend(&self, topic: &Topic) -> Vec<Loan> {
        let is_selected = |table| {
            topic
                .selection
                .iter()
                .any(|selector| selector.table() == table)
        };
        let selected = self.kept.iter().filter(|commit| is_selected(commit.table));
        selected.map(|commit| Arc::clone(&commit.loan)).collect()
    }

    /// Forgets every large commit, when the logs restart.
    pub(super) fn forget(&mut self) {
        self.kept.clear();
    }

    /// Evicts from the logs the large commits that no watcher needs any more.
    pub(super) fn evict_read(&mut self, logs: &mut [TableLog], evicted: &mut Evicted) {
        let is_read = |commit: &mut LargeCommit| {
            commit.unread.is_empty() && Arc::strong_count(&commit.loan) == 1
        };
        for commit in self.kept.extract_if(.., is_read) {
            if let Some(log) = logs.get_mut(commit.table.index()) {
                log.clear(evicted);
            }
        }
    }
}
