//! What a random history is made of.

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};
use serde_json::{Value, json};

use crate::world::{id_of, out_of};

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
    New(Value),
    /// Those of an earlier request.
    Again(Index),
    /// The last ones, with one part of one of them changed.
    Edited(Index, u8),
}

/// Some of five names in any order, each of which may refer to those before it.
pub fn resources() -> impl Strategy<Value = Value> {
    let names = subsequence(vec!["A", "B", "C", "D", "E"], 0..=5).prop_shuffle();
    let keys = Just((0..10_usize).collect::<Vec<_>>()).prop_shuffle();
    let choices = proptest::collection::vec(any::<[u8; 7]>(), 5);
    (names, keys, choices).prop_map(|(names, keys, choices)| {
        let define = |(at, [v, fixed, link, after, retain, kind, unique]): (usize, [u8; 7])| {
            // One time in `rarity`, an earlier name.
            let earlier = |choice: u8, rarity: u8| {
                (at > 0 && choice % rarity == 1).then(|| names[usize::from(choice / rarity) % at])
            };
            let linked = |name| match link {
                ..160 => id_of(name),
                _ => json!({"get_attr": [name, "relay"]}),
            };
            let resource = json!({
                "v": earlier(v, 3).map_or(json!(v % 2), out_of),
                "fixed": earlier(fixed, 4).map_or(json!(fixed / 200), id_of),
                "link": earlier(link, 2).map(linked),
                "key": (keys[at] < 2).then_some(keys[at]),
                "unique": unique > 230,
                "depends_on": earlier(after, 4),
                "deletion_policy": if retain < 230 { "Delete" } else { "Retain" },
                "type": if kind < 240 { "Thing" } else { "Other" },
            });
            (names[at], resource)
        };
        Value::from_iter((0..names.len()).zip(choices).map(define))
    })
}

pub fn edited(resources: &Value, which: &Index, part: u8) -> Value {
    let mut resources = resources.clone();
    let names = Vec::from_iter(resources.as_object().unwrap().keys().cloned());
    let Some(name) = names.get(which.index(names.len().max(1))) else {
        return resources;
    };
    let flip = |value: &mut Value, [a, b]: [Value; 2]| *value = if *value == a { b } else { a };
    let resource = &mut resources[name];
    match part % 5 {
        0 => flip(&mut resource["v"], [json!(0), json!(1)]),
        1 | 2 => flip(&mut resource["fixed"], [json!(0), json!(1)]),
        3 => flip(
            &mut resource["deletion_policy"],
            [json!("Retain"), json!("Delete")],
        ),
        _ => {
            let other = if name.len() == 1 {
                name.repeat(2)
            } else {
                name[1..].into()
            };
            let text = resources.to_string();
            return serde_json::from_str(
                &text.replace(&format!("{name:?}"), &format!("{other:?}")),
            )
            .unwrap();
        }
    }
    resources
}

fn step() -> impl Strategy<Value = Step> {
    let resources = prop_oneof![
        resources().prop_map(Resources::New),
        any::<Index>().prop_map(Resources::Again),
        any::<(Index, u8)>().prop_map(|(which, part)| Resources::Edited(which, part)),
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
