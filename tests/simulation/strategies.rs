//! Random histories.

use orchstate::ActionKind;
use orchstate::testing::FleetOperation::{
    AddMachine, AddUnit, Configure, DestroyMachine, Lead, Relate,
};
use orchstate::testing::strategy;
use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::history::*;

pub fn history() -> impl Strategy<Value = History> {
    let runs = prop_oneof![
        150 => step().prop_map(|step| vec![step]),
        1 => lost_history(),
        1 => shared_secret(),
    ];
    let opening = prop::option::weighted(0.4, opening());
    let steps = (opening, prop::collection::vec(runs, 0..95))
        .prop_map(|(opening, runs)| Vec::from_iter(opening.into_iter().chain(runs).flatten()));
    (setup(), steps, any::<bool>()).prop_map(|(setup, steps, settles_before_teardown)| History {
        setup,
        steps,
        settles_before_teardown,
    })
}

/// Starts two related units, which single steps take long to arrange.
fn opening() -> impl Strategy<Value = Vec<Step>> {
    (1..12u8, n(), 1..90u8).prop_map(|(rounds, unit, seconds)| {
        let [db, web] = [0, 1].map(|application| AddUnit {
            application,
            placed: true,
        });
        let requests = [db, web, Relate { relation: 0 }, Lead { unit, seconds }];
        Vec::from_iter(
            requests
                .map(Step::Fleet)
                .into_iter()
                .chain([Step::Run(rounds)]),
        )
    })
}

/// A backup and the return to it, each soon after a request, so that both find work in flight.
fn lost_history() -> impl Strategy<Value = Vec<Step>> {
    let busy = |rounds| {
        let request = prop_oneof![
            2 => n().prop_map(|application| Step::Fleet(AddUnit { application, placed: true })),
            1 => Just(Step::Fleet(AddMachine)),
            3 => stack_request().prop_map(Step::Stack),
        ];
        (request, 1..rounds).prop_map(|(request, rounds)| vec![request, Step::Run(rounds)])
    };
    let lost = prop_oneof![
        3 => step().prop_map(|step| vec![step]),
        3 => busy(12u8),
        1 => upgrade().prop_map(|step| vec![step]),
        1 => n().prop_map(|machine| vec![Step::Fleet(DestroyMachine { machine, force: true }), Step::Run(6)]),
    ];
    let lost = prop::collection::vec(lost, 0..4);
    (busy(5), lost, busy(5)).prop_map(|(before, lost, last)| {
        [
            before,
            vec![Step::Backup],
            lost.concat(),
            last,
            vec![Step::GoBack(0)],
        ]
        .concat()
    })
}

/// The operator shares a secret, a hook reads it, and the operator changes it while the agents work.
fn shared_secret() -> impl Strategy<Value = Vec<Step>> {
    let changes = prop::collection::vec((secret_call(), 1..4u8), 1..4);
    (n(), 0..3u8, changes).prop_map(|(application, level, changes)| {
        let calls = (0..4).map(|secret| SecretCall::Read {
            secret,
            how: Reading::Tracked,
        });
        let mut steps = vec![
            Step::Secret(SecretCall::Add { for_unit: false }),
            Step::Script(Script::UsesSecrets {
                calls: calls.collect(),
                fails: false,
            }),
            Step::Fleet(Configure {
                application,
                level: Some(level),
            }),
            Step::Work {
                actors: vec![Actor::UnitAgent],
                rounds: 2 + level,
                pick: application,
            },
            Step::Secret(SecretCall::Set {
                secret: application,
            }),
        ];
        steps.extend(
            changes
                .into_iter()
                .flat_map(|(call, rounds)| [Step::Secret(call), Step::Run(rounds)]),
        );
        steps
    })
}

