//! A watcher as a sleeping worker has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use orchstate::Watcher;
use orchstate::crossbeam_channel::Receiver;

use super::fleet_world::woke;
use super::history::Waking;

pub struct Bell {
    watcher: Watcher,
    signal: Signal,
}

enum Signal {
    None,
    Waker(Arc<Flag>),
    Channel(Receiver<()>),
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Bell {
    pub fn new(mut watcher: Watcher, waking: Waking) -> Self {
        let signal = match waking {
            Waking::Asking => Signal::None,
            // An executor polls each new task once.
            Waking::Waker => Signal::Waker(Arc::new(Flag(true.into()))),
            Waking::Channel => Signal::Channel(watcher.channel()),
        };
        Self { watcher, signal }
    }

    /// Whether an event has come since the last call. The watcher is read only after its signal.
    pub fn rang(&mut self) -> bool {
        match &self.signal {
            Signal::None => woke(&mut self.watcher),
            Signal::Channel(channel) => channel.try_recv().is_ok() && woke(&mut self.watcher),
            Signal::Waker(flag) if flag.0.swap(false, Ordering::Relaxed) => {
                let (waker, mut rang) = (Waker::from(Arc::clone(flag)), false);
                while let Poll::Ready(event) =
                    self.watcher.poll_recv(&mut Context::from_waker(&waker))
                {
                    event.unwrap();
                    rang = true;
                }
                rang
            }
            Signal::Waker(_) => false,
        }
    }
}
