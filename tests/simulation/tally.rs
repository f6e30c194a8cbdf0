//! The situations that make a history worth playing, and how many histories reach each.

use std::fmt;

macro_rules! situations {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Situation {
            $($name,)*
        }

        const ALL: &[Situation] = &[$(Situation::$name,)*];
    };
}

situations! {
    Recovered,
    Checkpointed,
    SharedBatchLost,
    CommitStoredButNotAcknowledged,
    SecondReportRefused,

    WatcherStartedAfresh,
    WatcherResumedFromTheLog,
    WatcherResumedWithSnapshot,

    ProvisionerLostTheRace,
    MachineDiedWhileStarting,
    MachineForcedWithContainers,
    InstanceStartedWithoutAnswer,
    InstanceCallOutlivedItsCaller,
    CrashBetweenStartAndRecord,
    InstanceAdopted,
    AdoptedInstanceRecorded,
    StartRepeatedAfterBackoff,
    StartTakenOverAfterItsLease,

    JobTakenOverFromADeadWorker,
    LateWorkerRefused,

    BundleDeployed,
    CharmUpgraded,
    OptionsDelivered,
    UnitKeptBusy,
    SubordinateCreated,
    LeaderElected,
    LeaseExpired,
    ApplicationSettingsDelivered,
    ApplicationSettingsHeldAtTheGate,
    CounterpartDeparted,
    RelationBroken,
    HookRetried,
    HookSkipped,
    HookWritesRefused,
    HookOfForcedUnitReported,
    HookRedoneAfterCrash,

    UpdateOverActionsInFlight,
    DeleteOverActionsInFlight,
    UpdateFollowsFailure,
    ResourceReplaced,
    NestedResourceActedOn,
    ReasonWithheld,
    StackWorkerDied,
    ActionTakenOverFromADeadWorker,
    StackCancelled,
    StackTimedOut,
    RollbackCompleted,
    RollbackFailed,
    DeleteFailed,
    FailedStackRepaired,
    ActionRedoneAfterCrash,
    ActionRepeatedUnderItsKey,
    ActionDoneButReportedFailed,
    UnreportedObjectDeleted,
    RetainedObjectOutlivedItsStack,
}

/// What one history has reached.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    situations: u64,
    pub steps: u64,
    pub turns: u64,
    pub commits: u64,
}

impl Seen {
    pub fn note(&mut self, situation: Situation) {
        self.note_if(true, situation);
    }

    pub fn note_if(&mut self, is_so: bool, situation: Situation) {
        self.situations |= u64::from(is_so) << situation as u8;
    }
}

pub struct Tally {
    histories: u64,
    totals: Seen,
    reached: [u64; ALL.len()],
}

impl Tally {
    pub fn add(&mut self, seen: &Seen) {
        self.histories += 1;
        self.totals.steps += seen.steps;
        self.totals.turns += seen.turns;
        self.totals.commits += seen.commits;
        for (bit, count) in self.reached.iter_mut().enumerate() {
            *count += seen.situations >> bit & 1;
        }
    }

    pub fn never_reached(&self) -> Vec<Situation> {
        let missed = ALL.iter().zip(self.reached).filter(|(_, n)| *n == 0);
        missed.map(|(situation, _)| *situation).collect()
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            histories: 0,
            totals: Seen::default(),
            reached: [0; ALL.len()],
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>9} histories", self.histories)?;
        writeln!(f, "{:>9} steps", self.totals.steps)?;
        writeln!(f, "{:>9} turns", self.totals.turns)?;
        writeln!(f, "{:>9} commits", self.totals.commits)?;
        (ALL.iter().zip(self.reached)).try_for_each(|(name, n)| writeln!(f, "{n:>9} {name:?}"))
    }
}
