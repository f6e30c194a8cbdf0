//! Histories as plain data. Each `u8` picks from whatever exists when its step is taken.

use std::fmt;

use orchstate::ActionKind;
use orchstate::testing::{Blueprint, Crash, Edit, Fault, FleetOperation, Tear};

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
    /// Whether leases and timeouts run on while the host is down.
    pub counts_downtime: bool,
    /// Whether a fork of the running state restores backups, on any wall clock. Otherwise a new state does, on a right one.
    pub restores_in_a_fork: bool,
    /// Whether hooks without a script add, grant and read secrets.
    pub charms_share_secrets: bool,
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
    /// The operator does something to a secret.
    Secret(SecretCall),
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
    /// The host's wall clock steps by this many seconds.
    ClockSteps(i32),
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
    /// The latest reports arrive a second time, and so do those of the last history that was lost.
    RepeatReports,
    /// The host is down for some seconds. If that is planned, it records the time first.
    Outage {
        seconds: u32,
        is_planned: bool,
    },
    CrashInCommit(Crash),
    /// The host restarts as the next release, or as the newest.
    Upgrade {
        to_newest: bool,
        /// What reaches the disk of the migration's commit, if the power is cut in it.
        tear: Option<Tear>,
        /// Whether the operator tries the old release after such a cut.
        falls_back: bool,
    },
    Backup,
    /// Goes back to one of the backups, counted from the newest. The clouds keep what has happened since.
    GoBack(u8),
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

#[derive(Clone, Debug)]
pub enum Script {
    Fails,
    Writes(Write),
    UsesSecrets { calls: Vec<SecretCall>, fails: bool },
}

#[derive(Clone, Copy, Debug)]
pub enum SecretCall {
    Add {
        for_unit: bool,
    },
    Set {
        secret: u8,
    },
    Read {
        secret: u8,
        how: Reading,
    },
    Grant {
        secret: u8,
        relation: u8,
        unit: Option<u8>,
    },
    Revoke {
        secret: u8,
        grant: u8,
    },
    /// Removes a revision before the latest, or else the whole secret.
    Remove {
        secret: u8,
        revision: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Tracked,
    Peek,
    Refresh,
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

/// One line for each step.
impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        (self.steps.iter()).try_for_each(|step| writeln!(f, "    {step:?}"))?;
        let settles = self.settles_before_teardown;
        write!(f, "settles before teardown: {settles}")
    }
}
