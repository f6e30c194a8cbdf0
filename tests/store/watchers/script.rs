//! Plays random commits, subscriptions and reads on a state with a tiny log, and writes down what
//! happened for the checkers.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use orchstate::watch::LentChanges;
use orchstate::{Event, Position, State, Stats, TypedWatcher, WatchError, Watcher};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::selection::{Delta, Selection, delta, deltas, selection};
use crate::model::{self, Model, Write};
use crate::tables::{Item, builder};

#[derive(Clone, Debug)]
pub struct Script {
    pub capacity: usize,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Commit(Vec<Write>),
    /// Several alike, so that they share a topic.
    Subscribe(Selection, usize),
    /// One that asks for net changes.
    Net(Selection),
    /// From the position of some revision so far.
    Resume(Selection, Index),
    /// A watcher is dropped, and another resumes from its position.
    Reconnect(Index),
    Read(Index, Way),
    ReadAll,
    Stop(Index),
    Drop(Index),
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Try,
    Timeout,
    Channel,
    /// Polls a future once and drops it.
    Async,
}

pub fn script() -> impl Strategy<Value = Script> {
    let way = prop_oneof![3 => Just(Way::Try), 1 => Just(Way::Timeout), 1 => Just(Way::Channel), 3 => Just(Way::Async)];
    let step = prop_oneof![
        24 => vec(model::write(10), 1..3).prop_map(Step::Commit),
        3 => (selection(), 1..4usize).prop_map(|(selection, count)| Step::Subscribe(selection, count)),
        2 => selection().prop_map(Step::Net),
        2 => (selection(), any::<Index>()).prop_map(|(selection, at)| Step::Resume(selection, at)),
        20 => (any::<Index>(), way).prop_map(|(who, way)| Step::Read(who, way)),
        3 => any::<Index>().prop_map(Step::Reconnect),
        2 => Just(Step::ReadAll),
        1 => any::<Index>().prop_map(Step::Stop),
        1 => any::<Index>().prop_map(Step::Drop),
    ];
    // From 32 on, commits share segments.
    let capacity = prop_oneof![0..8usize, 32..100usize, Just(8192)];
    (capacity, vec(step, 1..160)).prop_map(|(capacity, steps)| Script { capacity, steps })
}

#[derive(Default)]
pub struct History {
    /// The model at each revision.
    pub models: Vec<Model>,
    /// The figures after each commit.
    pub stats: Vec<Stats>,
    pub readers: Vec<Reader>,
}

/// All that happened to one watcher.
pub struct Reader {
    pub selection: Selection,
    pub is_net: bool,
    /// The revision that it resumed from.
    pub resumed: Option<u64>,
    pub reads: Vec<Read>,
    /// The revision at which it was stopped or dropped.
    pub left_at: Option<u64>,
}

pub struct Read {
    /// The state's revision.
    pub at: u64,
    /// The revision of the watcher's position beforehand, unless that leads to a snapshot.
    pub position: Option<u64>,
    pub stopped: bool,
    pub closed: bool,
    pub result: Result<Option<Heard>, WatchError>,
    /// Whether its channel was ready beforehand.
    pub ready: Option<bool>,
    /// If it left a waker behind, the state's revision at each wake-up.
    pub woken_at: Option<Arc<Mutex<Vec<u64>>>>,
}

pub struct Heard {
    pub deltas: Vec<Delta>,
    pub revision: u64,
    pub is_snapshot: bool,
    /// Some events are held to the end.
    pub held: Option<Event>,
}

impl History {
    pub fn deltas(&self, selection: Selection, after: u64, until: u64) -> Vec<Delta> {
        let commits = self.models[after as usize..=until as usize].windows(2);
        commits
            .flat_map(|pair| selection.deltas(&pair[0], &pair[1]))
            .collect()
    }

    /// Each read, with the revision that its reader had got to before.
    pub fn reads(&self) -> impl Iterator<Item = (&Reader, Option<u64>, &Read)> {
        self.readers.iter().flat_map(|reader| {
            let mut reached = reader.resumed;
            reader.reads.iter().map(move |read| {
                let before = reached;
                match &read.result {
                    Ok(Some(heard)) => reached = Some(heard.revision),
                    // What it was owed may have cancelled out.
                    Ok(None) | Err(WatchError::Closed) if reader.is_net => reached = Some(read.at),
                    _ => {}
                }
                (reader, before, read)
            })
        })
    }
}

struct Witness {
    state: std::sync::Weak<State>,
    woken_at: Arc<Mutex<Vec<u64>>>,
}

impl Wake for Witness {
    fn wake(self: Arc<Self>) {
        if let Some(state) = self.state.upgrade() {
            self.woken_at
                .lock()
                .unwrap()
                .push(state.snapshot().revision().get());
        }
    }
}

enum Either {
    Owned(Watcher),
    Typed(TypedWatcher<Item>),
}

macro_rules! either {
    ($either:expr, $watcher:ident => $call:expr) => {
        match $either {
            Either::Owned($watcher) => $call,
            Either::Typed($watcher) => $call,
        }
    };
}

impl From<Event> for Heard {
    fn from(event: Event) -> Self {
        Self {
            deltas: deltas(&event),
            revision: event.revision().get(),
            is_snapshot: event.is_snapshot(),
            held: Some(event),
        }
    }
}

impl From<LentChanges<'_, Item>> for Heard {
    fn from(changes: LentChanges<'_, Item>) -> Self {
        Self {
            deltas: changes.iter().map(delta).collect(),
            revision: changes.revision().get(),
            is_snapshot: changes.is_snapshot(),
            held: None,
        }
    }
}

