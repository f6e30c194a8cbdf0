//! What a watcher makes only when asked: a stopper, and a channel for `select!`.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};

use super::Watcher;
use super::topic::Topic;
use super::waiters::{Place, Seat};
use super::watcher::Details;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering};

impl Watcher {
    /// A handle with which any thread can end this watcher, even while it is being read.
    pub fn stopper(&mut self) -> Stopper {
        let stop = Arc::clone(&self.details.signals().stop);
        self.refresh();
        Stopper(stop)
    }

    /// A channel for [`crossbeam_channel::select!`] that is ready when
    /// [`try_recv`](Self::try_recv) has an event or an error to give.
    ///
    /// Each time that you receive from it, call `try_recv` at least once: that is what makes it
    /// ready again. Now and then there may be nothing to read after all.
    ///
    /// ```
    /// use orchstate::State;
    /// use orchstate::crossbeam_channel::{never, select};
    ///
    /// let state = State::new();
    /// let mut watcher = state.watch_all();
    /// let (ready, shutdown) = (watcher.channel(), never::<()>());
    /// select! {
    ///     recv(ready) -> _ => assert!(watcher.try_recv()?.is_some()),
    ///     recv(shutdown) -> _ => unreachable!(),
    /// }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    #[must_use]
    pub fn channel(&mut self) -> Receiver<()> {
        let signals = self.details.signals();
        let channel = signals.channel.take().unwrap_or_else(|| {
            let channel = Channel::new(&self.topic);
            signals.wake_on_stop(&channel.seat);
            channel
        });
        let receiver = signals.channel.insert(channel).receiver.clone();
        self.refresh();
        receiver
    }
}

impl Details {
    fn signals(&mut self) -> &mut Signals {
        self.signals.get_or_insert_with(|| {
            let signals = Box::<Signals>::default();
            // A poll may be pending already.
            if let Some(seat) = &self.seat {
                signals.wake_on_stop(seat);
            }
            signals
        })
    }
}

/// Ends one [`Watcher`] from anywhere. Its reads then fail at once with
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
pub struct Stopper(Arc<Stop>);

impl Stopper {
    /// Stops the watcher and wakes whoever waits on it. Doing so again does nothing.
    pub fn stop(&self) {
        self.0.stopped.store(true, Ordering::SeqCst);
        self.0.take_places().iter().for_each(Place::wake);
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Stop {
    /// Sequentially consistent: a stop that finds the channel full relies on the reader, who may
    /// just have drained it, to see this.
    stopped: AtomicBool,
    /// Those of a waiting read and of the channel.
    places: Mutex<Vec<Place>>,
}

impl Stop {
    fn take_places(&self) -> Vec<Place> {
        std::mem::take(&mut self.places.lock())
    }
}

#[derive(Default)]
pub(super) struct Signals {
    stop: Arc<Stop>,
    channel: Option<Channel>,
}

impl Signals {
    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stop.stopped.load(Ordering::SeqCst)
    }

    /// It may be too late for that, so check [`is_stopped`](Self::is_stopped) afterwards.
    pub(super) fn wake_on_stop(&self, seat: &Seat) {
        self.stop.places.lock().push(seat.place.clone());
    }

    /// Makes the channel, if there is one, ready now or as soon as a read would give something.
    /// `idle_at` is the watcher's cursor, unless it already has an event to give.
    pub(super) fn refresh_channel(&self, topic: &Topic, idle_at: Option<u64>) {
        let Some(channel) = &self.channel else {
            return;
        };
        // Drain first: whatever the signal was for is noticed again below.
        if !channel.receiver.is_empty() {
            let _stale = channel.receiver.try_recv();
        }
        if !idle_at.is_some_and(|cursor| topic.arm(&channel.seat, cursor)) || self.is_stopped() {
            channel.ringer.wake_by_ref();
        }
    }

    /// Makes sure that a stopper that outlives the watcher wakes none who take over its seats.
    /// Returns the channel's seat.
    pub(super) fn release(self) -> Option<Seat> {
        self.stop.take_places();
        self.channel.map(|channel| channel.seat)
    }
}

struct Channel {
    receiver: Receiver<()>,
    ringer: Waker,
    seat: Seat,
}

impl Channel {
    fn new(topic: &Topic) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let ringer = Arc::new(ChannelWaker(sender)).into();
        let seat = topic.waiters.seat(&ringer);
        Self {
            receiver,
            ringer,
            seat,
        }
    }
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
