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
/// While anything is pending it also records the [state's time](crate::work#time) every two minutes. On the
/// system's clocks it wakes every second, and if it finds that the process was stopped, that counts as downtime.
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
        let watch = Watch(&self.state);
        loop {
            let wait = watch.wait();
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
        let watch = Watch(&self.state);
        loop {
            let wait = watch.wait();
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
}

/// A timer's attention to its state's time, which ends when this is dropped.
struct Watch<'a>(&'a State);

impl Watch<'_> {
    /// How long the timer can sleep. It is zero if `expire` has something to do.
    fn wait(&self) -> Duration {
        /// Some runtimes panic on a longer sleep.
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        /// No event tells of a wall clock that has stepped.
        const BETWEEN_READINGS: Duration = Duration::from_secs(10);
        let view = self.0.snapshot();
        let promised = view.attend_time(view.has_dues());
        if !view.has_dues() {
            return LONGEST;
        }
        let now = view.read_time();
        if !view.keeps_time() || view.is_time_to_record(now) {
            return Duration::ZERO;
        }
        let waits = view.first_ends().map(|end| now.time_until(end));
        waits.fold(promised.unwrap_or(BETWEEN_READINGS), Duration::min)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.snapshot().attend_time(false);
    }
}

fn ended(end: WatchError) -> Result<(), Error> {
    match end {
        WatchError::Stopped => Ok(()),
        _ => Err(end.into()),
    }
}
