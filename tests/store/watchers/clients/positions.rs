//! Falling behind, resuming, and restores.

use orchstate::{Event, State};

use crate::tables::{Item, builder, image, item, next, note, put, remove, started, state};

fn revisions(event: &Event) -> Vec<u64> {
    assert!(!event.is_snapshot());
    event.iter().map(|change| change.revision.get()).collect()
}

fn with_log_of(changes: usize) -> State {
    builder().log_capacity(changes).build().unwrap()
}

#[test]
fn a_stalled_watcher_gets_a_snapshot_rather_than_a_gap() {
    let state = with_log_of(50);
    (0..10).for_each(|id| put(&state, item(id, 0)));
    let mut watcher = started(state.watch_all());
    (10..100).for_each(|id| put(&state, item(id, 0)));
    let Event::Snapshot(baseline) = next(&mut watcher) else {
        panic!("a gap")
    };
    assert_eq!(
        (baseline.revision().get(), baseline.rows::<Item>().count()),
        (100, 100)
    );
    put(&state, item(0, 1));
    assert_eq!(revisions(&next(&mut watcher)), [101]);
}

#[test]
fn an_idle_watcher_has_nothing_to_miss_however_far_the_log_moves_on() {
    let state = with_log_of(4);
    let mut watcher = started(state.watch_key::<Item>(&1).unwrap());
    (0..100).for_each(|value| put(&state, item(2, value)));
    assert!(watcher.try_recv().unwrap().is_none());
    (0..2).for_each(|value| put(&state, item(1, value)));
    assert_eq!(revisions(&next(&mut watcher)), [101, 102]);
}

#[test]
fn a_removal_carries_its_own_revision_so_resuming_replays_nothing() {
    let state = state();
    let mut watcher = started(state.watch_all());
    put(&state, item(1, 0));
    put(&state, item(2, 0));
    remove(&state, 1);
    let event = next(&mut watcher);
    assert_eq!(revisions(&event), [1, 2, 3]);
    assert!(
        state
            .watch_all()
            .resume(event.position())
            .try_recv()
            .unwrap()
            .is_none()
    );
}

#[test]
fn a_position_from_another_history_gives_a_snapshot() {
    let (ours, theirs) = (state(), state());
    (0..3).for_each(|id| put(&ours, item(id, 0)));
    for id in 0..5 {
        put(&theirs, item(id, 0));
        assert!(next(&mut ours.watch_all().resume(theirs.snapshot().position())).is_snapshot());
    }
}

#[test]
fn a_watcher_of_a_leader_resumes_on_its_replica() {
    let (leader, replica) = (state(), builder().replica().build().unwrap());
    let replicate = |id| {
        let changes = leader.prepare(|tx| tx.put(item(id, 0))).unwrap().1.unwrap();
        [&leader, &replica]
            .into_iter()
            .for_each(|state| _ = state.apply(&changes).unwrap());
    };
    replicate(1);
    let position = next(&mut leader.watch_all()).position();
    replicate(2);
    assert_eq!(
        revisions(&next(&mut replica.watch_all().resume(position))),
        [2]
    );
}

#[test]
fn a_restore_sends_every_watcher_a_snapshot_and_leaves_held_events_alone() {
    let state = state();
    put(&state, item(1, 0));
    let (early, restored_position) = (image(&state), state.snapshot().position());
    let mut watchers = [state.watch_all(), state.watch_key::<Item>(&9).unwrap()].map(started);
    (2..5).for_each(|id| put(&state, item(id, 0)));
    let held = next(&mut watchers[0]);

    let restored = state.restore(&early[..]).unwrap().get();
    for watcher in &mut watchers {
        let event = next(watcher);
        assert!(event.is_snapshot() && event.revision().get() == restored);
    }
    put(&state, item(9, 0));
    put(&state, note(1, "a"));
    assert_eq!(
        watchers.each_mut().map(|watcher| revisions(&next(watcher))),
        [vec![restored + 1, restored + 2], vec![restored + 1]]
    );
    assert!(held.rows::<Item>().map(|change| *change.key).eq(2..5));
    for position in [held.position(), restored_position] {
        assert!(next(&mut state.watch_all().resume(position)).is_snapshot());
    }
}

