//! Waiting on many watchers at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, future, mem};

use slab::Slab;

use crate::store::{BatchHold, wait_unless_holding_batch};
use crate::sync::Mutex;
use crate::sync::{Parker, Timeout};
use crate::watch::error::WatchError;
use crate::watch::event::Event;
use crate::watch::watcher::Watcher;

/// Many watchers, each under a key of your choice, that one thread or task reads. Idle watchers add
/// nothing to the cost of a read, and ready watchers take turns.
///
/// Each read returns a key and an event. When a watcher ends, its key is returned once with the
/// error, and the watcher leaves the set. The watchers may belong to different states.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::watch::WatchSet;
/// use orchstate::{MachineSpec, State};
///
/// let state = State::new();
/// let mut clients = WatchSet::new();
/// clients.insert("first", state.watch_machine(&"0".parse()?));
/// clients.insert("second", state.watch_machine(&"1".parse()?));
/// while let Some((_, event)) = clients.try_recv() {
///     assert!(event?.is_snapshot());
/// }
///
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let (client, event) = clients.recv().unwrap();
/// assert_eq!((client, event?.iter().count()), ("first", 1));
/// assert!(clients.try_recv().is_none());
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a set does nothing unless it is read"]
pub struct WatchSet<K> {
    members: Slab<SetMember<K>>,
    numbers: BTreeMap<K, usize>,
    /// The members to read, in order. A member's `is_ready` flag keeps it from being queued twice.
    ready: VecDeque<usize>,
    woken: Arc<Mutex<WokenMembers>>,
    parker: Option<Box<Parker>>,
}

struct SetMember<K> {
    key: K,
    watcher: Watcher,
    waker: Waker,
    is_ready: bool,
}

/// The members that were woken since the set last checked, and the waker of the set's reader.
#[derive(Default)]
struct WokenMembers {
    numbers: Vec<usize>,
    reader: Option<Waker>,
}

type Received<K> = Option<(K, Result<Event, WatchError>)>;

impl<K: Ord + Clone> WatchSet<K> {
    /// An empty set.
    pub fn new() -> Self {
        Self {
            members: Slab::new(),
            numbers: BTreeMap::new(),
            ready: VecDeque::new(),
            woken: Arc::default(),
            parker: None,
        }
    }

    /// Adds a watcher, and returns the watcher that previously had the key.
    pub fn insert(&mut self, key: K, watcher: Watcher) -> Option<Watcher> {
        let replaced = self.remove(&key);
        let (number, woken) = (self.members.vacant_key(), Arc::downgrade(&self.woken));
        self.numbers.insert(key.clone(), number);
        let waker = Waker::from(Arc::new(MemberWaker { number, woken }));
        // Wake the new member, so that a pending read notices it.
        waker.wake_by_ref();
        self.members.insert(SetMember {
            key,
            watcher,
            waker,
            is_ready: false,
        });
        replaced
    }

    /// Removes a watcher and returns it. Its undelivered events can still be read from it.
    pub fn remove(&mut self, key: &K) -> Option<Watcher> {
        let number = self.numbers.remove(key)?;
        Some(self.members.try_remove(number)?.watcher)
    }

    /// A watcher, to ask for its [position](Watcher::position).
    pub fn get(&self, key: &K) -> Option<&Watcher> {
        Some(&self.members.get(*self.numbers.get(key)?)?.watcher)
    }

