//! Commits that are more than a log may hold. One is kept only while some watcher is still owed it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::log::{Evicted, TableLog, TopicId};
use super::route::Topic;
use crate::store::TableId;

/// Numbers a state's large commits. It wraps around, which at worst sends a watcher a snapshot.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct LargeNumber(pub(crate) u32);

impl LargeNumber {
    fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() > 0
    }
}

/// Keeps a large commit for a watcher that has resumed from before it, and so was not counted with its topic.
pub(super) type Loan = Arc<()>;

#[derive(Default)]
pub(super) struct LargeCommits {
    /// At most one for each table, since the next commit to a table pushes the last out.
    kept: Vec<LargeCommit>,
    newest: LargeNumber,
}

struct LargeCommit {
    table: TableId,
    number: LargeNumber,
    /// How many of each topic's watchers have not read it.
    unread: FxHashMap<TopicId, usize>,
    loan: Loan,
}

impl LargeCommits {
    /// Notes a commit to a table, before the `touched` topics are published.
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

    /// Notes that one watcher of a topic needs none of those after `settled`, and gives its new number.
    pub(super) fn settle(&mut self, topic: &Topic, settled: LargeNumber) -> LargeNumber {
        for commit in (self.kept.iter_mut()).filter(|commit| commit.number.is_after(settled)) {
            if let Some(unread @ 2..) = commit.unread.get_mut(&topic.id) {
                *unread -= 1;
            } else {
                commit.unread.remove(&topic.id);
            }
        }
        topic.last_large()
    }

    /// A loan of each one in a topic's tables.
    pub(super) fn lend(&self, topic: &Topic) -> Vec<Loan> {
        let is_selected = |table| topic.selection.iter().any(|it| it.table() == table);
        let selected = self.kept.iter().filter(|commit| is_selected(commit.table));
        selected.map(|commit| Arc::clone(&commit.loan)).collect()
    }

    /// Forgets them all, as the logs start again.
    pub(super) fn forget(&mut self) {
        self.kept.clear();
    }

    /// Takes those that nobody is owed out of their logs.
    pub(super) fn evict_read(&mut self, logs: &mut [TableLog], evicted: &mut Evicted) {
        let is_read =
            |it: &mut LargeCommit| it.unread.is_empty() && Arc::strong_count(&it.loan) == 1;
        for commit in self.kept.extract_if(.., is_read) {
            if let Some(log) = logs.get_mut(commit.table.index()) {
                log.clear(evicted);
            }
        }
    }
}
