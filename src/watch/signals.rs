//! What a watcher makes only when asked: a stopper, and a channel for `select!`.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};

use super::Watcher;
use super::topic::Topic;
use super::waiters::{self, Ticket};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering};

impl Watcher {
    /// A handle with which any thread can end this watcher, even while it is being read.
    pub fn stopper(&mut self) -> Stopper {
        Stopper(Arc::clone(&self.signals().stop))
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
        let signals = self.signals();
        let channel = signals.channel.get_or_insert_with(Channel::new);
        signals.stop.wakers.lock().channel = Some(channel.waker.clone());
        let receiver = channel.receiver.clone();
        self.refresh_channel();
        receiver
    }

    fn signals(&mut self) -> &mut Signals {
        if self.signals.is_none() {
            self.signals = Some(Box::default());
            // A poll that is still pending has told only the topic of its waker, not the stopper.
            if let Some(pending) = self.topic.disarm(&mut self.ticket)
                && !self.arm(&pending)
            {
                waiters::wake(pending);
            }
        }
        self.signals.get_or_insert_default()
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
        self.0.stopped.store(true, Ordering::Release);
        let Wakers { read, channel } = self.0.take_wakers();
        read.into_iter().chain(channel).for_each(waiters::wake);
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Stop {
    stopped: AtomicBool,
    wakers: Mutex<Wakers>,
}

#[derive(Default)]
struct Wakers {
    read: Option<Waker>,
    channel: Option<Waker>,
}

impl Stop {
    fn take_wakers(&self) -> Wakers {
        std::mem::take(&mut self.wakers.lock())
    }
}

#[derive(Default)]
pub(super) struct Signals {
    stop: Arc<Stop>,
    channel: Option<Channel>,
}

impl Signals {
    pub(super) fn is_stopped(&self) -> bool {
        self.stop.stopped.load(Ordering::Acquire)
    }

    /// Returns false if it is too late.
    pub(super) fn wake_read_on_stop(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        let replaced = self.stop.wakers.lock().read.replace(waker);
        drop(replaced);
        !self.is_stopped()
    }

    /// `idle_at` is the watcher's cursor, unless it already has an event to give.
    pub(super) fn refresh_channel(&mut self, topic: &Topic, idle_at: Option<u64>) {
        let Some(channel) = &mut self.channel else {
            return;
        };
        // Drain first: whatever the signal was for is noticed again below.
        if !channel.receiver.is_empty() {
            let _stale = channel.receiver.try_recv();
        }
        let armed = idle_at.is_some_and(|at| topic.arm(at, &channel.waker, &mut channel.ticket));
        if !armed || self.stop.stopped.load(Ordering::Acquire) {
            channel.waker.wake_by_ref();
        }
    }

    /// Takes back every waker, so that a stopper that outlives the watcher holds nothing of it.
    pub(super) fn release(&mut self, topic: &Topic) {
        if let Some(channel) = &mut self.channel {
            topic.disarm(&mut channel.ticket);
        }
        self.stop.take_wakers();
    }
}

struct Channel {
    receiver: Receiver<()>,
    waker: Waker,
    ticket: Option<Ticket>,
}

impl Channel {
    fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self {
            receiver,
            waker: Arc::new(ChannelWaker(sender)).into(),
            ticket: None,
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
