//! What a state's watchers share, and how commits reach them.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::error::WatchError;
use super::large::{LargeCommits, Loan};
use super::log::{
    Evicted, History, LogAddress, LogLimits, LogReader, Parts, Reaper, Retained, TableLog,
};
use super::onset::{NextOnset, Onset, Onsets};
use super::route::{
    Appended, Backlog, Catalog, LargeNumber, LoggedTable, Routes, Selection, Subscription, Topic,
};
use super::wait::Woken;
use crate::store::{HeldBatches, Key, Listener, Position, Publication, Published, Revision};
use crate::store::{Snapshot, StoreError, probe_ord};
use crate::sync::Mutex;

/// The logs and topics that a state's watchers share. Watchers keep the hub alive after the state
/// is dropped, so that every commit is still delivered.
pub(crate) struct Hub {
    published: Arc<Published>,
    /// Indexed by table id, as are `is_logged` and `retained`.
    tables: Arc<[Box<dyn LoggedTable>]>,
    limits: LogLimits,
    is_logged: Box<[AtomicBool]>,
    pub(super) retained: Box<[Arc<Retained>]>,
    /// A commit holds this lock from before it changes the tables until it has touched its topics.
    /// Any other holder therefore sees the tables, the logs and the topics at the same commit.
    inner: Mutex<Inner>,
    reaper: Reaper,
    pub(super) end: OnceLock<WatchError>,
    pub(super) watchers: AtomicUsize,
    pub(super) lagged_watchers: AtomicUsize,
    pub(super) lags: AtomicU64,
}

struct Inner {
    routes: Routes,
    logs: Box<[TableLog]>,
    large: LargeCommits,
    onsets: Onsets,
    history: History,
    marks: u64,
    restores: u64,
}

/// A snapshot, with a topic's last touch and the count of restores at the same commit.
pub(super) struct TopicSnapshot {
    pub(super) snapshot: Snapshot,
    /// The cursor for a watcher that has read the snapshot.
    pub(super) last: LogAddress,
    pub(super) restores: u64,
    pub(super) onset: Option<NextOnset>,
}

/// The figures of [`Stats`](crate::Stats) that are about watchers.
pub(crate) struct Figures {
    pub(crate) commits: usize,
    pub(crate) changes: usize,
    pub(crate) bytes: usize,
    pub(crate) watchers: usize,
    pub(crate) lagged_watchers: usize,
    pub(crate) lags: u64,
}

impl Hub {
    pub(crate) fn new(published: Arc<Published>, catalog: Catalog, limits: LogLimits) -> Self {
        let tables = catalog.open(&published.snapshot()).into();
        Self::with_tables(published, tables, limits)
    }

    /// Whether this thread has a transaction open on the state.
    pub(super) fn is_written_by_this_thread(&self) -> bool {
        self.published.writer.is_held_by_this_thread()
    }

    pub(super) fn held_batches(&self) -> HeldBatches {
        HeldBatches::of(&self.published)
    }

    /// Creates the hub of a fork, with the same schema but no watchers or history.
    pub(crate) fn fork(&self, published: Arc<Published>) -> Self {
        let position = published.snapshot().position();
        let hub = Self::with_tables(published, Arc::clone(&self.tables), self.limits);
        hub.restore(position, &mut || {}, &mut || {});
        hub
    }

    fn with_tables(
        published: Arc<Published>,
        tables: Arc<[Box<dyn LoggedTable>]>,
        limits: LogLimits,
    ) -> Self {
        let retained: Box<[Arc<Retained>]> = tables.iter().map(|_| Arc::default()).collect();
        let logs = tables.iter().zip(&retained);
        let logs =
            logs.map(|(table, retained)| TableLog::new(table.id(), limits, Arc::clone(retained)));
        Self {
            published,
            inner: Mutex::new(Inner {
                routes: Routes::new(tables.len()),
                logs: logs.collect(),
                history: History::new(limits.changes),
                large: LargeCommits::default(),
                onsets: Onsets::default(),
                marks: 0,
                restores: 0,
            }),
            is_logged: tables
                .iter()
                .map(|table| (!table.is_bookkeeping()).into())
                .collect(),
            tables,
            limits,
            retained,
            reaper: Reaper::default(),
            end: OnceLock::new(),
            watchers: AtomicUsize::new(0),
            lagged_watchers: AtomicUsize::new(0),
            lags: AtomicU64::new(0),
        }
    }

