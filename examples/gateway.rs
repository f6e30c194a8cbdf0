//! One task serves thousands of clients, each with a selection of its own. Clients get JSON, keep a
//! mirror, lose their connections and come back with the position that they last heard.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use orchstate::watch::{JsonEvent, WatchSet};
use orchstate::{
    Event, Machine, MachineId, MachineSpec, MachineStatus, Position, Record, State, Watcher,
};
use tokio::sync::mpsc;

type Failure = Box<dyn Error + Send + Sync>;

const CLIENTS: usize = 3000;
const MACHINES: usize = 200;
const PAGE_ROWS: usize = 50;

/// What a client asks the gateway for.
#[derive(Clone)]
enum Selection {
    Everything,
    Tables(Vec<String>),
    Machine(MachineId),
}

struct Hello {
    selection: Selection,
    position: Option<Position>,
    /// Stands in for a socket.
    lines: mpsc::Sender<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let state = State::new();
    let add = |_| state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")));
    let machines = (0..MACHINES).map(add).collect::<Result<Vec<_>, _>>()?;

    let (dial, hellos) = mpsc::channel(CLIENTS);
    let gateway = tokio::spawn(serve(state.clone(), hellos));
    let clients = Vec::from_iter((0..CLIENTS).map(|number| {
        let selection = match number % 200 {
            0 => Selection::Everything,
            1 => Selection::Tables(vec![Machine::TABLE.into(), "units".into()]),
            _ => Selection::Machine(machines[number % MACHINES].clone()),
        };
        tokio::spawn(follow(selection, dial.clone()))
    }));
    drop(dial);

    for message in ["booting", "configuring", "ready"] {
        for machine in &machines {
            state.transact(|tx| tx.set_machine_status(machine, MachineStatus::Pending, message))?;
            tokio::task::yield_now().await;
        }
    }
    let (mut connections, mut snapshots) = (0, 0);
    for client in clients {
        let tally = client.await??;
        (connections, snapshots) = (connections + tally.connections, snapshots + tally.snapshots);
    }
    gateway.await?;
    println!("{CLIENTS} clients saw their machines become ready");
    println!("they connected {connections} times, and needed {snapshots} snapshots");
    Ok(())
}

/// The gateway. It runs until no client can connect any more.
async fn serve(state: State, mut hellos: mpsc::Receiver<Hello>) {
    let (mut watchers, mut sockets) = (WatchSet::new(), BTreeMap::new());
    // A watcher is out of the set while its event is sent, so a slow client holds up only itself.
    let mut sending = FuturesUnordered::new();
    let mut connections = 0_u64..;
    let mut sweep = tokio::time::interval(Duration::from_secs(10));
    loop {
        tokio::select! {
            // Otherwise a client that has gone is noticed only at its next event, which may never come.
            _ = sweep.tick() => sockets.retain(|id, socket: &mut mpsc::Sender<String>| {
                let is_gone = socket.is_closed();
                if is_gone {
                    watchers.remove(id);
                }
                !is_gone
            }),
            hello = hellos.recv() => {
                let Some((hello, id)) = hello.zip(connections.next()) else { return };
                // A client that asks for what it may not have is hung up on.
                if let Ok(watcher) = watcher_for(&state, &hello) {
                    watchers.insert(id, watcher);
                    sockets.insert(id, hello.lines);
                }
            }
            Some((id, event)) = watchers.recv_async() => {
                let client = watchers.remove(&id).zip(sockets.remove(&id));
                if let Some(((watcher, socket), event)) = client.zip(event.ok()) {
                    sending.push(async move {
                        send(event, &socket).await.map(|()| (id, watcher, socket))
                    });
                }
            }
            Some(sent) = sending.next() => {
                if let Ok((id, watcher, socket)) = sent {
                    watchers.insert(id, watcher);
                    sockets.insert(id, socket);
                }
            }
        }
    }
}

fn watcher_for(state: &State, hello: &Hello) -> Result<Watcher, orchstate::Error> {
    let watcher = match &hello.selection {
        Selection::Everything => state.watch_all(),
        Selection::Tables(names) => state.watch_tables(names)?,
        Selection::Machine(id) => state.watch_machine(id),
    };
    Ok(match hello.position {
        Some(position) => watcher.resume(position),
        None => watcher,
    })
}

async fn send(event: Event, socket: &mpsc::Sender<String>) -> Result<(), Failure> {
    match event {
        Event::Snapshot(baseline) => {
            for page in baseline.pages(PAGE_ROWS) {
                socket.send(serde_json::to_string(&page)?).await?;
            }
        }
        Event::Changes(changes) => socket.send(serde_json::to_string(&changes)?).await?,
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    connections: usize,
    snapshots: usize,
}

/// A client, on a bad line. It mirrors its machines until they are all ready.
async fn follow(selection: Selection, dial: mpsc::Sender<Hello>) -> Result<Tally, Failure> {
    let (mut mirror, mut position, mut tally) = (BTreeMap::new(), None, Tally::default());
    loop {
        let (lines, mut socket) = mpsc::channel(2);
        let selection = selection.clone();
        dial.send(Hello {
            selection,
            position,
            lines,
        })
        .await?;
        tally.connections += 1;
        while let Some(line) = socket.recv().await {
            let event: JsonEvent = serde_json::from_str(&line)?;
            if event.is_snapshot() {
                mirror.clear();
                tally.snapshots += 1;
            }
            for change in event.rows::<Machine>() {
                let change = change?;
                match change.new {
                    Some(machine) => mirror.insert(change.key, machine),
                    None => mirror.remove(&change.key),
                };
            }
            position = Some(event.position());
            if event.has_more() {
                continue;
            }
            if mirror
                .values()
                .all(|machine| machine.status().message() == "ready")
            {
                return Ok(tally);
            }
            if event.position().revision().get().is_multiple_of(2) {
                break; // The line drops.
            }
        }
    }
}
