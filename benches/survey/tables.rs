//! A host's own tables, with watchers, queues, deadlines and a migration.

use std::time::Duration;

use orchstate::migration::Migration;
use orchstate::watch::LocalCopy;
use orchstate::work::{Deadline, Standing};
use orchstate::{Index, Indexes, Next, Queue, Record, State, StateBuilder, Writable};
use serde::{Deserialize, Serialize};

use crate::host::{Host, Scenario, shuffled};

pub const ALL: &[Scenario] = &[
    Scenario {
        name: "tables",
        size: 10_000,
        play: tables,
    },
    Scenario {
        name: "tenants",
        size: 500,
        play: tenants,
    },
    Scenario {
        name: "queues",
        size: 10_000,
        play: queues,
    },
];

const ATTACH: Queue<String> = Queue::new("attach");
const SILENT: Deadline<String> = Deadline::new("silent");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Volume {
    name: String,
    tenant: usize,
    gigabytes: u64,
}

impl Volume {
    const BY_TENANT: Index<Self, usize> = Index::new("tenant", |volume| volume.tenant);

    fn new(number: usize) -> Self {
        Self {
            name: name(number),
            tenant: number / 20,
            gigabytes: 8,
        }
    }
}

impl Record for Volume {
    const TABLE: &'static str = "volumes";
    type Key = String;

    fn key(&self) -> String {
        self.name.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_TENANT);
    }
}

impl Writable for Volume {}

/// The shape that a later program gives to a volume.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct TenantVolume {
    key: (usize, String),
    bytes: u64,
}

impl Record for TenantVolume {
    const TABLE: &'static str = "volumes";
    type Key = (usize, String);

    fn key(&self) -> Self::Key {
        self.key.clone()
    }
}

impl Writable for TenantVolume {}

fn name(number: usize) -> String {
    format!("volume-{number}")
}

fn configure(builder: StateBuilder) -> StateBuilder {
    let builder = builder.table::<Volume>().queue(ATTACH);
    builder.on_deadline(SILENT, |tx, volume| tx.enqueue(ATTACH, volume))
}

fn tables(host: &mut Host, size: usize) {
    host.rebuild(configure);
    let numbers = shuffled(size);
    let names = Vec::from_iter(numbers.iter().copied().map(name));
    host.each("insert", &numbers, |tx, &number| {
        tx.insert(Volume::new(number))
    });
    let before = host.state.snapshot();
    host.step("get", size, |_| {
        names
            .iter()
            .filter_map(|name| before.get::<Volume>(name))
            .count()
    });
    host.probe("find 20 rows", |_, round| {
        before
            .find(Volume::BY_TENANT, &(round % 10))
            .unwrap()
            .count()
    });
    host.once("update, all in one transaction", size, |tx| {
        (names.iter())
            .try_for_each(|name| tx.update::<Volume>(name, |volume| volume.gigabytes += 1))
    });
    host.once("update and find by turns, in one transaction", size, |tx| {
        numbers.iter().try_for_each(|&number| {
            tx.update::<Volume>(&name(number), |volume| volume.gigabytes += 1)?;
            tx.find(Volume::BY_TENANT, &(number / 20))
                .map(|mut found| _ = found.next())
        })
    });
    let after = host.state.snapshot();
    host.step("changes_since", size, |_| {
        after.changes_since::<Volume>(&before).count()
    });
    host.probe("fork and write", |host, round| {
        host.state
            .fork()
            .transact(|tx| tx.remove::<Volume>(&name(round)))
            .unwrap()
    });
    host.time_recovery(size, configure);

    let mut image = Vec::new();
    after.write_image(&mut image).unwrap();
    let migration = Migration::new(1).convert(|old: &Volume| TenantVolume {
        key: (old.tenant, old.name.clone()),
        bytes: old.gigabytes << 30,
    });
    let original = host.state.clone();
    host.rebuild(|builder| builder.table::<TenantVolume>().migration(migration));
    host.state.restore(image.as_slice()).unwrap();
    host.once("migrate", size, |tx| tx.migrate());

    host.state = original;
    let replica = configure(State::builder()).replica().build().unwrap();
    replica.restore(image.as_slice()).unwrap();
    host.step("remove, with prepare and apply on a replica", size, |_| {
        for name in &names {
            let (_, changes) = replica.prepare(|tx| tx.remove::<Volume>(name)).unwrap();
            replica.apply(&changes.unwrap()).unwrap();
        }
    });
}

