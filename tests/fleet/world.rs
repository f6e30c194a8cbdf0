//! A state on a virtual clock, with short ways to say what the tests do most.

use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use orchstate::fleet::Label;
use orchstate::testing::ManualClock;
use orchstate::{
    ApplicationSpec, Endpoint, Error, FleetError, Hook, HookOutcome, Lease, MachineId, MachineSpec,
    Nonce, RelationId, Snapshot, State, StateBuilder, Timestamp, Transaction, UnitId, Watcher,
};

pub const MINUTE: Duration = Duration::from_secs(60);

pub struct World {
    pub state: State,
    pub clock: ManualClock,
}

impl World {
    pub fn new() -> Self {
        Self::built_from(State::builder())
    }

    pub fn built_from(builder: StateBuilder) -> Self {
        let clock = ManualClock::new();
        let state = clock.install(builder).seed(1).build().unwrap();
        Self { state, clock }
    }

    /// `db` provides to `web`, and each has one settled unit.
    pub fn with_web_and_db() -> (Self, RelationId) {
        let world = Self::new();
        world.deploy(provider("db"), 1);
        world.deploy(requirer("web"), 1);
        let relation = world.relate("db", "web");
        world.settle();
        (world, relation)
    }

    /// `db` has the subordinate `log`, and all its units have settled.
    pub fn with_logged_db(units: usize) -> (Self, RelationId) {
        let world = Self::new();
        world.deploy(provider("db"), units);
        world.deploy(subordinate("log"), 0);
        let relation = world.relate("db", "log");
        world.settle();
        (world, relation)
    }

    pub fn label(&self, machine: &MachineId) -> Label {
        self.view().machine(machine).unwrap().label()
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn advance(&self, time: Duration) {
        self.clock.advance(time);
    }

    pub fn set_back(&self, time: Duration) {
        self.clock.step_back(time);
    }

    pub fn view(&self) -> Snapshot {
        self.state.snapshot()
    }

    #[track_caller]
    pub fn ok<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>) -> T {
        self.state.transact(work).unwrap()
    }

    /// The error of an operation that must fail, and leave nothing behind even if its
    /// transaction goes on to commit.
    #[track_caller]
    pub fn refused<T: Debug>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> FleetError {
        let before = self.view().revision();
        let result = self.ok(|tx| Ok(work(tx)));
        assert_eq!(self.view().revision(), before, "{result:?} left writes");
        refusal(result)
    }

    /// Runs an operation that must succeed without changing anything.
    #[track_caller]
    pub fn no_op(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<(), Error>) {
        let before = self.view().revision();
        self.ok(work);
        assert_eq!(self.view().revision(), before);
    }

    pub fn add_machine(&self) -> MachineId {
        self.ok(|tx| tx.add_machine(ubuntu()))
    }

    pub fn provision(&self, machine: &MachineId) {
        self.ok(|tx| tx.set_provisioned(machine, format!("i-{machine}"), &Nonce::random()));
    }

    pub fn deploy(&self, spec: ApplicationSpec, units: usize) {
        let name = self.ok(|tx| tx.add_application(spec));
        for _ in 0..units {
            self.add_unit(name.as_str());
        }
    }

    /// Adds a unit on a provisioned machine of its own.
    pub fn add_unit(&self, application: &str) -> UnitId {
        let machine = self.add_machine();
        self.provision(&machine);
        let unit = self.ok(|tx| tx.add_unit(&id(application)));
        self.ok(|tx| tx.assign_unit(&unit, &machine));
        unit
    }

    #[track_caller]
    pub fn relate(&self, one: &str, other: &str) -> RelationId {
        self.ok(|tx| tx.add_relation(one, other))
    }

    #[track_caller]
    pub fn lead(&self, unit: &str) -> Lease {
        self.ok(|tx| tx.claim_leadership(&id(unit), MINUTE))
    }

