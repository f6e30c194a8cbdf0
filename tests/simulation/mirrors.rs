//! Clients that fold a watcher's events into a copy. They outlive the host, and resume.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{
    Action, Application, Event, Hook, Lease, Life, Machine, MachineId, Position, Record, Relation,
    Resource, Row, Snapshot, Stack, StackEvent, State, Unit, UnitId, WatchError, Watcher,
};

use super::fleet_world::id;
use super::history::Selection;
use super::host::Host;
use super::machines::Address;
use super::pick;
use super::tally::{Seen, Situation::*};

pub struct Mirror {
    pub is_lazy: bool,
    open: Box<dyn Fn(&State) -> Watcher>,
    watcher: Watcher,
    folds: Vec<Box<dyn Fold>>,
    position: Option<Position>,
    has_resumed: bool,
}

trait Fold {
    fn apply(&mut self, event: &Event);
    fn check(&self, state: &State, view: &Snapshot);
}

impl Mirror {
    /// It is `None` if there is no stack to follow.
    pub fn new(host: &Host, selection: Selection, n: u8, is_lazy: bool) -> Option<Self> {
        // These need not exist yet.
        let machine: MachineId = id(&(n % 3).to_string());
        let unit: UnitId = id(pick(["db/0", "web/0", "log/0", "db/1"], n)?);
        let stack = pick(host.view().stacks(), n).map(|row| *row.id());
        let (key, zone) = (machine.clone(), n % 2);
        let of = |fold, open| Self::of(host, is_lazy, vec![fold], open);
        Some(match selection {
            Selection::All => Self::of(host, is_lazy, public_tables(), Box::new(State::watch_all)),
            Selection::Table => of(
                table::<Unit>(),
                Box::new(|state| state.watch_table::<Unit>().unwrap()),
            ),
            Selection::Key => of(
                rows(move |row: &Address| row.machine == key),
                Box::new(move |state| state.watch_key::<Address>(&machine).unwrap()),
            ),
            Selection::Value => of(
                rows(move |row: &Address| row.zone == zone),
                Box::new(move |state| state.watch_value(Address::BY_ZONE, &zone).unwrap()),
            ),
            Selection::Index => of(
                index(|_| true, |a: &Row<Address>, b| a.zone == b.zone),
                Box::new(|state| state.watch_index(Address::BY_ZONE).unwrap()),
            ),
            Selection::Machine => of(
                rows(move |row: &Machine| *row.id() == key),
                Box::new(move |state| state.watch_machine(&machine)),
            ),
            Selection::Provisioning => of(
                index(|_| true, |a: &Row<Machine>, b| stage(a) == stage(b)),
                Box::new(State::watch_provisioning),
            ),
            Selection::Hooks => {
                let key = unit.clone();
                of(
                    keys(move |_, view, keys| *keys == texts(view.unit(&key).map(|_| &key))),
                    Box::new(move |state| state.watch_hooks_of(&unit)),
                )
            }
            Selection::DueHooks => of(
                keys(|_, view, keys| *keys == texts(view.units_with_hook_due())),
                Box::new(State::watch_hooks),
            ),
            Selection::Stack => {
                let stack = stack?;
                of(
                    rows(move |row: &Stack| *row.id() == stack),
                    Box::new(move |state| state.watch_stack(&stack)),
                )
            }
            Selection::Resources => {
                let stack = stack?;
                of(
                    rows(move |row: &Resource| *row.stack() == stack),
                    Box::new(move |state| state.watch_resources(&stack)),
                )
            }
            Selection::Actions => of(
                rows(|row: &Action| row.claimed_at().is_none()),
                Box::new(State::watch_actions),
            ),
            Selection::Deadlines => of(
                keys(|state, _, keys| keys.len() == state.stats().rows["deadlines"]),
                Box::new(State::watch_deadlines),
            ),
        })
    }

    fn of(
        host: &Host,
        is_lazy: bool,
        folds: Vec<Box<dyn Fold>>,
        open: Box<dyn Fn(&State) -> Watcher>,
    ) -> Self {
        Self {
            is_lazy,
            watcher: open(&host.state),
            open,
            folds,
            position: None,
            has_resumed: false,
        }
    }

    /// An eager client first hears the old state out. A lazy one resumes from further back.
    pub fn reconnect(&mut self, host: &mut Host) {
        if !self.is_lazy {
            let ended = self.read(&mut host.seen);
            assert!(matches!(
                ended,
                Err(WatchError::Closed | WatchError::Halted(_))
            ));
        }
        let watcher = (self.open)(&host.state);
        self.watcher = self.position.into_iter().fold(watcher, Watcher::resume);
        self.has_resumed = true;
    }

    pub fn catch_up(&mut self, host: &mut Host, view: &Snapshot) {
        self.read(&mut host.seen).unwrap();
        self.has_resumed = false;
        assert!(self.position.unwrap().revision() <= view.revision());
        (self.folds.iter()).for_each(|fold| fold.check(&host.state, view));
    }