struct Player {
    state: std::sync::Weak<State>,
    history: History,
    /// That of each revision.
    positions: Vec<Position>,
    /// Each with its place among the history's readers.
    watchers: Vec<(Either, usize)>,
}

impl Script {
    /// At the end it drops the state, and reads each watcher until it ends.
    pub fn play(&self) -> History {
        let state = Arc::new(builder().log_capacity(self.capacity).build().unwrap());
        let mut player = Player {
            state: Arc::downgrade(&state),
            history: History {
                models: vec![Model::default()],
                stats: vec![state.stats()],
                readers: Vec::new(),
            },
            watchers: Vec::new(),
            positions: vec![Position::default()],
        };
        for step in &self.steps {
            let at = player.now();
            let count = player.watchers.len();
            match step {
                Step::Commit(writes) => {
                    state
                        .transact(|tx| Ok(writes.iter().filter(|write| write.run(tx)).count()))
                        .unwrap();
                    let next = player.history.models[at as usize].after(writes);
                    if next.revision > at {
                        player.history.models.push(next);
                        player.history.stats.push(state.stats());
                        player.positions.push(state.snapshot().position());
                    }
                }
                Step::Subscribe(selection, alike) => {
                    (0..*alike).for_each(|_| player.add(selection.watch(&state), *selection, None));
                }
                Step::Net(selection) => {
                    player.add(selection.watch(&state).net_on_lag(), *selection, None);
                    player.history.readers.last_mut().unwrap().is_net = true;
                }
                Step::Resume(selection, from) => {
                    let position = *from.get(&player.positions);
                    let resumed = Some(position.revision().get());
                    player.add(
                        selection.watch(&state).resume(position),
                        *selection,
                        resumed,
                    );
                }
                _ if count == 0 => {}
                Step::Reconnect(who) => {
                    let (watcher, reader) = player.watchers.remove(who.index(count));
                    let (position, reader) = (
                        either!(&watcher, it => it.position()),
                        &mut player.history.readers[reader],
                    );
                    reader.left_at.get_or_insert(at);
                    let selection = reader.selection;
                    drop(watcher);
                    let resumed = player
                        .positions
                        .contains(&position)
                        .then(|| position.revision().get());
                    player.add(selection.watch(&state).resume(position), selection, resumed);
                }
                Step::Read(who, way) => player.read(who.index(count), *way),
                Step::ReadAll => (0..count).for_each(|who| player.read(who, Way::Try)),
                Step::Stop(who) | Step::Drop(who) => {
                    let (watcher, reader) = &mut player.watchers[who.index(count)];
                    player.history.readers[*reader].left_at.get_or_insert(at);
                    match step {
                        Step::Stop(_) => either!(watcher, it => it.stopper().stop()),
                        _ => drop(player.watchers.remove(who.index(count))),
                    }
                }
            }
        }
        drop(state);
        for who in 0..player.watchers.len() {
            [Way::Channel, Way::Async, Way::Timeout]
                .into_iter()
                .for_each(|way| player.read(who, way));
        }
        player.history
    }
}

impl Player {
    fn now(&self) -> u64 {
        self.history.stats.last().unwrap().revision.get()
    }

    fn add(&mut self, watcher: Watcher, selection: Selection, resumed: Option<u64>) {
        let number = self.history.readers.len();
        let watcher = match selection.tables() {
            [Selection::Items] if number % 2 == 1 => Either::Typed(watcher.typed().unwrap()),
            _ => Either::Owned(watcher),
        };
        self.watchers.push((watcher, number));
        self.history.readers.push(Reader {
            selection,
            is_net: false,
            resumed,
            reads: Vec::new(),
            left_at: None,
        });
    }

    fn read(&mut self, who: usize, way: Way) {
        let at = self.now();
        let (watcher, reader) = &mut self.watchers[who];
        let position = either!(&*watcher, it => it.position());
        let position = self.positions.iter().position(|known| *known == position);
        let (mut ready, mut woken_at) = (None, None);
        let mut result = match way {
            Way::Try => either!(watcher, it => it.try_recv().map(|read| read.map(Heard::from))),
            Way::Timeout => {
                either!(watcher, it => it.recv_timeout(Duration::ZERO).map(|read| read.map(Heard::from)))
            }
            Way::Channel => {
                ready = Some(either!(&mut *watcher, it => it.channel().try_recv().is_ok()));
                either!(watcher, it => it.try_recv().map(|read| read.map(Heard::from)))
            }
            Way::Async => {
                let witness = Witness {
                    state: self.state.clone(),
                    woken_at: Arc::default(),
                };
                let record = Arc::clone(&witness.woken_at);
                let waker = Waker::from(Arc::new(witness));
                let context = &mut Context::from_waker(&waker);
                match either!(watcher, it => pin!(it.recv_async()).poll(context).map_ok(Heard::from))
                {
                    Poll::Ready(result) => result.map(Some),
                    Poll::Pending => {
                        woken_at = Some(record);
                        Ok(None)
                    }
                }
            }
        };
        if let Ok(Some(heard)) = &mut result {
            heard.held.take_if(|_| !at.is_multiple_of(4));
        }
        let reader = &mut self.history.readers[*reader];
        reader.reads.push(Read {
            at,
            position: position.map(|revision| revision as u64),
            stopped: reader.left_at.is_some(),
            closed: self.state.strong_count() == 0,
            result,
            ready,
            woken_at,
        });
    }
}
