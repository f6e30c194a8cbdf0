//! A watcher as a sleeping worker has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use orchstate::Watcher;
use orchstate::crossbeam_channel::Receiver;
use orchstate::watch::WatchSet;

use super::fleet_world::woke;
use super::history::Waking;

pub enum Bell {
    Asking(Watcher),
    Waker(Watcher, Arc<Flag>),
    Channel(Watcher, Receiver<()>),
    Set(WatchSet<()>),
}

pub struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Bell {
    pub fn new(mut watcher: Watcher, waking: Waking) -> Self {
        match waking {
            Waking::Asking => Self::Asking(watcher),
            // An executor polls each new task once.
            Waking::Waker => Self::Waker(watcher, Arc::new(Flag(true.into()))),
            Waking::Channel => {
                let channel = watcher.channel();
                Self::Channel(watcher, channel)
            }
            Waking::Set => Self::Set(WatchSet::from_iter([((), watcher)])),
        }
    }

    /// Whether an event has come since the last call. The watcher is read only after its signal.
    pub fn rang(&mut self) -> bool {
        match self {
            Self::Asking(watcher) => woke(watcher),
            Self::Channel(watcher, channel) => channel.try_recv().is_ok() && woke(watcher),
            Self::Set(set) => std::iter::from_fn(|| set.try_recv()).count() > 0,
            Self::Waker(watcher, flag) if flag.0.swap(false, Ordering::Relaxed) => {
                let (waker, mut rang) = (Waker::from(Arc::clone(flag)), false);
                while let Poll::Ready(event) = watcher.poll_recv(&mut Context::from_waker(&waker)) {
                    event.unwrap();
                    rang = true;
                }
                rang
            }
            Self::Waker(..) => false,
        }
    }
}
