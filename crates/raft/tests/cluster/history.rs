//! A history of clients' calls on a few registers, and a check that the history is linearizable.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

/// A call on a register, with its answer. A register starts at 0, and no value is written twice.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Read(u64),
    /// `old` is the value that the swap replaced, or `None` if the outcome is unknown.
    Swap {
        new: u64,
        old: Option<u64>,
    },
}

#[derive(Clone)]
struct Registers;

impl Model for Registers {
    type State = u64;
    type Op = (u64, Call);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for operation in history {
            by_key
                .entry(operation.op.0)
                .or_default()
                .push(operation.clone());
        }
        by_key.into_values().collect()
    }

    fn init() -> u64 {
        0
    }

    fn step(value: &u64, (_, call): &(u64, Call)) -> (bool, u64) {
        match *call {
            Call::Read(seen) => (seen == *value, *value),
            Call::Swap { new, old } => (old.is_none_or(|old| old == *value), new),
        }
    }
}

pub struct History {
    start: Instant,
    operations: Mutex<Vec<Operation<Registers>>>,
}

impl History {
    pub fn new() -> Self {
        let (start, operations) = (Instant::now(), Mutex::default());
        Self { start, operations }
    }

    pub fn now(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }

    /// Records a call. A swap with an unknown outcome is recorded as never returning, so it may
    /// take effect at any later time or not at all.
    pub fn record(&self, call_time: i64, key: u64, call: Call) {
        let return_time = match call {
            Call::Swap { old: None, .. } => i64::MAX,
            _ => self.now(),
        };
        self.operations.lock().push(Operation {
            client_id: None,
            call_time,
            return_time,
            op: (key, call),
            metadata: None,
        });
    }

    /// The numbers of reads, of acknowledged swaps, and of swaps with an unknown outcome.
    pub fn counts(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        for operation in self.operations.lock().iter() {
            counts[match operation.op.1 {
                Call::Read(_) => 0,
                Call::Swap { old: Some(_), .. } => 1,
                Call::Swap { old: None, .. } => 2,
            }] += 1;
        }
        counts
    }

    pub fn verdict(&self) -> CheckResult {
        let mut operations = self.operations.lock().clone();
        let seen = operations
            .iter()
            .filter_map(|operation| match operation.op.1 {
                Call::Read(value) => Some(value),
                Call::Swap { old, .. } => old,
            });
        let seen: std::collections::BTreeSet<_> = seen.collect();
        // A swap with an unknown outcome, whose value nobody saw, can always be ordered last. Drop
        // such swaps, since each would double the checker's search.
        operations.retain(|operation| !matches!(operation.op.1, Call::Swap { new, old: None } if !seen.contains(&new)));
        check_operations_timeout(&operations, Duration::from_secs(600))
    }
}