/// Each tenant has 20 volumes, a watcher of those and of one other row, and a copy.
fn tenants(host: &mut Host, tenants: usize) {
    host.rebuild(configure);
    let rows = tenants * 20;
    host.transact(|tx| (0..rows).try_for_each(|number| tx.insert(Volume::new(number))));
    let watch = |state: &State, tenant: usize| {
        let own = state.watch_value(Volume::BY_TENANT, &tenant).unwrap();
        let shared = state.watch_key::<Volume>(&name(0)).unwrap();
        state.watch_together([own, shared]).unwrap()
    };
    let mut clients = host.step("watch_together", tenants, |host| {
        let copy = || LocalCopy::new().table::<Volume>().unwrap();
        Vec::from_iter((0..tenants).map(|tenant| (watch(&host.state, tenant), copy())))
    });
    let send = |(watcher, copy): &mut (orchstate::Watcher, LocalCopy)| {
        let mut line = Vec::new();
        watcher
            .try_recv()
            .unwrap()
            .unwrap()
            .write_json(&mut line)
            .unwrap();
        copy.apply(&serde_json::from_slice(&line).unwrap()).unwrap();
    };
    let grow = |host: &Host, number| {
        host.transact(|tx| tx.update::<Volume>(&name(number), |volume| volume.gigabytes += 1));
    };
    host.step("a first snapshot reaches a copy", tenants, |_| {
        clients.iter_mut().for_each(send)
    });
    host.step("a tenant's change reaches its copy", tenants, |host| {
        for tenant in shuffled(tenants) {
            grow(host, tenant * 20 + 1);
            send(&mut clients[tenant]);
        }
    });
    host.step("a shared change reaches a copy", tenants, |host| {
        grow(host, 0);
        clients.iter_mut().for_each(send);
    });
    host.step("resume", tenants, |host| {
        for (tenant, (watcher, copy)) in clients.iter_mut().enumerate() {
            *watcher = watch(&host.state, tenant).resume(copy.position());
            watcher.try_recv().unwrap();
        }
    });
    host.step("drop a watcher and its copy", tenants, |_| drop(clients));
}

fn queues(host: &mut Host, size: usize) {
    host.rebuild(configure);
    let names = Vec::from_iter(shuffled(size).into_iter().map(name));
    let minute = Duration::from_secs(60);
    host.each("set_deadline", &names, |tx, name| {
        tx.set_deadline(SILENT, name.clone(), minute)
    });
    host.step("expire, when all deadlines come at once", size, |host| {
        host.pass(minute)
    });
    let claims = host
        .each("claim", &names, |tx, _| tx.claim(ATTACH, 1))
        .concat();
    host.each("extend", &claims, |tx, claim| tx.extend(claim, minute));
    host.each("finish with a retry", &claims, |tx, claim| {
        tx.finish(claim, Next::retry("busy"))
    });
    host.probe("queue_stats", |host, _| {
        host.state.snapshot().queue_stats(ATTACH).unwrap()
    });
    host.step("queue_keys", size, |host| {
        host.state
            .snapshot()
            .queue_keys(ATTACH, Standing::BackingOff)
            .unwrap()
            .count()
    });
    host.step("expire, when all backoffs end at once", size, |host| {
        host.pass(minute)
    });
    host.once("claim, all in one transaction", size, |tx| {
        tx.claim(ATTACH, size)
    });
    host.time_recovery(size, configure);
    host.step("expire, when all leases end at once", size, |host| {
        host.pass(60 * minute)
    });
    host.each("dequeue", &names, |tx, name| {
        tx.dequeue(ATTACH, name.clone())
    });
}
