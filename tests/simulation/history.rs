//! Histories as plain data. Each `u8` picks from whatever exists when its step is taken.

use std::fmt;

use orchstate::ActionKind;
use orchstate::testing::{Blueprint, Crash, Edit, Fault, FleetOperation, strategy};
use proptest::prelude::*;
use proptest::sample::select;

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
    /// Whether commits go through an outbox, in batches with those of other callers.
    pub has_outbox: bool,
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
    Set,
}

#[derive(Clone, Debug)]
pub enum Step {
    Fleet(FleetOperation),
    /// Changes the host's own row for a machine.
    Reboot {
        machine: u8,
        zone: u8,
    },
    Stack(StackRequest),
    /// Everybody gets this many turns.
    Run(u8),
    /// These take turns, while the rest stall.
    Work {
        actors: Vec<Actor>,
        rounds: u8,
        pick: u8,
    },
    /// A unit runs hooks for as long as all the others write before each.
    Chatter(u8),
    Wait(u8),
    /// What befalls a coming call to start or stop an instance.
    InstanceFault(Fault),
    /// What befalls the next few calls for a stack's action of this kind.
    ObjectFault(ActionKind, Fault, u8),
    /// What befalls a coming job of the host's own controller.
    JobFault(Fault),
    /// A stack's worker dies with all that it has claimed, and another takes its place.
    WorkerDies(u8),
    /// What a coming hook does.
    Script(Script),
    /// The latest reports arrive a second time.
    RepeatReports,
    Crash,
    CrashInCommit(Crash),
    /// Writes an image, and empties the journal.
    Checkpoint,
    /// Restores the running state from its own image.
    Reload,
    /// Tries something on a fork, which must not show in the state.
    Fork(FleetOperation),
    /// A client starts to mirror a selection. A lazy one reads only at `CatchUp`.
    Follow {
        selection: Selection,
        pick: u8,
        lazy: bool,
        net: bool,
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
    Controller(usize),
    Timer,
}

pub const EVERYBODY: [Actor; 12] = [
    Actor::Provisioner(0),
    Actor::Provisioner(1),
    Actor::InstanceCloud,
    Actor::StackWorker(0),
    Actor::StackWorker(1),
    Actor::ObjectCloud,
    Actor::UnitAgent,
    Actor::UnitAgent,
    Actor::UnitAgent,
    Actor::Controller(0),
    Actor::Controller(1),
    Actor::Timer,
];

#[derive(Clone, Debug)]
pub enum StackRequest {
    /// Creates the stack with this name, or updates it.
    Submit {
        name: &'static str,
        template: Wanted,
        rollback: bool,
        timeout: Option<u8>,
    },
    Cancel(u8),
    RollBack(u8),
    Retry(u8),
    Delete {
        stack: u8,
        timeout: Option<u8>,
    },
}

#[derive(Clone, Debug)]
pub enum Wanted {
    New(Blueprint),
    /// The last that was submitted for any stack, with a change.
    Edited(Edit),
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

#[derive(Clone, Copy, Debug)]
pub enum Selection {
    All,
    Named,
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
    Queue,
}

pub const SELECTIONS: [Selection; 15] = {
    use Selection::*;
    [
        All,
        Named,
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
        Queue,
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
    let waking = select(&[Waking::Asking, Waking::Waker, Waking::Channel, Waking::Set]);
    let sizes = (select(&[8192, 24, 1]), select(&[1000, 1, 0]));
    (waking, any::<[bool; 2]>(), sizes).prop_map(
        |(waking, [pooled_hooks, has_outbox], (log_capacity, stack_history))| Setup {
            waking,
            pooled_hooks,
            has_outbox,
            log_capacity,
            stack_history,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let actors = prop::collection::vec(select(&EVERYBODY), 1..6);
    let follow = (select(&SELECTIONS), n(), any::<[bool; 2]>());
    let asking = prop_oneof![
        34 => strategy::fleet_request().prop_map(Step::Fleet),
        3 => (n(), 0..2u8).prop_map(|(machine, zone)| Step::Reboot { machine, zone }),
        12 => stack_request().prop_map(Step::Stack),
        1 => strategy::fleet_operation().prop_map(Step::Fork),
    ];
    prop_oneof![
        48 => asking,
        16 => (1..12u8).prop_map(Step::Run),
        12 => (actors, 1..6u8, n()).prop_map(|(actors, rounds, pick)| Step::Work { actors, rounds, pick }),
        1 => n().prop_map(Step::Chatter),
        4 => (1..90u8).prop_map(Step::Wait),
        16 => trouble(),
        5 => restart(),
        3 => follow.prop_map(|(selection, pick, [lazy, net])| Step::Follow { selection, pick, lazy, net }),
        2 => Just(Step::CatchUp),
    ]
}

fn trouble() -> impl Strategy<Value = Step> {
    use ActionKind::*;
    let kind = select(&[Create, Create, Update, Update, Delete, Delete, Check]);
    let write = (
        n(),
        any::<bool>(),
        select(&["swordfish-a", "swordfish-b", ""]),
    );
    let write = write.prop_map(|(relation, as_leader, value)| Write {
        relation,
        as_leader,
        value,
    });
    prop_oneof![
        2 => strategy::fault().prop_map(Step::InstanceFault),
        7 => (kind, strategy::fault(), 1..4u8).prop_map(|(kind, fault, calls)| Step::ObjectFault(kind, fault, calls)),
        2 => strategy::fault().prop_map(Step::JobFault),
        1 => n().prop_map(Step::WorkerDies),
        2 => Just(Step::Script(Script::Fails)),
        4 => write.prop_map(|write| Step::Script(Script::Writes(write))),
        1 => Just(Step::RepeatReports),
    ]
}

fn restart() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => Just(Step::Crash),
        4 => strategy::crash().prop_map(Step::CrashInCommit),
        3 => Just(Step::Checkpoint),
        1 => Just(Step::Reload),
    ]
}

fn stack_request() -> impl Strategy<Value = StackRequest> {
    let timeout = || prop::option::weighted(0.4, 1..90u8);
    let name = select(&["shop", "shop", "blog"]);
    let template = prop_oneof![
        strategy::blueprint().prop_map(Wanted::New),
        strategy::tree().prop_map(Wanted::New),
        strategy::edit().prop_map(Wanted::Edited),
    ];
    prop_oneof![
        12 => (name, template, any::<bool>(), timeout()).prop_map(|(name, template, rollback, timeout)| {
            StackRequest::Submit { name, template, rollback, timeout }
        }),
        1 => n().prop_map(StackRequest::Cancel),
        2 => n().prop_map(StackRequest::RollBack),
        1 => n().prop_map(StackRequest::Retry),
        2 => (n(), timeout()).prop_map(|(stack, timeout)| StackRequest::Delete { stack, timeout }),
    ]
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