    /// The keys and watchers, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &Watcher)> {
        let members = self
            .numbers
            .values()
            .filter_map(|number| self.members.get(*number));
        members.map(|member| (&member.key, &member.watcher))
    }

    /// The number of watchers in the set.
    #[must_use]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether the set has no watchers.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The next event, if any watcher has one ready.
    pub fn try_recv(&mut self) -> Received<K> {
        loop {
            if self.ready.is_empty() {
                self.collect_woken();
            }
            let number = self.ready.pop_front()?;
            let Some(member) = self
                .members
                .get_mut(number)
                .filter(|member| member.is_ready)
            else {
                continue;
            };
            let read = member.watcher.try_recv();
            member.is_ready = false;
            // Requeue the member through its waker, which puts it behind the members that are
            // already ready.
            if read.is_ok() && !member.watcher.arm(&member.waker) {
                member.waker.wake_by_ref();
            }
            let key = match read {
                Ok(None) => continue,
                _ => member.key.clone(),
            };
            if read.is_err() {
                self.remove(&key);
            }
            return Some((key, read.transpose()?));
        }
    }

    /// Blocks until there is an event. It gives `None` at once if the set is empty, and
    /// [`WatchError::InTransaction`] or [`WatchError::HoldsBatch`] if this thread keeps
    /// the state of every member from committing.
    pub fn recv(&mut self) -> Received<K> {
        let hold = |set: &Self| {
            let mut holds = set.iter().map(|(_, watcher)| watcher.hold());
            let least = holds.try_fold(BatchHold::Next, |least, hold| {
                (hold > BatchHold::None).then(|| least.min(hold))
            });
            least.unwrap_or_default()
        };
        let wait = |set: &mut Self, timeout| set.recv_until(timeout);
        wait_unless_holding_batch(self, hold, wait)
            .unwrap_or_else(|| self.refuse(WatchError::HoldsBatch))
    }

    /// [`recv`](Self::recv), but also gives `None` once `timeout` has passed.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Received<K> {
        self.recv_until(Timeout::after(timeout))?
    }

    /// [`recv`](Self::recv) on any async runtime. It is cancel-safe.
    pub fn recv_async(&mut self) -> impl Future<Output = Received<K>> + Unpin {
        future::poll_fn(|context| self.poll_recv(context))
    }

    /// Polls for the next event, for use in a custom future.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Received<K>> {
        loop {
            let received = self.try_recv();
            if received.is_some() || self.is_empty() {
                return Poll::Ready(received);
            }
            // Cloning and dropping a waker run host code, so both are done outside the lock.
            let mut reader = Some(context.waker().clone());
            let mut woken = self.woken.lock();
            if woken.numbers.is_empty() {
                mem::swap(&mut woken.reader, &mut reader);
                return Poll::Pending;
            }
        }
    }

    /// Gives `None` if the time is up.
    fn recv_until(&mut self, timeout: Timeout) -> Option<Received<K>> {
        let is_stuck = |(_, watcher): (&K, &Watcher)| watcher.would_wait_for_itself(timeout);
        if self.iter().all(is_stuck) {
            return Some(self.refuse(WatchError::InTransaction));
        }
        let parker = Parker::reusing(self.parker.take());
        let received = parker.block_on(timeout, |context| self.poll_recv(context));
        self.parker = Some(parker);
        received
    }

    /// Returns an event if one is ready. Otherwise returns `why`, the reason that waiting would
    /// never end.
    fn refuse(&mut self, why: WatchError) -> Received<K> {
        (self.try_recv()).or_else(|| Some((self.iter().next()?.0.clone(), Err(why))))
    }

    fn collect_woken(&mut self) {
        for number in self.woken.lock().numbers.drain(..) {
            if let Some(member) = self.members.get_mut(number)
                && !mem::replace(&mut member.is_ready, true)
            {
                self.ready.push_back(number);
            }
        }
    }
}

impl<K: Ord + Clone> Default for WatchSet<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Ord + Clone> FromIterator<(K, Watcher)> for WatchSet<K> {
    fn from_iter<I: IntoIterator<Item = (K, Watcher)>>(members: I) -> Self {
        let mut set = Self::new();
        (members.into_iter()).for_each(|(key, watcher)| drop(set.insert(key, watcher)));
        set
    }
}

impl<K> fmt::Debug for WatchSet<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WatchSet")
            .field("len", &self.members.len())
            .finish_non_exhaustive()
    }
}

struct MemberWaker {
    number: usize,
    /// Weak, because a removed watcher keeps this waker and must not keep the set's reader alive.
    woken: std::sync::Weak<Mutex<WokenMembers>>,
}

impl Wake for MemberWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let reader = self.woken.upgrade().and_then(|woken| {
            let mut woken = woken.lock();
            woken.numbers.push(self.number);
            woken.reader.take()
        });
        reader.into_iter().for_each(Waker::wake);
    }
}
