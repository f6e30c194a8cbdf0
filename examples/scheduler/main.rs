//! A small control plane in the manner of Nomad, on tokio and the outbox: `cargo run --example
//! scheduler`.
//!
//! Jobs are placed on nodes and run by a flaky driver. A worker dies while it holds a claim, a node
//! goes silent, and a job is deleted along with its tasks. `model.rs` has the rules, and this file
//! has the loops.

mod driver;
mod model;

use std::sync::Arc;

use orchstate::work::WorkError;
use orchstate::{Error, Next, Outbox, State};
use tokio::task::JoinSet;
use tokio::time::sleep;

use driver::Driver;
use model::{Allocation, EVALUATE, Job, RUN, TIME_TO_LIVE};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (state, outbox) = model::builder().build_with_outbox()?;
    let (driver, mut timer) = (Arc::new(Driver::default()), state.timer());
    let mut services = JoinSet::new();
    services.spawn(journal(outbox));
    services.spawn(async move { timer.run_async(sleep).await });
    services.spawn(scheduler(state.clone()));
    for number in 1..=3 {
        services.spawn(worker(number, state.clone(), Arc::clone(&driver)));
    }
    tokio::select! {
        Some(ended) = services.join_next() => ended??,
        told = story(&state, &driver) => told?,
    }
    Ok(())
}

/// Confirms each batch without storing it. A real host first appends the batch to a file, as the
/// `durable` example does.
async fn journal(mut outbox: Outbox) -> Result<(), Error> {
    loop {
        outbox.recv_async().await?.confirm();
    }
}

/// Placing needs no I/O, so each job is claimed and finished in one transaction.
async fn scheduler(state: State) -> Result<(), Error> {
    let mut work = state.watch_queue(EVALUATE)?;
    loop {
        work.recv_async().await?;
        let placing = state.transact_async(|tx| {
            tx.claim(EVALUATE, 10)?.iter().try_for_each(|claim| {
                let next = model::evaluate(tx, claim.key())?;
                tx.finish(claim, next)
            })
        });
        placing.await?;
    }
}

async fn worker(number: u32, state: State, driver: Arc<Driver>) -> Result<(), Error> {
    let mut work = state.watch_queue(RUN)?;
    loop {
        work.recv_async().await?;
        for claim in state.transact_async(|tx| tx.claim(RUN, 1)).await? {
            let (id, attempt) = (*claim.key(), claim.attempt());
            let say = |what: &str| {
                println!("  worker {number}, allocation {id}, attempt {attempt}: {what}")
            };
            let allocation = state.snapshot().get::<Allocation>(&id);
            if (id, attempt) == (0, 1) && allocation.is_some() {
                say("the worker dies, and its lease will end");
                return std::future::pending().await;
            }
            let result = driver.sync(id, allocation.as_deref()).await;
            say(result.as_deref().unwrap_or_else(|reason| reason));
            let next = result.map_or_else(Next::retry, |_| Next::done());
            match state.transact_async(|tx| tx.finish(&claim, next)).await {
                Err(Error::Work(WorkError::StaleClaim { .. })) => {
                    say("too late, so it is done again")
                }
                finished => finished?,
            }
        }
    }
}

async fn heartbeats(state: State, node: &str) -> Result<(), Error> {
    loop {
        state
            .transact_async(|tx| model::heartbeat(tx, node))
            .await?;
        sleep(TIME_TO_LIVE / 6).await;
    }
}

async fn story(state: &State, driver: &Driver) -> Result<(), Error> {
    let mut agents = JoinSet::new();
    let [_, _, east] =
        ["north", "west", "east"].map(|node| agents.spawn(heartbeats(state.clone(), node)));

    println!("Three nodes join, and two jobs are submitted.");
    for (name, count) in [("web".into(), 4), ("db".into(), 2)] {
        state
            .transact_async(|tx| tx.insert(Job { name, count }))
            .await?;
    }
    driver.until(|tasks| tasks.len() == 6).await;

    println!("The node east goes silent.");
    east.abort();
    driver
        .until(|tasks| tasks.len() == 6 && tasks.values().all(|task| task.node != "east"))
        .await;

    println!("The job web is deleted.");
    state.transact_async(|tx| tx.remove::<Job>("web")).await?;
    driver
        .until(|tasks| tasks.values().all(|task| task.job == "db"))
        .await;

    println!("What is left:");
    for Allocation { id, job, node } in state.snapshot().rows::<Allocation>().map(|row| &**row) {
        println!("  allocation {id}: {job} on {node}");
    }
    Ok(())
}