fn setup() -> impl Strategy<Value = Setup> {
    let waking = select(&[Waking::Asking, Waking::Waker, Waking::Channel, Waking::Set]);
    let sizes = (select(&[8192, 24, 1]), select(&[1000, 1, 0]));
    let habits = (weighted(0.25), weighted(0.4));
    (waking, any::<[bool; 3]>(), habits, sizes).prop_map(|(waking, flags, habits, sizes)| Setup {
        waking,
        pooled_hooks: flags[0],
        has_outbox: flags[1],
        restores_in_a_fork: flags[2],
        counts_downtime: habits.0,
        charms_share_secrets: habits.1,
        log_capacity: sizes.0,
        stack_history: sizes.1,
    })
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
        5 => secret_call().prop_map(Step::Secret),
        16 => (1..12u8).prop_map(Step::Run),
        12 => (actors, 1..6u8, n()).prop_map(|(actors, rounds, pick)| Step::Work { actors, rounds, pick }),
        1 => n().prop_map(Step::Chatter),
        4 => (1..90u8).prop_map(Step::Wait),
        2 => (seconds(), select(&[1, -1])).prop_map(|(seconds, sign)| Step::ClockSteps(sign * seconds as i32)),
        20 => trouble(),
        6 => restart(),
        2 => Just(Step::Backup),
        1 => select(&[0, 0, 1, 2]).prop_map(Step::GoBack),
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
    let calls = prop::collection::vec(secret_call(), 1..5);
    prop_oneof![
        2 => strategy::fault().prop_map(Step::InstanceFault),
        7 => (kind, strategy::fault(), 1..4u8).prop_map(|(kind, fault, calls)| Step::ObjectFault(kind, fault, calls)),
        2 => strategy::fault().prop_map(Step::JobFault),
        1 => n().prop_map(Step::WorkerDies),
        2 => Just(Step::Script(Script::Fails)),
        4 => write.prop_map(|write| Step::Script(Script::Writes(write))),
        4 => (calls, weighted(0.2)).prop_map(|(calls, fails)| Step::Script(Script::UsesSecrets { calls, fails })),
        2 => Just(Step::RepeatReports),
    ]
}

fn restart() -> impl Strategy<Value = Step> {
    let outage = (prop_oneof![Just(0), seconds()], weighted(0.3));
    prop_oneof![
        3 => outage.prop_map(|(seconds, is_planned)| Step::Outage { seconds, is_planned }),
        2 => upgrade(),
        4 => strategy::crash().prop_map(Step::CrashInCommit),
        3 => Just(Step::Checkpoint),
        1 => Just(Step::Reload),
    ]
}

fn upgrade() -> impl Strategy<Value = Step> {
    let tear = prop::option::of(strategy::crash().prop_map(|crash| crash.tear));
    (weighted(0.3), tear, any::<bool>()).prop_map(|(to_newest, tear, falls_back)| Step::Upgrade {
        to_newest,
        tear,
        falls_back,
    })
}

fn secret_call() -> impl Strategy<Value = SecretCall> {
    use SecretCall::*;
    let how = select(&[Reading::Tracked, Reading::Peek, Reading::Refresh]);
    let sometimes = |chance| prop::option::weighted(chance, n());
    prop_oneof![
        2 => any::<bool>().prop_map(|for_unit| Add { for_unit }),
        5 => n().prop_map(|secret| Set { secret }),
        4 => (n(), how).prop_map(|(secret, how)| Read { secret, how }),
        2 => (n(), n(), sometimes(0.3)).prop_map(|(secret, relation, unit)| Grant { secret, relation, unit }),
        2 => (n(), n()).prop_map(|(secret, grant)| Revoke { secret, grant }),
        2 => (n(), sometimes(0.8)).prop_map(|(secret, revision)| Remove { secret, revision }),
    ]
}

/// The length of an outage or of a clock's step: within a lease, past most leases, or past them all.
fn seconds() -> impl Strategy<Value = u32> {
    prop_oneof![2 => 1..90_u32, 1 => 90..700_u32, 1 => Just(40 * 86_400)]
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
