//! Calling `expire` whenever it is needed.

use std::future;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::State;
use crate::Error;
use crate::watch::{Stopper, WatchError, Watcher};

/// Calls [`expire`](crate::Transaction::expire) at each deadline, and sleeps in between. Give it a
/// thread or a task of its own. Of replicas, only the leader runs one.
///
/// It holds its state, so that is not dropped until it is stopped. It sleeps in real time, so a test
/// with a clock of its own calls `expire` instead.
///
/// ```
/// let state = orchstate::State::new();
/// let mut timer = state.timer();
/// let stopper = timer.stopper();
/// let thread = std::thread::spawn(move || timer.run());
/// stopper.stop();
/// thread.join().unwrap()?;
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a timer does nothing until it is run"]
pub struct Timer {
    state: State,
    deadlines: Watcher,
}

impl State {
    /// A timer for this state's leases, backoffs, timeouts and deadlines.
    pub fn timer(&self) -> Timer {
        let (state, deadlines) = (self.clone(), self.watch_deadlines());
        Timer { state, deadlines }
    }
}

impl Timer {
    /// What ends it from elsewhere.
    pub fn stopper(&mut self) -> Stopper {
        self.deadlines.stopper()
    }

    /// Runs on this thread until it is stopped.
    ///
    /// # Errors
    ///
    /// Those of [`State::transact`] and [`expire`](crate::Transaction::expire), and
    /// [`WatchError::Halted`]. It can be run again after one, as on a replica that leads again.
    pub fn run(&mut self) -> Result<(), Error> {
        loop {
            let wait = self.wait();
            if wait.is_zero() {
                self.state.transact(|tx| tx.expire())?;
            }
            if let Err(end) = self.deadlines.recv_timeout(wait) {
                return ended(end);
            }
        }
    }

    /// [`run`](Self::run) on any async runtime, given its way to sleep, such as `tokio::time::sleep`.
    /// It is cancel-safe.
    ///
    /// # Errors
    ///
    /// As for `run`.
    pub async fn run_async<F: Future>(
        &mut self,
        mut sleep: impl FnMut(Duration) -> F,
    ) -> Result<(), Error> {
        loop {
            let wait = self.wait();
            if wait.is_zero() {
                self.state.transact_async(|tx| tx.expire()).await?;
            }
            let mut asleep = pin!(sleep(wait));
            let woken = future::poll_fn(|context| match self.deadlines.poll_recv(context) {
                Poll::Ready(event) => Poll::Ready(event.map(drop)),
                Poll::Pending => asleep.as_mut().poll(context).map(|_| Ok(())),
            });
            if let Err(end) = woken.await {
                return ended(end);
            }
        }
    }

    fn wait(&self) -> Duration {
        /// Some runtimes panic on a longer sleep.
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        /// No event tells of a clock that was set, or of a machine that was suspended.
        const BETWEEN_READINGS: Duration = Duration::from_secs(10);
        let (snapshot, now) = (self.state.snapshot(), self.state.now());
        match snapshot.next_deadline() {
            _ if snapshot.needs_expiring(now) => Duration::ZERO,
            due => due.map_or(LONGEST, |due| BETWEEN_READINGS.min(due - now)),
        }
    }
}

fn ended(end: WatchError) -> Result<(), Error> {
    match end {
        WatchError::Stopped => Ok(()),
        _ => Err(end.into()),
    }
}
