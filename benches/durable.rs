//! Durable commits through the outbox, compared with a journal callback and with redb. On a real
//! disk, `orchstate-disk` drains the outbox.

mod support;

use std::io::{self, Write};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main};
use orchstate::State;
use orchstate_disk::Directory;
use redb::{Database, ReadableTable, TableDefinition};
use support::{Server, builder, commit};
use tempfile::{NamedTempFile, TempDir};

const ROWS: u64 = 1000;
/// The number of commits in each iteration, which are shared among the threads.
const COMMITS: u64 = 512;

/// Makes the bytes of some commits durable.
trait Disk: FnMut(&[u8]) -> io::Result<()> + Send + 'static {}

impl<T: FnMut(&[u8]) -> io::Result<()> + Send + 'static> Disk for T {}

fn slow() -> impl Disk {
    |_: &[u8]| {
        thread::sleep(Duration::from_millis(2));
        Ok(())
    }
}

/// Creates a temporary file under `target`, since the system's folder for temporary files may be in
/// memory.
fn temporary() -> NamedTempFile {
    NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn real() -> impl Disk {
    let mut file = temporary().into_file();
    move |bytes: &[u8]| file.write_all(bytes).and_then(|()| file.sync_data())
}

fn committing(state: State) -> impl Fn(u64) + Sync {
    (state.transact(|tx| (0..ROWS).try_for_each(|id| tx.insert(Server::new(id))))).unwrap();
    move |id| commit(&state, id)
}

fn outbox(mut disk: impl Disk) -> impl Fn(u64) + Sync {
    let (state, mut outbox) = builder().build_with_outbox().unwrap();
    thread::spawn(move || {
        while let Ok(batch) = outbox.recv() {
            disk(&Vec::from_iter(batch.iter().map(|changes| changes.as_bytes())).concat()).unwrap();
            batch.confirm();
        }
    });
    committing(state)
}

fn directory() -> impl Fn(u64) + Sync {
    let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let directory = Directory::open(&dir, builder()).unwrap();
    let commit = committing(directory.state().clone());
    let open = (directory, dir);
    move |id| {
        let _lives_as_long_as_this = &open;
        commit(id);
    }
}

fn journal(mut disk: impl Disk) -> impl Fn(u64) + Sync {
    let builder = builder().journal(move |changes| disk(changes.as_bytes()));
    committing(builder.build().unwrap())
}

/// Stores the same rows in redb, without their index.
fn redb() -> impl Fn(u64) + Sync {
    const SERVERS: TableDefinition<'_, u64, &[u8]> = TableDefinition::new("servers");
    let database = Database::create(temporary()).unwrap();
    let encode = |server: Server| rmp_serde::to_vec_named(&server).unwrap();
    let tx = database.begin_write().unwrap();
    let mut table = tx.open_table(SERVERS).unwrap();
    (0..ROWS).for_each(|id| drop(table.insert(id, &*encode(Server::new(id))).unwrap()));
    drop(table);
    tx.commit().unwrap();
    move |id| {
        let tx = database.begin_write().unwrap();
        let mut table = tx.open_table(SERVERS).unwrap();
        let old: Server = rmp_serde::from_slice(table.get(id).unwrap().unwrap().value()).unwrap();
        table.insert(id, &*encode(old.advanced())).unwrap();
        drop(table);
        tx.commit().unwrap();
    }
}

fn contest(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    threads: u64,
    commit: impl Fn(u64) + Sync,
) {
    let (barrier, is_over) = (Barrier::new(threads as usize + 1), AtomicBool::new(false));
    thread::scope(|scope| {
        for seed in 0..threads {
            let (barrier, is_over, commit) = (&barrier, &is_over, &commit);
            let mut random = fastrand::Rng::with_seed(seed);
            scope.spawn(move || {
                barrier.wait();
                while !is_over.load(Ordering::Relaxed) {
                    (0..COMMITS / threads).for_each(|_| commit(random.u64(..ROWS)));
                    barrier.wait();
                    barrier.wait();
                }
            });
        }
        group.bench_function(name, |bencher| {
            bencher.iter(|| [barrier.wait(), barrier.wait()])
        });
        is_over.store(true, Ordering::Relaxed);
        barrier.wait();
    });
}

fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group
}

fn durable(criterion: &mut Criterion) {
    let mut slow_64 = group(criterion, "durable_slow_64");
    contest(&mut slow_64, "outbox", 64, outbox(slow()));
    contest(&mut slow_64, "journal", 64, journal(slow()));
    slow_64.finish();

    let mut disk_64 = group(criterion, "durable_disk_64");
    contest(&mut disk_64, "outbox", 64, directory());
    contest(&mut disk_64, "redb", 64, redb());
    disk_64.finish();

    let mut disk_1 = group(criterion, "durable_disk_1");
    contest(&mut disk_1, "outbox", 1, directory());
    contest(&mut disk_1, "journal", 1, journal(real()));
}

criterion_group!(benches, durable);
criterion_main!(benches);
