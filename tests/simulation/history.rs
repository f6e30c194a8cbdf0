//! Histories as plain data. Each `u8` picks from whatever exists when its step is taken.

use std::fmt;

use orchstate::ActionKind;
use proptest::prelude::*;
use proptest::sample::select;

use super::blueprint::{Blueprint, blueprint};

#[derive(Clone)]
pub struct History {
    pub setup: Setup,
    pub steps: Vec<Step>,
    /// Otherwise everything is destroyed in mid-flight.
    pub settles_before_teardown: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub waking: Waking,
    /// Whether one worker runs all hooks, instead of an agent for each unit. With both, each
    /// would hide the other's missed wake-ups.
    pub pooled_hooks: bool,
    pub log_capacity: usize,
    /// How many deleted stacks are kept, and a third of how many events.
    pub stack_history: u64,
}

/// How a worker learns that its watcher has an event.
#[derive(Clone, Copy, Debug)]
pub enum Waking {
    Asking,
    Waker,
    Channel,
}

#[derive(Clone, Debug)]
pub enum Step {
    Fleet(FleetRequest),
    Stack(StackRequest),
    /// Everybody gets this many turns.
    Run(u8),
    /// These take turns, while the rest stall.
    Work {
        actors: Vec<Actor>,
        rounds: u8,
        pick: u8,
    },
    Wait(u8),
    /// What becomes of a coming call to start or stop an instance.
    InstanceFate(Fate),
    /// What becomes of a coming call for a stack's action of this kind.
    ObjectFate(ActionKind, Fate),
    /// What a coming hook does.
    Script(Script),
    /// The latest reports arrive a second time.
    RepeatReports,
    Crash,
    /// The host crashes while it journals a commit, after letting some pass.
    CrashInCommit {
        after: u8,
        tear: Tear,
    },
    /// Writes an image, and empties the journal.
    Checkpoint,
    /// Restores the running state from its own image.
    Reload,
    /// A client starts to mirror a selection. A lazy one reads only at `CatchUp`.
    Follow {
        selection: Selection,
        pick: u8,
        lazy: bool,
    },
    CatchUp,
}

#[derive(Clone, Copy, Debug)]
pub enum Actor {
    Provisioner(usize),
    InstanceCloud,
    StackWorker(usize),
    ObjectCloud,
    UnitAgent,
    Timer,
}

pub const EVERYBODY: [Actor; 10] = [
    Actor::Provisioner(0),
    Actor::Provisioner(1),
    Actor::InstanceCloud,
    Actor::StackWorker(0),
    Actor::StackWorker(1),
    Actor::ObjectCloud,
    Actor::UnitAgent,
    Actor::UnitAgent,
    Actor::UnitAgent,
    Actor::Timer,
];

#[derive(Clone, Copy, Debug)]
pub enum FleetRequest {
    AddMachine,
    AddContainer(u8),
    Reboot { machine: u8, zone: u8 },
    Deploy(u8),
    AddUnit { application: u8, placed: bool },
    Place { unit: u8, machine: Option<u8> },
    Relate(u8),
    Lead { unit: u8, seconds: u8 },
    Write { unit: u8, write: Write },
    Resolve { hook: u8, skip: bool },
    DestroyUnit { unit: u8, force: bool },
    DestroyApplication { application: u8, force: bool },
    DestroyMachine { machine: u8, force: bool },
    DestroyRelation(u8),
}