    fn read(&mut self, seen: &mut Seen) -> Result<(), WatchError> {
        while let Some(event) = self.watcher.try_recv()? {
            match (self.position.replace(event.position()), &event) {
                (None, _) => assert!(event.is_snapshot()),
                (Some(_), Event::Snapshot(_)) => seen.note(match self.has_resumed {
                    true => WatcherResumedWithSnapshot,
                    false => WatcherStartedAfresh,
                }),
                (Some(last), Event::Changes(changes)) => {
                    let news = last.revision().get() + 1..=changes.revision().get();
                    assert!(changes.iter().all(|c| news.contains(&c.revision.get())));
                    seen.note_if(self.has_resumed, WatcherResumedFromTheLog);
                }
            }
            self.folds.iter_mut().for_each(|fold| fold.apply(&event));
        }
        Ok(())
    }
}

fn public_tables() -> Vec<Box<dyn Fold>> {
    vec![
        table::<Address>(),
        table::<Application>(),
        table::<Hook>(),
        table::<Lease>(),
        table::<Machine>(),
        table::<Relation>(),
        table::<Resource>(),
        table::<Stack>(),
        table::<StackEvent>(),
        table::<Unit>(),
    ]
}

/// All that a provisioner's plan depends on.
fn stage(machine: &Machine) -> (Life, bool, bool) {
    let is_drained = machine.life() == Life::Dying && machine.unit_count() == 0;
    (machine.life(), machine.instance().is_some(), is_drained)
}

struct Rows<R: Record, F> {
    held: BTreeMap<R::Key, Row<R>>,
    is_selected: F,
    /// Whether two rows agree in all that the watcher promises to keep up to date.
    agree: fn(&Row<R>, &Row<R>) -> bool,
}

fn table<R: Record>() -> Box<dyn Fold> {
    rows::<R>(|_| true)
}

fn rows<R: Record>(is_selected: impl Fn(&R) -> bool + 'static) -> Box<dyn Fold> {
    index(is_selected, |a, b| std::ptr::eq::<R>(&**a, &**b) || a == b)
}

fn index<R: Record>(
    is_selected: impl Fn(&R) -> bool + 'static,
    agree: fn(&Row<R>, &Row<R>) -> bool,
) -> Box<dyn Fold> {
    Box::new(Rows {
        held: BTreeMap::new(),
        is_selected,
        agree,
    })
}

impl<R: Record, F: Fn(&R) -> bool> Rows<R, F> {
    fn is_same(&self, held: Option<&Row<R>>, row: Option<&Row<R>>) -> bool {
        match (held, row) {
            (Some(held), Some(row)) => (self.agree)(held, row),
            (held, row) => held.is_none() && row.is_none(),
        }
    }
}

impl<R: Record, F: Fn(&R) -> bool> Fold for Rows<R, F> {
    fn apply(&mut self, event: &Event) {
        if event.is_snapshot() {
            self.held.clear();
        }
        for change in event.rows::<R>() {
            let held = match change.new {
                Some(row) => self.held.insert(change.key.clone(), row.clone()),
                None => self.held.remove(change.key),
            };
            let follows = self.is_same(held.as_ref(), change.old);
            assert!(follows, "{change:?} does not follow {held:?}");
        }
    }

    fn check(&self, _: &State, view: &Snapshot) {
        let mut held = self.held.values();
        let selected = view.rows::<R>().filter(|row| (self.is_selected)(row));
        for row in selected.map(Some).chain([None]) {
            let held = held.next();
            assert!(self.is_same(held, row), "it holds {held:?} for {row:?}");
        }
    }
}

/// Follows a table whose rows are the engine's own, by its keys.
struct Keys<F> {
    held: BTreeSet<String>,
    are_right: F,
}

fn keys(
    are_right: impl Fn(&State, &Snapshot, &BTreeSet<String>) -> bool + 'static,
) -> Box<dyn Fold> {
    let held = BTreeSet::new();
    Box::new(Keys { held, are_right })
}

fn texts<'a>(units: impl IntoIterator<Item = &'a UnitId>) -> BTreeSet<String> {
    units.into_iter().map(|unit| format!("{unit:?}")).collect()
}

impl<F: Fn(&State, &Snapshot, &BTreeSet<String>) -> bool> Fold for Keys<F> {
    fn apply(&mut self, event: &Event) {
        if event.is_snapshot() {
            self.held.clear();
        }
        for change in event.iter() {
            let key = format!("{:?}", change.key);
            assert_eq!(self.held.remove(&key), change.old.is_some(), "{change:?}");
            self.held.extend(change.new.map(|_| key));
        }
    }

    fn check(&self, state: &State, view: &Snapshot) {
        let held = &self.held;
        assert!((self.are_right)(state, view, held), "it holds {held:?}");
    }
}