    pub(crate) fn public_tables(&self) -> Subscription<()> {
        Subscription::tables(
            self.tables
                .iter()
                .filter_map(|table| table.public())
                .collect(),
        )
    }

    pub(crate) fn named_tables(
        &self,
        names: impl Iterator<Item: AsRef<str>>,
    ) -> Result<Subscription<()>, StoreError> {
        let public: Vec<_> = self
            .tables
            .iter()
            .filter_map(|table| table.public())
            .collect();
        let mut chosen = std::collections::BTreeMap::new();
        for name in names {
            let name = name.as_ref();
            let found = public.iter().find(|selector| selector.name() == name);
            let selector = found.ok_or_else(|| StoreError::no_public_table(name))?;
            chosen.insert(selector.table(), Arc::clone(selector));
        }
        Ok(Subscription::tables(chosen.into_values().collect()))
    }

    pub(super) fn join<T: Key>(&self, subscription: Subscription<T>) -> Arc<Topic> {
        probe_ord(subscription.value_to_route());
        self.admit(|routes| routes.join(subscription))
    }

    /// Joins the union of some topics. Each topic must keep at least one watcher during the call.
    pub(super) fn join_union<'a>(
        &self,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
    ) -> Result<Arc<Topic>, StoreError> {
        let members = self.inner.lock().routes.members(topics);
        let selection = Selection::union(members.iter().map(|member| &member.selection))?;
        Ok(self.admit(|routes| routes.join_union(members, selection)))
    }

    fn admit(&self, join: impl FnOnce(&mut Routes) -> Arc<Topic>) -> Arc<Topic> {
        let (mut inner, mut woken) = (self.inner.lock(), Woken::default());
        let topic = join(&mut inner.routes);
        let tables = topic
            .selection
            .iter()
            .map(|selector| selector.table().index());
        (tables.filter_map(|table| self.is_logged.get(table)))
            .for_each(|is_logged| is_logged.store(true, Ordering::Relaxed));
        if self.end.get().is_some() {
            topic.close(&mut woken);
        }
        drop(inner);
        woken.wake();
        self.watchers.fetch_add(1, Ordering::Relaxed);
        topic
    }

    /// Counts a watcher as a reader of its topic's future commits. Returns the number of the
    /// topic's latest large commit, which the watcher does not need.
    pub(super) fn add_reader(&self, topic: &Topic) -> LargeNumber {
        let _inner = self.inner.lock();
        topic.add_reader();
        topic.last_large()
    }

    /// Stops counting a watcher as a reader, and releases its hold on the large commits after
    /// `last_large_read`.
    pub(super) fn remove_reader(&self, topic: &Topic, last_large_read: LargeNumber) {
        let (mut evicted, mut inner) = (Evicted::new(), self.inner.lock());
        inner.release_large(topic, last_large_read, &mut evicted);
        topic.remove_reader();
    }

    pub(super) fn leave(&self, topic: &Topic) {
        let mut inner = self.inner.lock();
        inner.routes.leave(topic);
        let _unwanted = (topic.watchers() == 0).then(|| inner.onsets.take(topic.id));
        drop(inner);
        self.watchers.fetch_sub(1, Ordering::Relaxed);
    }

    /// Releases one watcher's hold on the large commits that it has read, unless the topic has been
    /// touched since `cursor`. Returns the number of the last large commit that the watcher is done
    /// with.
    pub(super) fn release_large(
        &self,
        topic: &Topic,
        cursor: Option<LogAddress>,
        last_large_read: LargeNumber,
    ) -> LargeNumber {
        let (mut evicted, mut inner) = (Evicted::new(), self.inner.lock());
        match cursor.is_none_or(|cursor| cursor == topic.last()) {
            true => inner.release_large(topic, last_large_read, &mut evicted),
            false => last_large_read,
        }
    }

    pub(super) fn topic_snapshot(&self, topic: &Topic, wants_onset: bool) -> TopicSnapshot {
        let mut inner = self.inner.lock();
        TopicSnapshot {
            snapshot: self.published.snapshot(),
            last: topic.last(),
            restores: inner.restores,
            onset: wants_onset.then(|| inner.onsets.expect(topic.id)),
        }
    }

    /// Returns the newest position, and the topic's last touch at that position.
    pub(super) fn newest(&self, topic: &Topic) -> (Position, LogAddress) {
        let inner = self.inner.lock();
        (inner.history.newest(), topic.last())
    }

    pub(super) fn position_at(&self, revision: Revision) -> Option<Position> {
        self.inner.lock().history.at(revision)
    }

    pub(super) fn borrow_large_commits(&self, topic: &Topic) -> Vec<Loan> {
        self.inner.lock().large.lend(topic)
    }

    /// Returns loans, and evicts the large commits that only those loans kept.
    pub(super) fn return_loans(&self, loans: Vec<Loan>) {
        if !loans.is_empty() {
            drop(loans);
            let mut evicted = Evicted::new();
            let inner = &mut *self.inner.lock();
            inner.large.evict_read(&mut inner.logs, &mut evicted);
        }
    }

    /// Returns the matching changes since `position`, and the cursor that follows them. Returns
    /// `None` if the position belongs to another history or selection, or if some of the changes
    /// have left the logs.
    pub(super) fn backlog(
        &self,
        topic: &Topic,
        position: Position,
    ) -> Option<(Backlog, LogAddress)> {
        let position = Some(position).filter(|position| position.serves(topic.selection.id))?;
        let (since, inner) = (position.revision(), self.inner.lock());
        inner.history.at(since).filter(|known| *known == position)?;
        let (snapshot, cursor) = (self.published.snapshot(), topic.last());
        let tables = topic
            .selection
            .iter()
            .map(|selector| selector.table().index());
        let recent: SmallVec<[_; 1]> = tables
            .map(|table| inner.logs.get(table)?.since(since))
            .collect();
        // Release the lock first, because scanning runs the host's index functions.
        drop(inner);
        let mut backlog = Vec::new();
        for (selector, recent) in topic.selection.iter().zip(recent) {
            selector.backlog(since, &snapshot, recent, &mut backlog)?;
        }
        Some((backlog, cursor))
    }

    pub(crate) fn figures(&self) -> Figures {
        let inner = self.inner.lock();
        let logs = inner.logs.iter().zip(&self.is_logged);
        let logs = logs.filter(|(_, is_logged)| is_logged.load(Ordering::Relaxed));
        let (mut changes, mut bytes, mut complete_after) = (0, 0, Revision::default());
        for (log, _) in logs {
            (changes, bytes) = (changes + log.size().0, bytes + log.size().1);
            complete_after = complete_after.max(log.complete_after());
        }
        let commits =
            (inner.history.newest().revision().get()).saturating_sub(complete_after.get());
        Figures {
            commits: usize::try_from(commits).unwrap_or(usize::MAX),
            changes,
            bytes,
            watchers: self.watchers.load(Ordering::Relaxed),
            lagged_watchers: self.lagged_watchers.load(Ordering::Relaxed),
            lags: self.lags.load(Ordering::Relaxed),
        }
    }

    fn logged(&self, table: usize) -> Option<&dyn LoggedTable> {
        let is_logged = self.is_logged.get(table)?.load(Ordering::Relaxed);
        self.tables
            .get(table)
            .filter(|_| is_logged)
            .map(|table| &**table)
    }

    /// Applies a commit, and adds it to the logs. Returns the number of changes that were logged.
    fn append(
        &self,
        commit: &mut Publication<'_>,
        evicted: &mut Evicted,
        woken: &mut Woken,
    ) -> usize {
        // Weighing runs host code, so do it before taking the lock that readers need.
        let (mut sizes, mut changed) = (SmallVec::new(), SmallVec::<[_; 8]>::new());
        for &id in commit.draft().changed() {
            let start = sizes.len();
            if let Some(table) = self.logged(id.index()) {
                table.weigh(commit.draft(), &mut sizes);
            }
            changed.push((id, start..sizes.len()));
        }

        let inner = &mut *self.inner.lock();
        let (draft, position) = commit.apply();
        inner.history.push(position);
        let mut touched = SmallVec::<[&Topic; 8]>::new();
        for (id, own_sizes) in changed {
            let Some(log) = inner.logs.get_mut(id.index()) else {
                continue;
            };
            let Some(table) = self.logged(id.index()) else {
                log.restart_at(position.revision(), evicted);
                continue;
            };
            let sizes = sizes.get(own_sizes).unwrap_or_default();
            let hits = inner.routes.hits(id, draft);
            table.append(
                draft,
                Appended {
                    position,
                    sizes,
                    hits: &hits,
                },
                log,
            );
            log.trim(position.revision(), evicted);
            let whole = hits.whole.iter().copied();
            let topics = whole.chain(hits.filtered.iter().map(|(_, topic, _)| *topic));
            inner.large.note((id, log), topics.clone());
            touched.extend(topics);
        }
        for topic in touched {
            let before = topic.last();
            topic.publish(woken);
            if let Some(next) = inner.onsets.take(topic.id) {
                self.record_onset(topic, before, &next);
            }
        }
        inner.large.evict_read(&mut inner.logs, evicted);
        sizes.len()
    }

    /// Records the commit that has just touched a topic, for its `net_on_lag` watchers. `before` is
    /// the topic's previous touch.
    fn record_onset(&self, topic: &Topic, before: LogAddress, next: &NextOnset) {
        let (mut changes, touches) = (Parts::new(), (before, topic.last()));
        if (LogReader::default().gather(&self.retained, topic.id, touches, &mut changes)).is_ok() {
            next.get_or_init(|| Onset::new(&topic.selection, changes, &self.published.snapshot()));
        }
    }
}

