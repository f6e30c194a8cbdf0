//! Very many watchers, and the edge of the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use orchstate::{Machine, Watcher};

use crate::scaled;
use crate::world::*;

#[derive(Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// Reads all that there is, and leaves the watcher waiting.
fn park(watcher: &mut Watcher, wakes: &Arc<Count>) {
    let waker = Waker::from(Arc::clone(wakes));
    while (watcher.poll_recv(&mut Context::from_waker(&waker))).is_ready() {}
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_watchers_of_everything_each_hear_every_commit() {
    let (count, world, wakes) = (scaled(100_000), World::new(), Arc::default());
    let mut watchers = Vec::from_iter((0..count).map(|_| world.state.watch_all()));
    for round in 1..=20 {
        (watchers.iter_mut()).for_each(|watcher| park(watcher, &wakes));
        let added = Vec::from_iter((0..round).map(|_| world.add_machine()));
        assert_eq!(wakes.0.swap(0, Ordering::Relaxed), count);
        for watcher in &mut watchers {
            let event = watcher.try_recv().unwrap().unwrap();
            assert!(event.rows::<Machine>().map(|change| change.key).eq(&added));
        }
    }
    (watchers.iter_mut()).for_each(|watcher| park(watcher, &wakes));
    drop(watchers);
    world.add_machine();
    assert_eq!(wakes.0.load(Ordering::Relaxed), 0);
    assert_eq!(world.state.stats().watchers, 0);
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_watchers_of_one_machine_each_hear_only_of_their_own() {
    let (count, world, wakes) = (scaled(100_000), World::new(), Arc::default());
    let machines = Vec::from_iter((0..count).map(|_| world.add_machine()));
    let mut watchers = Vec::from_iter(machines.iter().map(|id| world.state.watch_machine(id)));
    (watchers.iter_mut()).for_each(|watcher| park(watcher, &wakes));
    for (machine, watcher) in machines.iter().zip(&mut watchers) {
        world.provision(machine);
        assert_eq!(wakes.0.swap(0, Ordering::Relaxed), 1);
        let event = watcher.try_recv().unwrap().unwrap();
        assert!(!event.is_snapshot(), "it had nothing to miss");
        assert!(event.rows::<Machine>().map(|c| c.key).eq([machine]));
        park(watcher, &wakes);
    }

    // Each must find its one row in a commit that holds everybody's.
    world.ok(|tx| (machines.iter()).try_for_each(|machine| tx.force_machine(machine)));
    assert_eq!(wakes.0.load(Ordering::Relaxed), count);
    for (machine, watcher) in machines.iter().zip(&mut watchers) {
        let event = watcher.try_recv().unwrap().unwrap();
        assert!(!event.is_snapshot(), "the newest commit is always kept");
        assert!(event.rows::<Machine>().map(|c| c.key).eq([machine]));
    }
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_watchers_of_one_stack_each_find_their_rows_in_a_large_commit() {
    use orchstate::{Resource, ResourceSpec, StackSpec, Template};

    let (count, world) = (scaled(100_000), World::new());
    let spec = StackSpec::new(Template::new().resource("web", ResourceSpec::new("Server")));
    let create = |n| world.ok(|tx| tx.create_stack(&format!("s{n}"), spec.clone()));
    let stacks = Vec::from_iter((0..count).map(create));
    let mut watchers = Vec::from_iter(stacks.iter().map(|id| world.state.watch_resources(id)));
    assert!(watchers.iter_mut().all(woke));
    assert_eq!(world.ok(|tx| tx.claim_actions(usize::MAX)).len(), count);
    for (stack, watcher) in stacks.iter().zip(&mut watchers) {
        let event = watcher.try_recv().unwrap().unwrap();
        let changed = event.rows::<Resource>().map(|c| c.new.unwrap().stack());
        assert!(changed.eq([stack]));
    }
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_watchers_fall_off_a_log_of_8192_changes() {
    let (count, world) = (scaled(100_000), World::new());
    let machine = world.add_machine();
    let mut watchers = Vec::from_iter((0..count).map(|_| world.state.watch_all()));
    assert!(watchers.iter_mut().all(woke));
    // The log lets go of up to 512 changes at a time.
    for (changes, falls_off) in [(8192 - 512, false), (8193, true)] {
        for n in 0..changes {
            let status = orchstate::MachineStatus::Started;
            world.ok(|tx| tx.set_machine_status(&machine, status, &n.to_string()));
        }
        for watcher in &mut watchers {
            let event = watcher.try_recv().unwrap().unwrap();
            assert_eq!(event.is_snapshot(), falls_off);
            assert_eq!(event.revision(), world.view().revision());
        }
    }
    let stats = world.state.stats();
    assert_eq!(stats.lags, count as u64);
    assert!(stats.log_changes <= 8192);
}