#[derive(Clone, Debug)]
pub enum StackRequest {
    /// Creates the stack with this name, or updates it.
    Submit {
        name: &'static str,
        blueprint: Blueprint,
        rollback: bool,
        timeout: Option<u8>,
    },
    Cancel(u8),
    RollBack(u8),
    Delete {
        stack: u8,
        timeout: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Succeeds,
    Fails,
    FailsHalfway,
    /// It succeeds and never answers. The caller times out, and tries again or gives up.
    Silent {
        gives_up: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Script {
    Fails,
    Writes(Write),
}

#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub relation: u8,
    pub as_leader: bool,
    pub value: &'static str,
}

/// How much of a commit reaches the disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tear {
    Nothing,
    /// This many 256ths.
    Part(u8),
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub enum Selection {
    All,
    Table,
    Key,
    Value,
    Index,
    Machine,
    Provisioning,
    Hooks,
    DueHooks,
    Stack,
    Resources,
    Actions,
    Deadlines,
}

pub const SELECTIONS: [Selection; 13] = {
    use Selection::*;
    [
        All,
        Table,
        Key,
        Value,
        Index,
        Machine,
        Provisioning,
        Hooks,
        DueHooks,
        Stack,
        Resources,
        Actions,
        Deadlines,
    ]
};

pub fn history() -> impl Strategy<Value = History> {
    let steps = prop::collection::vec(step(), 0..90);
    (setup(), steps, any::<bool>()).prop_map(|(setup, steps, settles_before_teardown)| History {
        setup,
        steps,
        settles_before_teardown,
    })
}

fn setup() -> impl Strategy<Value = Setup> {
    let waking = select(&[Waking::Asking, Waking::Waker, Waking::Channel]);
    let sizes = (select(&[8192, 24, 1]), select(&[1000, 1, 0]));
    (waking, any::<bool>(), sizes).prop_map(
        |(waking, pooled_hooks, (log_capacity, stack_history))| Setup {
            waking,
            pooled_hooks,
            log_capacity,
            stack_history,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let actors = prop::collection::vec(select(&EVERYBODY), 1..6);
    let follow = (select(&SELECTIONS), n(), any::<bool>());
    prop_oneof![
        32 => fleet_request().prop_map(Step::Fleet),
        12 => stack_request().prop_map(Step::Stack),
        16 => (1..12u8).prop_map(Step::Run),
        14 => (actors, 1..6u8, n()).prop_map(|(actors, rounds, pick)| Step::Work { actors, rounds, pick }),
        4 => (1..60u8).prop_map(Step::Wait),
        14 => trouble(),
        5 => restart(),
        4 => follow.prop_map(|(selection, pick, lazy)| Step::Follow { selection, pick, lazy }),
        2 => Just(Step::CatchUp),
    ]
}

fn trouble() -> impl Strategy<Value = Step> {
    use ActionKind::*;
    let fate = || {
        select(&[
            Fate::Fails,
            Fate::FailsHalfway,
            Fate::Silent { gives_up: false },
            Fate::Silent { gives_up: true },
        ])
    };
    let kind = select(&[Create, Create, Update, Update, Delete, Delete, Check]);
    prop_oneof![
        2 => fate().prop_map(Step::InstanceFate),
        5 => (kind, fate()).prop_map(|(kind, fate)| Step::ObjectFate(kind, fate)),
        2 => Just(Step::Script(Script::Fails)),
        5 => write().prop_map(|write| Step::Script(Script::Writes(write))),
        1 => Just(Step::RepeatReports),
    ]
}

fn restart() -> impl Strategy<Value = Step> {
    let tear = prop_oneof![
        1 => Just(Tear::Nothing),
        1 => (1..=255u8).prop_map(Tear::Part),
        2 => Just(Tear::Whole),
    ];
    prop_oneof![
        2 => Just(Step::Crash),
        4 => (0..6u8, tear).prop_map(|(after, tear)| Step::CrashInCommit { after, tear }),
        3 => Just(Step::Checkpoint),
        1 => Just(Step::Reload),
    ]
}

fn fleet_request() -> impl Strategy<Value = FleetRequest> {
    use FleetRequest::*;
    let flagged = |chance| (n(), prop::bool::weighted(chance));
    let machines = prop_oneof![
        1 => Just(AddMachine),
        3 => n().prop_map(AddContainer),
        2 => (n(), 0..2u8).prop_map(|(machine, zone)| Reboot { machine, zone }),
    ];
    let destruction = prop_oneof![
        3 => flagged(0.5).prop_map(|(unit, force)| DestroyUnit { unit, force }),
        1 => flagged(0.3).prop_map(|(application, force)| DestroyApplication { application, force }),
        4 => flagged(0.6).prop_map(|(machine, force)| DestroyMachine { machine, force }),
        3 => n().prop_map(DestroyRelation),
    ];
    prop_oneof![
        4 => machines,
        1 => n().prop_map(Deploy),
        7 => flagged(0.8).prop_map(|(application, placed)| AddUnit { application, placed }),
        1 => (n(), prop::option::of(n())).prop_map(|(unit, machine)| Place { unit, machine }),
        5 => n().prop_map(Relate),
        5 => (n(), 1..90u8).prop_map(|(unit, seconds)| Lead { unit, seconds }),
        5 => (n(), write()).prop_map(|(unit, write)| Write { unit, write }),
        2 => flagged(0.5).prop_map(|(hook, skip)| Resolve { hook, skip }),
        6 => destruction,
    ]
}

fn stack_request() -> impl Strategy<Value = StackRequest> {
    let timeout = || prop::option::weighted(0.4, 1..40u8);
    let name = select(&["shop", "shop", "blog"]);
    prop_oneof![
        12 => (name, blueprint(), any::<bool>(), timeout()).prop_map(|(name, blueprint, rollback, timeout)| {
            StackRequest::Submit { name, blueprint, rollback, timeout }
        }),
        1 => n().prop_map(StackRequest::Cancel),
        2 => n().prop_map(StackRequest::RollBack),
        2 => (n(), timeout()).prop_map(|(stack, timeout)| StackRequest::Delete { stack, timeout }),
    ]
}

fn write() -> impl Strategy<Value = Write> {
    (n(), any::<bool>(), select(&["a", "b", ""])).prop_map(|(relation, as_leader, value)| Write {
        relation,
        as_leader,
        value,
    })
}

fn n() -> impl Strategy<Value = u8> {
    0..60u8
}

/// One line for each step.
impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        (self.steps.iter()).try_for_each(|step| writeln!(f, "    {step:?}"))?;
        let settles = self.settles_before_teardown;
        write!(f, "settles before teardown: {settles}")
    }
}
