//! The competing implementations, which a Rust programmer would write instead: a locked map and
//! channels.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tokio::sync::{broadcast, mpsc};

use super::{ROWS, Server, Status};

/// One change, shared by every watcher that receives it.
pub struct Change {
    pub revision: u64,
    pub old: Arc<Server>,
    pub new: Arc<Server>,
}

/// Delivers changes to the watchers. It runs under the store's lock, to keep the changes in order.
pub trait Feed: Default {
    fn send(&mut self, change: Arc<Change>);
}

#[derive(Default)]
struct Inner<F> {
    revision: u64,
    rows: BTreeMap<u64, Arc<Server>>,
    by_status: BTreeSet<(Status, u64)>,
    feed: F,
}

pub struct Store<F>(RwLock<Inner<F>>);

impl<F: Feed> Store<F> {
    pub fn filled() -> Self {
        let mut inner = Inner::default();
        for server in (0..ROWS).map(Server::new) {
            inner.by_status.insert((server.status, server.id));
            inner.rows.insert(server.id, Arc::new(server));
        }
        Self(RwLock::new(inner))
    }

    pub fn get(&self, id: u64) -> Option<Arc<Server>> {
        self.0.read().rows.get(&id).cloned()
    }

    pub fn commit(&self, id: u64) {
        let inner = &mut *self.0.write();
        let row = inner.rows.get_mut(&id).unwrap();
        let new = Arc::new(row.advanced());
        let old = std::mem::replace(row, Arc::clone(&new));
        inner.by_status.remove(&(old.status, id));
        inner.by_status.insert((new.status, id));
        inner.revision += 1;
        let revision = inner.revision;
        inner.feed.send(Arc::new(Change { revision, old, new }));
    }

    pub fn subscribe<R>(&self, subscribe: impl FnOnce(&mut F) -> R) -> R {
        subscribe(&mut self.0.write().feed)
    }
}

/// An unbounded crossbeam channel for each watcher.
#[derive(Default)]
pub struct Channels(Vec<Sender<Arc<Change>>>);

impl Channels {
    pub fn watch(&mut self) -> Receiver<Arc<Change>> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        self.0.push(sender);
        receiver
    }
}

impl Feed for Channels {
    fn send(&mut self, change: Arc<Change>) {
        self.0
            .retain(|sender| sender.send(Arc::clone(&change)).is_ok());
    }
}

/// One feed for the whole table, and hash maps with a feed for each key and each status.
#[derive(Default)]
pub struct Routed<F> {
    pub table: F,
    keys: FxHashMap<u64, F>,
    statuses: FxHashMap<Status, F>,
}

impl<F: Default> Routed<F> {
    pub fn key(&mut self, id: u64) -> &mut F {
        self.keys.entry(id).or_default()
    }

    pub fn status(&mut self, status: Status) -> &mut F {
        self.statuses.entry(status).or_default()
    }

    /// Visits the feeds that a change concerns, other than the table's.
    fn each_filtered_for(&mut self, change: &Change, mut visit: impl FnMut(&mut F)) {
        for status in [change.old.status, change.new.status] {
            self.statuses.get_mut(&status).map(&mut visit);
        }
        self.keys.get_mut(&change.new.id).map(visit);
    }

    pub fn each_for(&mut self, change: &Change, mut visit: impl FnMut(&mut F)) {
        self.each_filtered_for(change, &mut visit);
        visit(&mut self.table);
    }
}

impl<F: Feed> Feed for Routed<F> {
    fn send(&mut self, change: Arc<Change>) {
        self.each_filtered_for(&change, |feed| feed.send(Arc::clone(&change)));
        self.table.send(change);
    }
}

/// An unbounded tokio channel for each task.
#[derive(Default)]
pub struct TaskChannels(Vec<mpsc::UnboundedSender<Arc<Change>>>);

impl TaskChannels {
    pub fn watch(&mut self) -> mpsc::UnboundedReceiver<Arc<Change>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.push(sender);
        receiver
    }
}

impl Feed for TaskChannels {
    fn send(&mut self, change: Arc<Change>) {
        self.0
            .retain(|sender| sender.send(Arc::clone(&change)).is_ok());
    }
}

/// One tokio broadcast channel, long enough that no benchmark's reader lags.
pub struct Broadcast(broadcast::Sender<Arc<Change>>);

impl Broadcast {
    pub fn watch(&mut self) -> broadcast::Receiver<Arc<Change>> {
        self.0.subscribe()
    }

    /// Adds a watcher. The first watcher's `capacity` decides how far behind any watcher may fall.
    pub fn watch_up_to(&mut self, capacity: usize) -> broadcast::Receiver<Arc<Change>> {
        if self.0.receiver_count() == 0 {
            self.0 = broadcast::Sender::new(capacity);
        }
        self.watch()
    }
}

impl Default for Broadcast {
    fn default() -> Self {
        Self(broadcast::Sender::new(1024))
    }
}

impl Feed for Broadcast {
    fn send(&mut self, change: Arc<Change>) {
        let _nobody_listens = self.0.send(change);
    }
}
