//! What a history is made of. Each number picks from whatever exists when its step is taken.

use proptest::prelude::*;
use proptest::strategy::Union;

#[derive(Clone, Debug)]
pub enum Step {
    /// A request of the operator's or the host's, with two picks.
    Ask(Request, usize, usize),
    Wait {
        seconds: u64,
    },
    /// Has a unit claim a hook unless it is running one, and make calls. The hook stays in flight if it has no `end`.
    Act {
        unit: usize,
        leased: bool,
        calls: Vec<Call>,
        end: Option<End>,
    },
    ClaimBatch {
        limit: usize,
        leased: bool,
    },
    Report {
        hook: usize,
        end: End,
    },
    /// Claims and reports several hooks in a row, so that histories get somewhere.
    Work {
        hooks: usize,
    },
    /// Keeps one unit supplied with tasks while the others want their turns.
    Flood {
        unit: usize,
    },
    Release,
    Restart,
    TakeBackup,
    RestoreBackup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Succeeds,
    Fails,
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Deploy,
    AddUnit,
    Relate,
    Elect,
    Lead,
    SetAddresses,
    SetPeriod,
    QueueTask,
    CancelTask,
    Retry,
    Skip,
    AddSecret,
    UpdateSecret,
    RemoveSecret,
    GrantSecret,
    RevokeSecret,
    DestroyUnit,
    ForceUnit,
    DestroyRelation,
    DestroyApplication,
    ForceApplication,
    ForceMachine,
}

/// One call of a hook tool, with two picks.
#[derive(Clone, Copy, Debug)]
pub struct Call(pub Verb, pub usize, pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Add,
    Set,
    Grant,
    Revoke,
    Remove,
    Get,
    Peek,
    Refresh,
    Label,
    GetByLabel,
    LeaderSet,
    Announce,
    OpenPort,
    ClosePort,
    SetVersion,
    ActionSet,
    ActionFail,
    ActionLog,
}

pub fn history() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(step(), 0..120)
}

fn step() -> impl Strategy<Value = Step> {
    let end = || weighted(&[(7, End::Succeeds), (1, End::Fails)]);
    let leased = || prop::bool::weighted(0.25);
    let calls = prop::collection::vec(call(), 0..7);
    let act = (pick(), leased(), calls, prop::option::weighted(0.75, end()));
    let seconds = prop::sample::select(&[20, 100, 299, 301, 1000, 3700][..]);
    prop_oneof![
        50 => (request(), pick(), pick()).prop_map(|(request, one, other)| Step::Ask(request, one, other)),
        10 => seconds.prop_map(|seconds| Step::Wait { seconds }),
        90 => act.prop_map(|(unit, leased, calls, end)| Step::Act { unit, leased, calls, end }),
        5 => (1..5usize, leased()).prop_map(|(limit, leased)| Step::ClaimBatch { limit, leased }),
        20 => (pick(), end()).prop_map(|(hook, end)| Step::Report { hook, end }),
        10 => (1..12usize).prop_map(|hooks| Step::Work { hooks }),
        1 => pick().prop_map(|unit| Step::Flood { unit }),
        1 => Just(Step::Release),
        2 => Just(Step::Restart),
        2 => Just(Step::TakeBackup),
        1 => Just(Step::RestoreBackup),
    ]
}

fn request() -> impl Strategy<Value = Request> {
    use Request::*;
    weighted(&[
        (3, Deploy),
        (5, AddUnit),
        (5, Relate),
        (14, Elect),
        (8, Lead),
        (4, SetAddresses),
        (2, SetPeriod),
        (8, QueueTask),
        (3, CancelTask),
        (8, Retry),
        (6, Skip),
        (2, AddSecret),
        (4, UpdateSecret),
        (1, RemoveSecret),
        (5, GrantSecret),
        (2, RevokeSecret),
        (2, DestroyUnit),
        (1, ForceUnit),
        (2, DestroyRelation),
        (1, DestroyApplication),
        (1, ForceApplication),
        (1, ForceMachine),
    ])
}

fn call() -> impl Strategy<Value = Call> {
    use Verb::*;
    let verb = weighted(&[
        (4, Add),
        (10, Set),
        (8, Grant),
        (3, Revoke),
        (3, Remove),
        (10, Get),
        (3, Peek),
        (4, Refresh),
        (3, Label),
        (3, GetByLabel),
        (2, LeaderSet),
        (2, Announce),
        (2, OpenPort),
        (1, ClosePort),
        (1, SetVersion),
        (2, ActionSet),
        (1, ActionFail),
        (1, ActionLog),
    ]);
    (verb, pick(), pick()).prop_map(|(verb, one, other)| Call(verb, one, other))
}

fn pick() -> impl Strategy<Value = usize> {
    0..840usize
}

fn weighted<T: Copy + std::fmt::Debug>(choices: &[(u32, T)]) -> Union<Just<T>> {
    Union::new_weighted(
        choices
            .iter()
            .map(|(weight, choice)| (*weight, Just(*choice)))
            .collect(),
    )
}
