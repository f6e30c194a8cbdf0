//! Calling `expire` whenever it is needed.

use std::future;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::State;
use crate::Error;

use crate::watch::{Stopper, WatchError, Watcher};

/// Calls [`expire`](crate::Transaction::expire) at each deadline, and sleeps in between. Give the
/// timer a thread or a task of its own. Among replicas, only the leader runs a timer.
///
/// While any deadline is pending, the timer also records the [state's time](crate::work#how-the-state-counts-time) every
/// two minutes. With the system's clocks it wakes every second, and counts any time for which the
/// process was suspended as downtime.
///
/// The timer keeps its state alive, so stop the timer to let the state be dropped. It sleeps in
/// real time, so a test with its own clock should call `expire` instead.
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

/// # Deadlines
impl State {
    /// A timer for this state's leases, backoffs, timeouts and deadlines.
    pub fn timer(&self) -> Timer {
        let (state, deadlines) = (self.clone(), self.watch_deadlines());
        Timer { state, deadlines }
    }
}

impl Timer {
    /// Returns a handle that stops the timer from another thread or task.
    pub fn stopper(&mut self) -> Stopper {
        self.deadlines.stopper()
    }

    /// Runs on this thread until it is stopped.
    ///
    /// # Errors
    ///
    /// The errors of [`State::transact`] and [`expire`](crate::Transaction::expire), and
    /// [`WatchError::Halted`]. The timer can be run again after an error, as when a replica becomes
    /// the leader again.
    pub fn run(&mut self) -> Result<(), Error> {
        let attendance = Attendance(&self.state);
        loop {
            let wait = attendance.wait();
            if wait.is_zero() {
                self.state.transact(|tx| tx.expire())?;
            }
            if let Err(end) = self.deadlines.recv_timeout(wait) {
                return ended(end);
            }
        }
    }

    /// [`run`](Self::run) on any async runtime, given its way to sleep, such as
    /// `tokio::time::sleep`. It is cancel-safe.
    ///
    /// # Errors
    ///
    /// As for `run`.
    pub async fn run_async<F: Future>(
        &mut self,
        mut sleep: impl FnMut(Duration) -> F,
    ) -> Result<(), Error> {
        let attendance = Attendance(&self.state);
        loop {
            let wait = attendance.wait();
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

/// A running timer's promise to read the clocks regularly. Dropping it withdraws the promise.
struct Attendance<'a>(&'a State);

impl Attendance<'_> {
    /// How long the timer can sleep. Zero means that `expire` has work to do.
    fn wait(&self) -> Duration {
        /// Some runtimes panic on a longer sleep.
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        /// A jump of the wall clock causes no event, so the timer must poll for it.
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

impl Drop for Attendance<'_> {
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