impl Inner {
    fn release_large(
        &mut self,
        topic: &Topic,
        last_large_read: LargeNumber,
        evicted: &mut Evicted,
    ) -> LargeNumber {
        let last_large_read = self.large.release_large(topic, last_large_read);
        self.large.evict_read(&mut self.logs, evicted);
        last_large_read
    }
}

impl Listener for Hub {
    fn commit(&self, mut commit: Publication<'_>) {
        let (mut evicted, mut woken) = (Evicted::new(), Woken::default());
        let changes = self.append(&mut commit, &mut evicted, &mut woken);
        commit.finish();
        woken.wake();
        self.reaper.reap(evicted, changes);
    }

    fn restore(&self, position: Position, replace: &mut dyn FnMut(), unlock: &mut dyn FnMut()) {
        let (mut evicted, mut woken) = (Evicted::new(), Woken::default());
        let mut inner = self.inner.lock();
        replace();
        inner.restores += 1;
        inner.large.forget();
        inner.history.restart_at(position);
        for log in &mut inner.logs {
            log.restart_at(position.revision(), &mut evicted);
        }
        inner.marks += 1;
        let mut mark =
            |topic: &Topic| topic.force_snapshot(LogAddress::mark(inner.marks), &mut woken);
        inner.routes.for_each(&mut mark);
        drop(inner);
        unlock();
        woken.wake();
    }

    fn end(&self, halted: Option<&str>) {
        let why = halted.map_or(WatchError::Closed, WatchError::halted);
        let (inner, mut woken) = (self.inner.lock(), Woken::default());
        self.end.get_or_init(|| why);
        let mut close = |topic: &Topic| topic.close(&mut woken);
        inner.routes.for_each(&mut close);
        drop(inner);
        woken.wake();
    }
}
