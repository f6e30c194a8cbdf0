//! The tables, and the rules that tie them together.

use std::time::Duration;

use orchstate::work::{Backoff, Deadline};
use orchstate::{Change, Error, Index, Indexes, Next, Queue, Record, State, StateBuilder};
use orchstate::{Transaction, Writable};
use serde::{Deserialize, Serialize};

// The times are short, so that the example finishes quickly.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
pub const TIME_TO_LIVE: Duration = Duration::from_millis(600);

/// The jobs that may have too few allocations, or too many.
pub const EVALUATE: Queue<String> = Queue::new("evaluate").backoff(BACKOFF);
/// The allocations whose tasks may have to start or stop.
pub const RUN: Queue<u64> = Queue::new("run")
    .lease(Duration::from_millis(400))
    .backoff(BACKOFF);
const SILENT: Deadline<String> = Deadline::new("silent");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub count: usize,
}

/// A node has a row for as long as its heartbeats keep arriving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
}

/// One copy of a job, on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: u64,
    pub job: String,
    pub node: String,
}

const BY_JOB: Index<Allocation, String> = Index::new("job", |allocation| allocation.job.clone());
const BY_NODE: Index<Allocation, String> = Index::new("node", |allocation| allocation.node.clone());

pub fn builder() -> StateBuilder {
    State::builder()
        .table::<Job>()
        .table::<Node>()
        .table::<Allocation>()
        .queue(EVALUATE)
        .queue(RUN)
        .on_deadline(SILENT, |tx, node| tx.remove::<Node>(&node).map(drop))
        .on_change::<Node>(|tx, change| cascade(tx, BY_NODE, change))
        .on_change::<Job>(|tx, change| cascade(tx, BY_JOB, change))
        .on_change::<Job>(|tx, change| tx.enqueue(EVALUATE, change.key.clone()))
        .on_change::<Allocation>(|tx, change| tx.enqueue(RUN, *change.key))
        .on_change::<Allocation>(|tx, change| match change.old {
            Some(gone) => tx.enqueue(EVALUATE, gone.job.clone()),
            None => Ok(()),
        })
}

pub fn heartbeat(tx: &mut Transaction<'_>, node: &str) -> Result<(), Error> {
    tx.put(Node { name: node.into() })?;
    tx.set_deadline(SILENT, node.into(), TIME_TO_LIVE)
}

/// Gives a job as many allocations as it asks for, each on the node that has the fewest.
pub fn evaluate(tx: &mut Transaction<'_>, job: &String) -> Result<Next, Error> {
    let wanted = tx.get::<Job>(job).map_or(0, |job| job.count);
    let placed: Vec<_> = tx
        .find(BY_JOB, job)?
        .map(|allocation| allocation.id)
        .collect();
    for id in placed.iter().skip(wanted) {
        tx.remove::<Allocation>(id)?;
    }
    for _ in placed.len()..wanted {
        let load = |node: &String| tx.find(BY_NODE, node).map_or(0, Iterator::count);
        let Some(node) = tx.rows::<Node>().map(|node| node.key()).min_by_key(load) else {
            return Ok(Next::retry("no node is up"));
        };
        let (id, job) = (tx.next_id("allocations")?, job.clone());
        tx.insert(Allocation { id, job, node })?;
    }
    Ok(Next::done())
}

/// Removes the allocations of a job or a node that has been removed.
fn cascade<R: Record<Key = String>>(
    tx: &mut Transaction<'_>,
    owner: Index<Allocation, String>,
    change: Change<'_, R>,
) -> Result<(), Error> {
    if change.new.is_none() {
        let owned: Vec<_> = tx
            .find(owner, change.key)?
            .map(|allocation| allocation.id)
            .collect();
        for id in owned {
            tx.remove::<Allocation>(&id)?;
        }
    }
    Ok(())
}

impl Record for Job {
    const TABLE: &'static str = "jobs";
    type Key = String;

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Record for Node {
    const TABLE: &'static str = "nodes";
    type Key = String;

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Record for Allocation {
    const TABLE: &'static str = "allocations";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(BY_JOB).add(BY_NODE);
    }
}

impl Writable for Job {}
impl Writable for Node {}
impl Writable for Allocation {}
