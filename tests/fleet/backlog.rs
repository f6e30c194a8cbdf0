//! Ways in which `web/0` falls far behind the units of `db`. The benchmarks use them too.

use orchstate::{
    ApplicationSpec, Endpoint, Error, Hook, HookOutcome, MachineSpec, Nonce, RelationId, State,
    Transaction, UnitId,
};

/// What has happened to a unit of `db` that `web/0` has yet to hear of.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    Nothing,
    Arrived,
    /// It has arrived, and has written since another unit of `web` joined it.
    ArrivedAndChanged,
    Changed,
    Departed,
}

#[derive(Clone, Copy)]
pub struct Mix {
    pub name: &'static str,
    /// The news of a unit, from its number and the number of units.
    pub news: fn(u64, u64) -> News,
    /// The unit that writes during a hook, from the hook's number and the number of units.
    pub writer: fn(u64, u64) -> Option<u64>,
}

use News::{Arrived, ArrivedAndChanged, Changed, Departed, Nothing};

const fn mix(name: &'static str, news: fn(u64, u64) -> News) -> Mix {
    let writer = |_, _| None;
    Mix { name, news, writer }
}

pub const MIXES: [Mix; 9] = [
    mix("arrivals", |_, _| Arrived),
    mix("changes", |_, _| Changed),
    mix("departures", |_, _| Departed),
    mix("changes_then_arrivals", |unit, units| {
        [Changed, Arrived][(2 * unit / units) as usize]
    }),
    mix("interleaved", |unit, _| {
        [Changed, Arrived][unit as usize % 2]
    }),
    mix("interleaved_with_departures", |unit, _| {
        [Changed, ArrivedAndChanged, Departed][unit as usize % 3]
    }),
    Mix {
        writer: |hook, units| Some(hook * 7919 % units),
        ..mix("scattered_writers", |unit, units| {
            [Changed, Arrived][(2 * unit / units) as usize]
        })
    },
    Mix {
        writer: |_, _| Some(0),
        ..mix("one_writer_and_changes", |unit, units| {
            [Changed, Nothing][(2 * unit / units) as usize]
        })
    },
    Mix {
        writer: |_, _| Some(0),
        ..mix("one_writer_and_arrivals", |unit, _| match unit {
            0 => Changed,
            _ => ArrivedAndChanged,
        })
    },
];

pub struct Backlog {
    pub state: State,
    pub relation: RelationId,
    pub units: u64,
    mix: Mix,
}

impl Backlog {
    /// `web/1` has joined every unit of `db` and then stopped, so the state remembers them all.
    pub fn new(mix: Mix, units: u64) -> Self {
        let state = State::new();
        let with = |wanted: &'static [News]| {
            (0..units).filter(move |unit| wanted.contains(&(mix.news)(*unit, units)))
        };
        let run = |unit: &UnitId| {
            let all = state.transact(|tx| {
                while let Some(hook) = tx.claim_hook(unit)? {
                    tx.report_hook(hook.id(), HookOutcome::succeeded())?;
                    if unit.application().as_str() == "db" && hook.kind().to_string() == "start" {
                        break;
                    }
                }
                Ok(())
            });
            all.unwrap();
        };
        let relation = state.transact(|tx| deploy(tx, units)).unwrap();
        with(&[Nothing, Changed, Departed]).for_each(|unit| run(&unit_of("db", unit)));
        run(&unit_of("web", 0));
        with(&[Arrived, ArrivedAndChanged]).for_each(|unit| run(&unit_of("db", unit)));
        run(&unit_of("web", 1));
        let backlog = Self {
            state,
            relation,
            units,
            mix,
        };
        // The highest go first, so that the order of the events is not that of the hooks.
        (with(&[Changed, ArrivedAndChanged]).rev()).for_each(|unit| backlog.write(unit, "first"));
        with(&[Departed]).rev().for_each(|unit| backlog.force(unit));
        backlog
    }

    /// Has a unit of `db` write its settings.
    pub fn write(&self, unit: u64, value: &str) {
        let (unit, values) = (unit_of("db", unit), [("key", value)]);
        let write = |tx: &mut Transaction<'_>| tx.set_unit_settings(&unit, &self.relation, values);
        self.state.transact(write).unwrap();
    }

    pub fn force(&self, unit: u64) {
        let unit = unit_of("db", unit);
        self.state.transact(|tx| tx.force_unit(&unit)).unwrap();
    }

    /// Runs the hooks of `web/0` and counts them. The writers stop after two hooks for each unit.
    pub fn work_off(&self, mut in_flight: impl FnMut(&Hook)) -> u64 {
        let (web, mut hooks) = (unit_of("web", 0), 0);
        while let Some(hook) = self.state.transact(|tx| tx.claim_hook(&web)).unwrap() {
            if let Some(unit) = (self.mix.writer)(hooks, self.units)
                && hooks < 2 * self.units
            {
                self.write(unit, &hooks.to_string());
            }
            in_flight(&hook);
            let outcome = HookOutcome::succeeded();
            (self.state.transact(|tx| tx.report_hook(hook.id(), outcome))).unwrap();
            hooks += 1;
        }
        hooks
    }
}

pub fn unit_of(application: &str, number: u64) -> UnitId {
    format!("{application}/{number}").parse().unwrap()
}

fn deploy(tx: &mut Transaction<'_>, units: u64) -> Result<RelationId, Error> {
    let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-0", &Nonce::bootstrap())?;
    for (name, endpoint, units) in [
        ("db", Endpoint::provider("server", "sql"), units),
        ("web", Endpoint::requirer("client", "sql"), 2),
    ] {
        let application = tx.add_application(ApplicationSpec::new(name).endpoint(endpoint))?;
        for _ in 0..units {
            let unit = tx.add_unit(&application)?;
            tx.assign_unit(&unit, &machine)?;
        }
    }
    tx.add_relation("db", "web")
}
