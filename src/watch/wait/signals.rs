//! The ways in which a watcher is woken and stopped. Each is made when it is first needed.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};

use super::waiters::{SlotRef, Waiters, WakerSlot};
use crate::sync::Mutex;
use crate::sync::Parker;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::watch::log::Place;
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
    /// Stops the watcher and wakes whoever waits on it. Doing so again does nothing.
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
    /// Sequentially consistent: a stop that finds the channel full relies on the reader, who may
    /// just have drained it, to see this.
    stopped: AtomicBool,
    /// Those of a waiting read and of the channel.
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
    /// That of a blocked or pending read.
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

    /// The slot of its reads, with this waker in it.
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
    pub(crate) fn refresh_channel(&self, topic: &Topic, idle_at: Option<Place>) {
        let Some(channel) = &self.channel else {
            return;
        };
        // Drain first: whatever the signal was for is noticed again below.
        if !channel.receiver.is_empty() {
            let _stale = channel.receiver.try_recv();
        }
        if !idle_at.is_some_and(|cursor| topic.arm(&channel.slot, cursor)) || self.is_stopped() {
            channel.waker.wake_by_ref();
        }
    }

    /// Gives up its slots. A stopper that outlives the watcher then wakes none who take them over.
    pub(crate) fn release(&mut self, waiters: &Waiters) {
        self.stop.iter().for_each(|stop| drop(stop.take_slots()));
        let channel = self.channel.take().map(|channel| channel.slot);
        (self.slot.take().into_iter().chain(channel)).for_each(|slot| waiters.remove(slot));
    }
}

/// A stop may have come already, so check [`Signals::is_stopped`] before relying on it to wake this.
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
