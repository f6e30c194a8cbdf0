//! Real threads: several writers, and hundreds of watchers that read, stall, leave and write back.

use std::sync::{Arc, Mutex};
use std::thread;

use orchstate::{ChangeSet, Event, Record, State, View, WatchError, Watcher};

use super::selection::{Rows, Selection, fold};
use crate::model::{Model, Stored, Table};
use crate::tables::{Item, Password, builder, note, put};

const WRITERS: u64 = 4;
const COMMITS: usize = 600;

fn random_selection(random: &mut fastrand::Rng) -> Selection {
    let (id, value) = (random.u16(..20), random.u8(..3));
    use Selection::*;
    [
        All,
        Items,
        Passwords,
        Key(id),
        Group(value),
        Tag(value),
        Names,
    ][random.usize(..7)]
}

fn write(state: &State, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..COMMITS {
        let mut tx = state.begin().unwrap();
        for _ in 0..random.usize(1..4) {
            let (id, group, value) = (random.u16(..20), random.u8(..3), random.u32(..));
            let (tags, name) = (vec![random.u8(..3)], random.bool().then_some(id as u8));
            match random.u8(..8) {
                0 => tx.remove::<Item>(&id).map(drop),
                1 => tx.put(Password {
                    id,
                    text: value.to_string(),
                }),
                _ => tx.put(Item {
                    id,
                    group,
                    tags,
                    name,
                    value,
                }),
            }
            .unwrap();
        }
        tx.commit().unwrap();
    }
}

/// A watcher with its mirror, and what that held after some of its events.
struct Follower {
    selection: Selection,
    watcher: Watcher,
    mirror: Rows,
    samples: Vec<(u64, Rows)>,
    reached: u64,
}

impl Follower {
    fn new(state: &State, selection: Selection) -> Self {
        let watcher = selection.watch(state);
        Self {
            selection,
            watcher,
            mirror: Rows::new(),
            samples: Vec::new(),
            reached: 0,
        }
    }

    fn hear(&mut self, event: &Event) {
        let revision = event.revision().get();
        assert!(revision > self.reached || self.samples.is_empty());
        fold(&mut self.mirror, event);
        self.reached = revision;
        if self.samples.is_empty() || revision.is_multiple_of(8) {
            self.samples.push((revision, self.mirror.clone()));
        }
    }

    fn poll(&mut self, state: &State) {
        if let Some(event) = self.watcher.try_recv().unwrap() {
            assert!(state.snapshot().revision() >= event.revision());
            self.hear(&event);
        }
    }

    fn read_to_the_end(mut self) -> Self {
        loop {
            match self.watcher.recv() {
                Ok(event) => self.hear(&event),
                Err(error) => return (error == WatchError::Closed).then_some(self).unwrap(),
            }
        }
    }
}

/// Polls its followers at very different speeds, replacing some and writing back for others.
fn poll_many(state: &State, seed: u64, writing: impl Fn() -> bool) -> Vec<Follower> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut followers: Vec<_> = (0..100)
        .map(|_| Follower::new(state, random_selection(&mut random)))
        .collect();
    while writing() {
        // The last ones are never read until the end.
        let reach = random.usize(1..90);
        let follower = &mut followers[random.usize(..reach)];
        follower.poll(state);
        match random.u8(..100) {
            0 => *follower = Follower::new(state, random_selection(&mut random)),
            1 => put(state, note(seed as u16, &follower.reached.to_string())),
            _ => {}
        }
    }
    followers
}

fn model(view: &View) -> Model {
    fn table<R: Record<Key = u16> + Clone>(view: &View) -> Table<R> {
        view.rows::<R>()
            .map(|row| (row.key(), Stored::from(row)))
            .collect()
    }
    Model {
        revision: view.revision().get(),
        items: table(view),
        notes: table(view),
        passwords: table(view),
    }
}

#[test]
#[ignore = "slow"]
fn every_mirror_matches_the_history_under_contention() {
    let journal = Arc::new(Mutex::new(Vec::new()));
    let entries = Arc::clone(&journal);
    let record = move |changes: &ChangeSet| {
        entries
            .lock()
            .map(|mut all| all.push(changes.clone()))
            .map_err(|_| "poisoned")
    };
    let state = builder().log_capacity(128).journal(record).build().unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    let blocking: Vec<_> = (0..12)
        .map(|_| Follower::new(&state, random_selection(&mut random)))
        .map(|follower| thread::spawn(|| follower.read_to_the_end()))
        .collect();
    let writers: Vec<_> = (0..WRITERS)
        .map(|seed| (state.clone(), seed))
        .map(|(state, seed)| thread::spawn(move || write(&state, seed)))
        .collect();
    let polled: Vec<_> = thread::scope(|scope| {
        let (state, writing) = (&state, || {
            writers.iter().any(|writer| !writer.is_finished())
        });
        let pollers = [10, 11, 12].map(|seed| scope.spawn(move || poll_many(state, seed, writing)));
        pollers
            .into_iter()
            .flat_map(|poller| poller.join().unwrap())
            .collect()
    });
    writers
        .into_iter()
        .for_each(|writer| writer.join().unwrap());
    assert_eq!(state.stats().watchers, 312);
    drop(state);

    // The journal replays only if it is in the order of the commits.
    let (replica, mut history) = (builder().build().unwrap(), vec![Model::default()]);
    for changes in journal.lock().unwrap().iter() {
        replica.apply(changes).unwrap();
        history.push(model(&replica.snapshot()));
    }
    let blocking = blocking.into_iter().map(|reader| reader.join().unwrap());
    for follower in polled
        .into_iter()
        .map(Follower::read_to_the_end)
        .chain(blocking)
    {
        let Follower {
            selection,
            mirror,
            samples,
            ..
        } = follower;
        for (revision, mirror) in samples
            .into_iter()
            .chain([(history.len() as u64 - 1, mirror)])
        {
            selection.assert_mirrors(&mirror, &selection.rows(&history[revision as usize]));
        }
    }
}
