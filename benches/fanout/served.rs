//! One task sends commits as JSON to clients with mixed selections. Of the clients, 1% follow the
//! table, 9% a status and 90% a key.

use std::hint::black_box;
use std::sync::{Arc, OnceLock};

use criterion::{Bencher, Criterion};
use crossbeam_channel::{Receiver, Sender};
use orchstate::watch::WatchSet;
use serde::Serialize;

use crate::support::peers::{Change, Channels, Feed, Routed, Store};
use crate::support::{self, ROWS, Server, Status, commit, random_ids, started};

const CLIENTS: u64 = 10_000;
const COMMITS: usize = 100;

enum Selection {
    Table,
    Status(Status),
    Key(u64),
}

fn selections() -> impl Iterator<Item = Selection> {
    (0..CLIENTS).map(|client| match client % 100 {
        0 => Selection::Table,
        1..10 => Selection::Status(Status::ALL[(client / 100 + client) as usize % 4]),
        _ => Selection::Key(client * (ROWS / CLIENTS)),
    })
}

/// Takes one client's bytes out of the buffer.
type Socket<'a> = &'a mut dyn FnMut(&mut Vec<u8>);

/// One iteration makes the commits. `serve` then writes each client's pending changes into one
/// buffer, one client at a time.
fn serving(
    commit: impl Fn(u64),
    mut serve: impl FnMut(&mut Vec<u8>, Socket<'_>),
) -> impl FnMut(&mut Bencher<'_>) {
    let (mut next_id, mut buffer) = (random_ids(ROWS), Vec::new());
    move |bencher| {
        bencher.iter(|| {
            (0..COMMITS).for_each(|_| commit(next_id()));
            let mut served = 0;
            serve(&mut buffer, &mut |bytes| {
                served += usize::from(!black_box(&bytes).is_empty());
                bytes.clear();
            });
            assert!(served >= CLIENTS as usize / 10);
        });
    }
}

/// The message that the competing implementations send for a change.
#[derive(Serialize)]
struct Message<'a> {
    revision: u64,
    kind: &'a str,
    table: &'a str,
    key: u64,
    old: &'a Server,
    new: &'a Server,
}

fn encode(change: &Change, bytes: &mut Vec<u8>) {
    let message = Message {
        revision: change.revision,
        kind: "updated",
        table: "servers",
        key: change.new.id,
        old: &change.old,
        new: &change.new,
    };
    serde_json::to_writer(&mut *bytes, &message).unwrap();
    bytes.push(b'\n');
}

/// A change, and its JSON once any client has needed the JSON.
type Shared = Arc<(Arc<Change>, OnceLock<Vec<u8>>)>;

/// Routes changes as the plain competitor does, but shares one cell for the JSON among the
/// receivers of each change.
#[derive(Default)]
struct Sharing(Routed<Vec<Sender<Shared>>>);

impl Feed for Sharing {
    fn send(&mut self, change: Arc<Change>) {
        let shared = Arc::new((change, OnceLock::new()));
        self.0.each_for(&shared.0, |senders| {
            senders.retain(|sender| sender.send(Arc::clone(&shared)).is_ok());
        });
    }
}

fn route<F: Default>(routed: &mut Routed<F>, selection: Selection) -> &mut F {
    match selection {
        Selection::Table => &mut routed.table,
        Selection::Status(status) => routed.status(status),
        Selection::Key(id) => routed.key(id),
    }
}

fn drain<T>(
    receivers: Vec<Receiver<T>>,
    write: impl Fn(T, &mut Vec<u8>),
) -> impl FnMut(&mut Vec<u8>, Socket<'_>) {
    move |buffer, send| {
        for receiver in receivers.iter().filter(|receiver| !receiver.is_empty()) {
            receiver.try_iter().for_each(|item| write(item, buffer));
            send(buffer);
        }
    }
}

pub fn served(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fanout_served_10000");
    group.sample_size(20);

    let state = support::state();
    let watchers = selections().map(|selection| match selection {
        Selection::Table => state.watch_table::<Server>(),
        Selection::Status(status) => state.watch_value(Server::BY_STATUS, &status),
        Selection::Key(id) => state.watch_key::<Server>(&id),
    });
    let mut clients = WatchSet::from_iter(watchers.map(started).enumerate());
    let run = serving(
        |id| commit(&state, id),
        |buffer, send| {
            while let Some((_, event)) = clients.try_recv() {
                let event = event.unwrap();
                assert!(!event.is_snapshot(), "a watcher lagged");
                event.write_json(&mut *buffer).unwrap();
                buffer.push(b'\n');
                send(buffer);
            }
        },
    );
    group.bench_function("orchstate", run);

    let store = Store::<Routed<Channels>>::filled();
    let receivers =
        selections().map(|selection| store.subscribe(|feed| route(feed, selection).watch()));
    let serve = drain(receivers.collect(), |change, bytes| encode(&change, bytes));
    group.bench_function("channels", serving(|id| store.commit(id), serve));

    let store = Store::<Sharing>::filled();
    let receivers = selections().map(|selection| {
        let (sender, receiver) = crossbeam_channel::unbounded();
        store.subscribe(|feed| route(&mut feed.0, selection).push(sender));
        receiver
    });
    let serve = drain(receivers.collect(), |shared: Shared, bytes| {
        bytes.extend_from_slice(shared.1.get_or_init(|| {
            let mut text = Vec::with_capacity(256);
            encode(&shared.0, &mut text);
            text
        }));
    });
    group.bench_function("channels_shared", serving(|id| store.commit(id), serve));
}