#[test]
fn watchers_of_two_states_never_hear_each_other() {
    let states = [state(), state()];
    let mut watchers = states.each_ref().map(|state| started(state.watch_all()));
    (0..2).for_each(|at| put(&states[at], item(at as u16, 0)));
    for (at, watcher) in watchers.iter_mut().enumerate() {
        assert!(
            next(watcher)
                .rows::<Item>()
                .map(|change| *change.key)
                .eq([at as u16])
        );
    }
}

#[test]
#[cfg(all(feature = "fleet", feature = "stack"))]
fn a_large_stack_neither_pushes_a_machine_watcher_off_the_log_nor_spoils_its_position() {
    use orchstate::{Machine, MachineSpec, ResourceSpec, StackSpec, Template};

    let state = with_log_of(100);
    let mut watcher = started(state.watch_table::<Machine>().unwrap());
    let position = watcher.position();
    for _ in 0..2 {
        state
            .transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))
            .unwrap();
    }
    let add = |template: Template, n| template.resource(format!("r{n}"), ResourceSpec::new("T"));
    let spec = StackSpec::new((0..3000).fold(Template::new(), add));
    state.transact(|tx| tx.create_stack("large", spec)).unwrap();
    (0..1000).for_each(|value| put(&state, item(0, value)));

    let mut resumed = state.watch_table::<Machine>().unwrap().resume(position);
    assert_eq!(
        [&mut watcher, &mut resumed].map(|it| revisions(&next(it))),
        [[1, 2]; 2]
    );
    assert_eq!(watcher.position(), state.snapshot().position());
}

#[test]
fn a_position_survives_change_sets_that_were_prepared_and_dropped() {
    let state = state();
    let positions = Vec::from_iter((0..10).map(|value| {
        state.prepare(|tx| tx.put(note(0, "dropped"))).unwrap();
        put(&state, item(0, value));
        state.snapshot().position()
    }));
    for (position, later) in positions[..9].iter().zip(2..) {
        assert!(
            revisions(&next(&mut state.watch_all().resume(*position)))
                .into_iter()
                .eq(later..=10)
        );
    }
}

#[test]
fn a_watcher_of_a_row_that_has_not_changed_resumes_from_beyond_the_log() {
    let state = with_log_of(4);
    put(&state, item(1, 0));
    let position = state.snapshot().position();
    (0..100).for_each(|value| put(&state, item(2, value)));
    let resumed = |id| {
        state
            .watch_key::<Item>(&id)
            .unwrap()
            .resume(position)
            .try_recv()
            .unwrap()
    };
    assert!(resumed(1).is_none());
    assert_eq!(state.stats().lags, 0);
    assert!(resumed(2).unwrap().is_snapshot());
    assert_eq!(state.stats().lags, 1);
}

#[test]
fn a_watcher_that_has_had_no_snapshot_tells_a_position_that_leads_to_one() {
    let state = state();
    let position = state.watch_all().position().to_string();
    assert!(next(&mut state.watch_all().resume(position.parse().unwrap())).is_snapshot());
    assert_eq!(state.stats().lags, 0);
}

#[test]
fn a_watcher_of_several_tables_lags_when_one_of_them_drops_a_commit() {
    let state = builder().log_bytes(100_000).build().unwrap();
    let quiet = if cfg!(feature = "fleet") {
        "machines"
    } else {
        "items"
    };
    let mut watchers = [["items", "notes"], ["items", quiet]]
        .map(|names| started(state.watch_tables(names).unwrap()));
    put(&state, item(0, 0));
    (0..20).for_each(|n| put(&state, note(0, &n.to_string().repeat(10_000))));
    assert_eq!(
        watchers.each_mut().map(|it| next(it).is_snapshot()),
        [true, false]
    );
}
