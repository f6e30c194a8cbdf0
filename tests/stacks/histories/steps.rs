//! What a random history is made of.

use orchstate::testing::strategy::{blueprint_with_shared_ids, edit};
use orchstate::testing::{Blueprint, Edit};
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Clone, Debug)]
pub enum Step {
    Submit {
        resources: Resources,
        rollback: bool,
        timeout: bool,
    },
    Claim(usize),
    /// The cloud does an action in flight, and its answer is still on its way.
    Perform(Index),
    Report(Index),
    Fail {
        which: Index,
        half: bool,
    },
    /// The cloud is too busy for an action in flight.
    TryAgain(Index),
    /// Every worker is lost, with any answer that was on its way. The cloud gives it again if asked.
    LoseWorkers,
    /// Claims and reports this many times.
    Work(usize),
    Cancel,
    RollBack,
    Retry,
    Repair,
    Check,
    Mark(Index),
    /// Someone deletes an object behind the stack's back.
    Lose(Index),
    Wait,
    Delete,
    Restart,
}

#[derive(Clone, Debug)]
pub enum Resources {
    New(Blueprint),
    /// Those of an earlier request.
    Again(Index),
    /// The last ones, with one part of one of them changed.
    Edited(Edit),
}

fn step() -> impl Strategy<Value = Step> {
    let resources = prop_oneof![
        blueprint_with_shared_ids().prop_map(Resources::New),
        any::<Index>().prop_map(Resources::Again),
        edit().prop_map(Resources::Edited),
    ];
    let submit = (resources, any::<[bool; 2]>());
    prop_oneof![
        18 => submit.prop_map(|(resources, [rollback, timeout])| Step::Submit { resources, rollback, timeout }),
        16 => (1..4_usize).prop_map(Step::Claim),
        4 => any::<Index>().prop_map(Step::Perform),
        14 => any::<Index>().prop_map(Step::Report),
        10 => any::<(Index, bool)>().prop_map(|(which, half)| Step::Fail { which, half }),
        5 => any::<Index>().prop_map(Step::TryAgain),
        3 => Just(Step::LoseWorkers),
        20 => (1..12_usize).prop_map(Step::Work),
        2 => Just(Step::Cancel),
        4 => Just(Step::RollBack),
        3 => Just(Step::Retry),
        1 => Just(Step::Repair),
        2 => Just(Step::Check),
        1 => any::<Index>().prop_map(Step::Mark),
        1 => any::<Index>().prop_map(Step::Lose),
        2 => Just(Step::Wait),
        1 => Just(Step::Delete),
        3 => Just(Step::Restart),
    ]
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    proptest::collection::vec(step(), 0..60)
}