    #[track_caller]
    pub fn publish(&self, unit: &str, relation: RelationId, value: &str) {
        self.ok(|tx| tx.set_unit_settings(&id(unit), &relation, [("key", value)]));
    }

    #[track_caller]
    pub fn announce(&self, leader: &str, relation: RelationId, value: &str) {
        self.ok(|tx| tx.set_application_settings(&id(leader), &relation, [("key", value)]));
    }

    /// Claims a unit's next hook, which must be `expected`.
    #[track_caller]
    pub fn claim(&self, unit: &str, expected: &str) -> Hook {
        let hook = self.ok(|tx| tx.claim_hook(&id(unit))).expect("no hook");
        assert_eq!(hook.kind().to_string(), expected);
        hook
    }

    #[track_caller]
    pub fn succeed(&self, hook: &Hook) {
        self.ok(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
    }

    #[track_caller]
    pub fn step(&self, unit: &str, expected: &str) {
        self.succeed(&self.claim(unit, expected));
    }

    #[track_caller]
    pub fn fail(&self, unit: &str, expected: &str) -> Hook {
        let hook = self.claim(unit, expected);
        self.ok(|tx| tx.report_hook(hook.id(), HookOutcome::failed("exit status 1")));
        hook
    }

    /// Runs one unit's hooks until it has none or is gone, and lists them.
    pub fn run(&self, unit: &str) -> Vec<String> {
        let mut ran = Vec::new();
        while self.has_unit(unit)
            && let Some(hook) = self.ok(|tx| tx.claim_hook(&id(unit)))
        {
            self.succeed(&hook);
            ran.push(hook.kind().to_string());
        }
        ran
    }

    /// Runs every hook until none is due, and lists them with their units.
    pub fn settle(&self) -> Vec<String> {
        let mut ran = Vec::new();
        while let Some(hook) = self.ok(|tx| tx.claim_hooks(1)).pop() {
            self.succeed(&hook);
            ran.push(hook.to_string());
        }
        ran
    }

    pub fn has_unit(&self, unit: &str) -> bool {
        self.view().unit(&id(unit)).is_ok()
    }

    pub fn units(&self) -> Vec<String> {
        texts(self.view().units().map(|unit| unit.id()))
    }
}

pub fn at(seconds: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(seconds)
}

#[track_caller]
pub fn id<T: FromStr<Err = FleetError>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, Error>) -> FleetError {
    match result {
        Err(Error::Fleet(error)) => error,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// Whether a watcher has anything to say. It reads all that there is.
pub fn woke(watcher: &mut Watcher) -> bool {
    std::iter::from_fn(|| watcher.try_recv().unwrap()).count() > 0
}

pub fn ubuntu() -> MachineSpec {
    MachineSpec::new("ubuntu@24.04")
}

pub fn provider(name: &str) -> ApplicationSpec {
    ApplicationSpec::new(name).endpoint(Endpoint::provider("server", "sql"))
}

pub fn requirer(name: &str) -> ApplicationSpec {
    ApplicationSpec::new(name).endpoint(Endpoint::requirer("client", "sql"))
}

/// A subordinate that any [`provider`] can have.
pub fn subordinate(name: &str) -> ApplicationSpec {
    let host = Endpoint::requirer("host", "sql").container_scoped();
    ApplicationSpec::new(name).subordinate().endpoint(host)
}

pub fn with_peers(spec: ApplicationSpec) -> ApplicationSpec {
    spec.endpoint(Endpoint::peer("ring", "gossip"))
}

/// Asserts that an error is of one variant, and reads as given.
macro_rules! assert_error {
    ($error:expr, $variant:ident $(, $message:expr)? $(,)?) => {{
        let error = $error;
        assert!(matches!(error, orchstate::FleetError::$variant { .. }), "{error:?}");
        $(assert_eq!(error.to_string(), $message);)?
    }};
}

pub(crate) use assert_error;
