//! The situations that make a history worth playing, and the excuses with which a judge skips a check.

macro_rules! listed {
    ($(#[$doc:meta])* $kind:ident { $($(#[$name_doc:meta])* $name:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $kind {
            $($(#[$name_doc])* $name,)*
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

listed! {
    /// Something that a history has got to.
    Situation {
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
        ChainMemberActedOn,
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

        GrantedSecretRead,
        OperatorsSecretRead,
        OlderRevisionRead,
        UngrantedReadRefused,
        SecretEditRefused,
        FailedHooksSecretEditsDropped,
        ReaderToldOfANewRevision,
        OwnerToldOfAnObsoleteRevision,
        ReaderLostItsGrant,
        TrackedRevisionRemoved,
        SecretSurvivedARestart,

        LeaseHeldThroughAClockStep,
        LeaseHeldThroughDowntime,
        ClockSteppedUnderAStacksTimeout,
        HostDownUnderAStacksTimeout,

        RowsMigrated,
        MigratedWithWorkInFlight,
        MigratedWithKeysQueued,
        CrashInAMigration,
        OldReleaseWentOnAfterATornMigration,
        OldReleaseRefusedMigratedData,
        BackupOfAnOlderReleaseRestored,

        WentBackToABackup,
        WentBackToOneBackupTwice,
        SecretWentBackToABackup,
        HookOfALostHistoryRefused,
        JobOfALostHistoryRefused,
        ActionOfALostHistoryRefused,
        StartOfALostHistoryRefused,
        StartOfABackupOfferedAgain,
        InstanceOfABackupsStartAdopted,
        InstanceOfALostHistoryUnknown,
        InstanceMissingAfterGoingBack,
        ActionOfABackupDoneAgain,
        ObjectDeletedByALostHistory,
        ObjectLeftByALostHistory,
    }
}

listed! {
    /// A place where a check is skipped or loosened, or where a step is cut short.
    Excuse {
        // A takeover may have forgotten some time, so the judge accepts either answer.
        LeadersLeaseMayBeOver,
        JobsLeaseMayBeOver,
        ActionsLeaseMayBeOver,
        StartsLeaseOrBackoffMayBeOver,
        StacksTimeoutMayBeOver,
        ReleasedStartMayHaveLapsed,

        // The judge cannot know the answer, or the manual allows several.
        RetryOrRollbackHadNoKnownTimeout,
        SecondHookOfAClaimNotForeseen,
        ForeseenHookNeededALapsedLease,
        BusyUnitMayTakeHooksOutOfOrder,
        UnitWasForced,
        StackCouldOnlyBeDeleted,
        CheckedObjectWentWithAnUnheardDelete,
        /// The judge of stacks goes on from the values that the object had at the backup.
        LostHistorysUpdateOfAnObjectUndone,
        /// The report is not sent, since the engine would rightly accept it.
        LostActionWasClaimedAgainAsTheSameAttempt,

        // There was nothing to search for a secret.
        StatusHadNoFailureToShow,
        ListingHadNoReasonToShow,

        // A step had nothing to act on, was refused, or was cut short by a crash.
        CommitWasLostInACrash,
        FleetWasFull,
        FleetRequestDidNothing,
        StackRequestDidNothing,
        OperatorsSecretCallDidNothing,
        SecretCallHadNoTarget,
        RebootDidNothing,
        ChatterWasCutShort,
        ReleaseWasTheNewest,
        NoBackupToGoBackTo,
        TornDownWithoutSettling,
    }
}
