//! When a thread lets go of the rows in the events that it keeps for reuse.

use std::sync::{Arc, Weak};
use std::thread;

use orchstate::{State, Watcher};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{CROWD, builder, image, item, next, put, started};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Traced {
    id: u16,
    #[serde(skip)]
    trace: Arc<()>,
}

record!(Traced, "traced", id: u16);

/// Watchers that have read a commit, whose rows are then removed and pushed out of the log.
struct Scene {
    state: State,
    watchers: Vec<Watcher>,
    trace: Weak<()>,
}

impl Scene {
    /// The watchers read `commits` commits of `rows` rows each, in one event.
    fn new(watchers: usize, commits: u16, rows: u16) -> Self {
        let state = builder()
            .table::<Traced>()
            .log_capacity(64)
            .build()
            .unwrap();
        // Two selections take turns.
        let pair = || [state.watch_all(), state.watch_table::<Traced>().unwrap()];
        let mut watchers = Vec::from_iter((0..watchers).flat_map(|_| pair().map(started)));
        let trace = Arc::new(());
        for commit in 0..commits {
            let mut tx = state.begin().unwrap();
            for id in commit * rows..(commit + 1) * rows {
                let trace = Arc::clone(&trace);
                tx.put(Traced { id, trace }).unwrap();
            }
            tx.commit().unwrap();
        }
        for watcher in &mut watchers {
            assert_eq!(
                next(watcher).rows::<Traced>().count(),
                usize::from(commits * rows)
            );
        }
        elsewhere(|| {
            let mut ids = 0..commits * rows;
            (state.transact(|tx| ids.try_for_each(|id| tx.remove::<Traced>(&id).map(drop))))
                .unwrap();
            move_on(&state);
        });
        let trace = Arc::downgrade(&trace);
        Self {
            state,
            watchers,
            trace,
        }
    }

    /// One in which this thread still holds the row.
    fn holding() -> Self {
        let scene = Self::new(CROWD, 1, 1);
        assert!(scene.is_held());
        scene
    }

    fn is_held(&self) -> bool {
        self.trace.strong_count() > 0
    }
}

fn elsewhere<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn move_on(state: &State) {
    (0..200).for_each(|_| put(state, item(0, state.snapshot().revision().get() as u32)));
}

#[test]
fn nothing_is_kept_for_fewer_than_a_crowd() {
    assert!(!Scene::new(CROWD - 1, 1, 1).is_held());
}

#[test]
fn an_event_of_a_large_commit_or_of_three_segments_is_not_kept() {
    assert!(!Scene::new(CROWD, 1, 513).is_held());
    assert!(!Scene::new(CROWD, 3, 4).is_held());
}

#[test]
fn a_thread_lets_go_when_it_ends() {
    assert!(!elsewhere(Scene::holding).is_held());
}

#[test]
fn a_thread_lets_go_when_it_drops_a_watcher() {
    let mut scene = Scene::holding();
    scene.watchers.pop();
    assert!(!scene.is_held());
}

#[test]
fn a_thread_lets_go_when_it_drops_the_state() {
    let scene = Scene::holding();
    drop(scene.state);
    assert_eq!(scene.trace.strong_count(), 0);
}

#[test]
fn a_thread_lets_go_when_it_restores_or_its_commits_move_the_log_on() {
    let restore = |state: &State| _ = state.restore(&image(state)[..]).unwrap();
    for act in [restore, move_on] {
        let scene = Scene::holding();
        act(&scene.state);
        assert!(!scene.is_held());
    }
}

#[test]
fn a_thread_lets_go_when_it_reads_a_watcher_that_fell_off_the_log() {
    let mut scene = Scene::holding();
    assert!(next(&mut scene.watchers[0]).is_snapshot());
    assert!(!scene.is_held());
}

#[test]
fn a_thread_lets_go_when_it_keeps_a_later_event_of_any_selection() {
    let scene = Scene::holding();
    let watch = || started(scene.state.watch_key::<Traced>(&9).unwrap());
    let mut crowd = [(); CROWD].map(|()| watch());
    let (id, trace) = (9, Arc::default());
    elsewhere(|| put(&scene.state, Traced { id, trace }));
    assert!(scene.is_held());
    next(&mut crowd[0]);
    assert!(!scene.is_held());
}
