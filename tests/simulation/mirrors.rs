//! Clients of every kind of watcher. They outlive the host, and resume.

use orchstate::testing::{Mirror, check_no_secret, pick};
use orchstate::{
    Action, Error, Event, Life, Machine, MachineId, Record, Resource, Row, Stack, State, Unit,
    UnitId, Watcher,
};

use super::addresses::{Address, OldAddress, is_old};
use super::controller::PUBLISH;
use super::fleet_world::id;
use super::history::Selection;
use super::host::Host;
use super::must;
use super::tally::Situation::*;

pub struct Client {
    pub is_lazy: bool,
    mirror: Mirror,
    has_read: bool,
    has_resumed: bool,
}

type Open = Box<dyn Fn(&State) -> Result<Watcher, Error>>;

impl Client {
    /// It is `None` if there is no stack to follow.
    pub fn new(
        host: &Host,
        selection: Selection,
        n: u8,
        is_lazy: bool,
        is_net: bool,
    ) -> Option<Self> {
        // These need not exist yet.
        let machine: MachineId = id(&(n % 3).to_string());
        let unit: UnitId = id(pick(["db/0", "web/0", "log/0", "db/1"], n)?);
        let stack = pick(host.view().stacks(), n).map(|row| *row.id());
        let (key, old_key, zone) = (machine.clone(), machine.clone(), n % 2);
        let of = |open: Open| {
            let open = move |state: &State| {
                open(state).map(|watcher| {
                    if is_net {
                        watcher.net_on_lag()
                    } else {
                        watcher
                    }
                })
            };
            Mirror::new(&host.state, open).unwrap()
        };
        // A client of the host's own table follows it through a migration, under whichever type it has.
        let mirror = match selection {
            Selection::All => of(Box::new(|state| Ok(state.watch_all())))
                .expect(rows::<Address>(|_| true))
                .expect(rows::<OldAddress>(|_| true)),
            Selection::Named => of(Box::new(|state| state.watch_tables(["hooks", "stacks"])))
                .expect(rows::<Stack>(|_| true)),
            Selection::Table => {
                of(Box::new(State::watch_table::<Unit>)).expect(rows::<Unit>(|_| true))
            }
            Selection::Key => of(Box::new(move |state| match is_old(&state.snapshot()) {
                true => state.watch_key::<OldAddress>(&machine),
                false => state.watch_key::<Address>(&machine),
            }))
            .expect(rows(move |row: &OldAddress| row.machine == old_key))
            .expect(rows(move |row: &Address| row.machine == key)),
            Selection::Value => of(Box::new(move |state| match is_old(&state.snapshot()) {
                true => state.watch_value(OldAddress::BY_ZONE, &zone),
                false => state.watch_value(Address::BY_ZONE, &zone),
            }))
            .expect(rows(move |row: &OldAddress| row.split().zone == zone))
            .expect(rows(move |row: &Address| row.zone == zone)),
            Selection::Index => of(Box::new(|state| match is_old(&state.snapshot()) {
                true => state.watch_index(OldAddress::BY_ZONE),
                false => state.watch_index(Address::BY_ZONE),
            }))
            .keys_only()
            .expect(|row: &Row<OldAddress>| Some(row.split().zone))
            .expect(|row: &Row<Address>| Some(row.zone)),
            Selection::Machine => of(Box::new(move |state| Ok(state.watch_machine(&machine))))
                .expect(rows(move |row: &Machine| *row.id() == key)),
            Selection::Provisioning => of(Box::new(|state| Ok(state.watch_provisioning())))
                .keys_only()
                .expect(stage),
            Selection::Hooks => of(Box::new(move |state| Ok(state.watch_hooks_of(&unit)))),
            Selection::DueHooks => of(Box::new(|state| Ok(state.watch_hooks()))).keys_only(),
            Selection::Stack => {
                let stack = stack?;
                of(Box::new(move |state| Ok(state.watch_stack(&stack))))
                    .expect(rows(move |row: &Stack| *row.id() == stack))
            }
            Selection::Resources => {
                let stack = stack?;
                of(Box::new(move |state| Ok(state.watch_resources(&stack))))
                    .expect(rows(move |row: &Resource| *row.stack() == stack))
            }
            Selection::Actions => of(Box::new(|state| Ok(state.watch_actions()))),
            Selection::Deadlines => of(Box::new(|state| Ok(state.watch_deadlines()))).keys_only(),
            Selection::Queue => of(Box::new(|state| state.watch_queue(PUBLISH))),
        };
        Some(Self {
            is_lazy,
            mirror,
            has_read: false,
            has_resumed: false,
        })
    }

    /// An eager client first hears the old state out. A lazy one resumes from further back.
    pub fn reconnect(&mut self, host: &mut Host) {
        if !self.is_lazy {
            let events = must(self.mirror.read());
            self.take_in(host, &events);
        }
        self.mirror.reconnect(&host.state).unwrap();
        self.has_resumed = true;
    }

    pub fn catch_up(&mut self, host: &mut Host) {
        let events = must(self.mirror.check(&host.state));
        self.take_in(host, &events);
        self.has_resumed = false;
    }

    fn take_in(&mut self, host: &mut Host, events: &[Event]) {
        for event in events {
            must(check_no_secret(&serde_json::to_string(event).unwrap()));
            let actions = event.rows::<Action>().filter_map(|change| change.new);
            actions.for_each(|action| must(check_no_secret(&format!("{:?}", **action))));
            match (
                std::mem::replace(&mut self.has_read, true),
                event.is_snapshot(),
                self.has_resumed,
            ) {
                (true, true, true) => host.seen.note(WatcherResumedWithSnapshot),
                (true, true, false) => host.seen.note(WatcherStartedAfresh),
                (true, false, true) => host.seen.note(WatcherResumedFromTheLog),
                _ => {}
            }
        }
    }
}

/// Expects some rows whole.
fn rows<R: Record>(is_selected: impl Fn(&R) -> bool) -> impl Fn(&Row<R>) -> Option<Row<R>> {
    move |row| is_selected(row).then(|| row.clone())
}

/// All that a provisioner's plan depends on.
fn stage(machine: &Row<Machine>) -> Option<(Life, bool, bool)> {
    let is_drained = machine.life() == Life::Dying && machine.unit_count() == 0;
    Some((machine.life(), machine.instance().is_some(), is_drained))
}
