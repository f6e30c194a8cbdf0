//! The ways in which a watcher is woken and stopped. Each is made when it is first needed.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};

use super::waiters::{SlotRef, Waiters, WakerSlot};
use crate::sync::Mutex;
use crate::sync::Parker;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::watch::log::LogAddress;
use crate::watch::route::Topic;

/// Ends one [`Watcher`](crate::Watcher) from anywhere. Its reads then fail at once with
/// [`WatchError::Stopped`](crate::WatchError::Stopped), whatever was still unread.
///
/// ```
/// use orchstate::State;
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// let stopper = watcher.stopper();
/// let reader = std::thread::spawn(move || watcher.into_iter().count());
/// stopper.stop();
/// assert!(reader.join().unwrap() <= 1);
/// ```
#[derive(Clone)]
pub struct Stopper(Arc<StopFlag>);

impl Stopper {
    /// Stops the watcher and wakes its reader. Further calls do nothing.
    pub fn stop(&self) {
        self.0.stopped.store(true, Ordering::SeqCst);
        self.0.take_slots().iter().for_each(SlotRef::wake);
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct StopFlag {
    /// Sequentially consistent. A stop that finds the channel full sends nothing, and relies on the
    /// reader to see this flag after draining the channel.
    stopped: AtomicBool,
    /// The waker slots of the watcher's reads and of its channel.
    slots: Mutex<Vec<SlotRef>>,
}

impl StopFlag {
    fn take_slots(&self) -> Vec<SlotRef> {
        std::mem::take(&mut self.slots.lock())
    }
}

#[derive(Default)]
pub(crate) struct Signals {
    stop: Option<Arc<StopFlag>>,
    channel: Option<Box<Channel>>,
    /// The waker slot for blocked or pending reads.
    slot: Option<WakerSlot>,
    pub(super) parker: Option<Box<Parker>>,
}

struct Channel {
    receiver: Receiver<()>,
    waker: Waker,
    slot: WakerSlot,
}

impl Signals {
    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        (self.stop.as_ref()).is_some_and(|stop| stop.stopped.load(Ordering::SeqCst))
    }

    pub(super) fn stopper(&mut self) -> Stopper {
        let slots = (self.slot.iter()).chain(self.channel.iter().map(|channel| &channel.slot));
        let stop = self.stop.get_or_insert_with(|| {
            Arc::new(StopFlag {
                stopped: AtomicBool::new(false),
                slots: Mutex::new(slots.map(|slot| slot.place.clone()).collect()),
            })
        });
        Stopper(Arc::clone(stop))
    }

    pub(super) fn channel(&mut self, waiters: &Waiters) -> Receiver<()> {
        let channel = self.channel.get_or_insert_with(|| {
            let (sender, receiver) = crossbeam_channel::bounded(1);
            let waker = Arc::new(ChannelWaker(sender)).into();
            let slot = add_slot(&waker, waiters, self.stop.as_deref());
            Box::new(Channel {
                receiver,
                waker,
                slot,
            })
        });
        channel.receiver.clone()
    }

    /// Returns the slot for reads, after storing `waker` in it.
    #[inline]
    pub(super) fn slot_of(&mut self, waker: &Waker, waiters: &Waiters) -> &WakerSlot {
        let slot =
            (self.slot).get_or_insert_with(|| add_slot(waker, waiters, self.stop.as_deref()));
        if !slot.holds(waker) {
            slot.set_waker(waker);
        }
        slot
    }

    pub(super) fn stop_waiting(&self) {
        self.slot.iter().for_each(WakerSlot::stop_waiting);
    }

    /// Makes the channel, if there is one, ready now or as soon as a read would give something.
    /// `idle_at` is the watcher's cursor, unless it already has an event to give.
    #[inline]
    pub(crate) fn refresh_channel(&self, topic: &Topic, idle_at: Option<LogAddress>) {
        let Some(channel) = &self.channel else {
            return;
        };
        // Drain the channel first. If the signal still applies, the code below sends it again.
        if !channel.receiver.is_empty() {
            let _stale = channel.receiver.try_recv();
        }
        if !idle_at.is_some_and(|cursor| topic.arm(&channel.slot, cursor)) || self.is_stopped() {
            channel.waker.wake_by_ref();
        }
    }

    /// Frees the waker slots, so that a stopper that outlives the watcher cannot wake their next
    /// owners.
    pub(crate) fn release(&mut self, waiters: &Waiters) {
        self.stop.iter().for_each(|stop| drop(stop.take_slots()));
        let channel = self.channel.take().map(|channel| channel.slot);
        (self.slot.take().into_iter().chain(channel)).for_each(|slot| waiters.remove(slot));
    }
}

/// Adds a slot that a stop will wake. A stop may already have happened, so check
/// [`Signals::is_stopped`] before waiting.
fn add_slot(waker: &Waker, waiters: &Waiters, stop: Option<&StopFlag>) -> WakerSlot {
    let slot = waiters.add(waker);
    if let Some(stop) = stop {
        stop.slots.lock().push(slot.place.clone());
    }
    slot
}

struct ChannelWaker(Sender<()>);

impl Wake for ChannelWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let _full_is_as_good = self.0.try_send(());
    }
}
