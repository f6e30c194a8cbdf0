//! A host that times its steps and each of its transactions.

use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use orchstate::testing::ManualClock;
use orchstate::{Error, State, StateBuilder, Transaction};

/// How often a step repeats an operation whose cost should not depend on the size at all.
pub const PROBES: usize = 100;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    /// The usual size.
    pub size: usize,
    pub play: fn(&mut Host, usize),
}

pub struct Timing {
    pub step: &'static str,
    pub micros_each: f64,
    pub longest_transaction: Duration,
}

pub struct Host {
    pub state: State,
    pub clock: ManualClock,
    longest_transaction: Cell<Duration>,
    timings: Vec<Timing>,
}

impl Host {
    pub fn new() -> Self {
        let clock = ManualClock::new();
        Self {
            state: journaled(clock.builder()),
            clock,
            longest_transaction: Cell::default(),
            timings: Vec::new(),
        }
    }

    /// Replaces the state with an empty one that has the tables and queues which `configure` adds.
    pub fn rebuild(&mut self, configure: impl FnOnce(StateBuilder) -> StateBuilder) {
        self.state = journaled(configure(self.clock.builder()));
    }

    /// Times a step that deals with `items` things.
    pub fn step<T>(
        &mut self,
        step: &'static str,
        items: usize,
        work: impl FnOnce(&Self) -> T,
    ) -> T {
        self.longest_transaction.take();
        let start = Instant::now();
        let result = black_box(work(self));
        self.timings.push(Timing {
            step,
            micros_each: start.elapsed().as_secs_f64() * 1e6 / items as f64,
            longest_transaction: self.longest_transaction.get(),
        });
        result
    }

    /// Times a step that is one transaction.
    pub fn once<T>(
        &mut self,
        step: &'static str,
        items: usize,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> T {
        self.step(step, items, |host| host.transact(work))
    }

    /// Times a step that makes one transaction for each item.
    pub fn each<I, T>(
        &mut self,
        step: &'static str,
        items: &[I],
        work: impl Fn(&mut Transaction<'_>, &I) -> Result<T, Error>,
    ) -> Vec<T> {
        self.step(step, items.len(), |host| {
            Vec::from_iter(items.iter().map(|item| host.transact(|tx| work(tx, item))))
        })
    }

    /// Times an operation that should cost the same at any size.
    pub fn probe<T>(&mut self, step: &'static str, mut work: impl FnMut(&Self, usize) -> T) {
        self.step(step, PROBES, |host| {
            (0..PROBES).for_each(|round| drop(black_box(work(host, round))));
        });
    }

    #[track_caller]
    pub fn transact<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>) -> T {
        let start = Instant::now();
        let result = self.state.transact(work).unwrap();
        (self.longest_transaction).update(|longest| longest.max(start.elapsed()));
        result
    }

    /// Lets time pass, and ends all that is then overdue.
    pub fn pass(&self, time: Duration) {
        self.clock.advance(time);
        while self.transact(|tx| tx.expire()) > 0 {}
    }

    /// Times the work that reads the whole state, which holds about `items` things.
    pub fn time_recovery(&mut self, items: usize, configure: fn(StateBuilder) -> StateBuilder) {
        let (view, mut image) = (self.state.snapshot(), Vec::new());
        self.step("write_image", items, |_| {
            view.write_image(&mut image).unwrap()
        });
        self.step("digest", items, |_| view.digest().unwrap());
        self.step("check_invariants", items, |_| {
            view.check_invariants().unwrap()
        });
        self.step("inspect", items, |host| {
            host.state.inspect(image.as_slice()).count()
        });
        let [plain, backup] = [(); 2].map(|()| configure(State::builder()).build().unwrap());
        self.step("restore", items, |_| {
            plain.restore(image.as_slice()).unwrap()
        });
        self.step("restore_backup", items, |_| {
            backup.restore_backup(image.as_slice()).unwrap()
        });
        self.step("a snapshot event as JSON", items, |host| {
            let event = host.state.watch_all().recv().unwrap();
            event.write_json(&mut Vec::new()).unwrap();
        });
    }

    pub fn into_timings(self) -> Vec<Timing> {
        self.timings
    }
}

/// A real host stores its commits, so each is encoded here too.
fn journaled(builder: StateBuilder) -> State {
    let journal = |changes: &orchstate::ChangeSet| {
        black_box(changes.as_bytes());
        Ok::<(), String>(())
    };
    builder.journal(journal).build().unwrap()
}

/// The numbers below `count`, in an order that is random and the same in every run.
pub fn shuffled(count: usize) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..count);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    numbers
}
