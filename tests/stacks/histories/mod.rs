//! Random histories: any graphs, renames, relayed ids, failures, retries, interruptions, drift and restarts,
//! in any order of claims and reports, on a cloud that objects to harm.

mod harm;
mod run;
mod steps;

use orchstate::testing::strategy::blueprint_with_shared_ids as resources;
use orchstate::testing::{Blueprint, Cloud};
use orchstate::{Action, ActionKind, Effect, Operation, Phase, Preview};
use proptest::prelude::*;

use crate::support::config;
use crate::world::World;
use run::{History, is_object, numbered};
use steps::{Step, steps};

/// Takes a request that is to succeed to its end, and holds it against its preview.
fn follow(history: &mut History, preview: &Preview, step: &Step) {
    let before = history.live();
    history.take(step);
    history.claimed = history.in_flight().to_vec();
    let earlier = history.claimed.len();
    history.work(300);
    // Otherwise the host has answered something that a preview leaves to it.
    let first_deleted = history
        .claimed
        .iter()
        .skip(earlier)
        .position(|a| a.kind() == ActionKind::Delete);
    let deletes_came_last = first_deleted.is_none_or(|at| {
        history.claimed[earlier + at..]
            .iter()
            .all(|a| a.kind() == ActionKind::Delete)
    });
    if history.world.phase().progress == orchstate::Progress::Failed {
        return assert!(
            history.world.reason().contains("deleted first"),
            "{}",
            history.world.reason()
        );
    }
    if !deletes_came_last || !history.lost.is_empty() {
        return;
    }
    let (after, is_rollback) = (history.live(), matches!(step, Step::RollBack));
    for entry in preview
        .entries()
        .iter()
        .filter(|it| is_object(it.resource_type()))
    {
        let record = before
            .iter()
            .find(|record| Some(record.id()) == entry.resource());
        let object = record.and_then(|record| record.physical_id());
        let own = |action: &&Action| Some(action.resource()) == entry.resource();
        let new = &history.claimed[earlier..];
        let updated = new
            .iter()
            .filter(own)
            .any(|a| a.kind() == ActionKind::Update);
        let created = new
            .iter()
            .any(|a| a.kind() == ActionKind::Create && a.name() == entry.name());
        let deleted = history.claimed.iter().any(|a| {
            a.kind() == ActionKind::Delete
                && (own(&a) || (object.is_some() && a.physical_id() == object))
        });
        let is_listed = after
            .iter()
            .any(|record| Some(record.id()) == entry.resource());
        // No preview knows which id a create will be answered with.
        let is_found_again = history.claimed.iter().any(|a| {
            a.kind() == ActionKind::Create
                && Cloud::object_of(a).is_some_and(|id| Cloud::is_keyed(&id))
        });
        let as_foreseen = match entry.effect() {
            _ if is_found_again => true,
            Effect::Keep => {
                !updated && !deleted && (is_listed || object.is_none_or(Cloud::is_keyed))
            }
            Effect::Create | Effect::Replace => created && !updated,
            Effect::Update => updated,
            // In a rollback, an object that turns out to need replacement stays with all it uses.
            Effect::Delete => {
                deleted || (is_rollback && new.iter().any(|a| a.replaces().is_some()))
            }
            Effect::Retain => !updated && !deleted && !is_listed,
            Effect::Forget => !is_listed,
            effect => effect == Effect::Unknown,
        };
        assert!(
            as_foreseen,
            "{entry:?} of\n{preview}but {:?}",
            history.claimed
        );
    }
}

fn converge_on(history: &mut History, resources: Blueprint) {
    let (snapshot, stack) = (history.world.state.snapshot(), history.world.stack);
    let preview = snapshot
        .preview_update(&stack, &numbered(&resources, history.nesting, 0))
        .unwrap();
    let submit = Step::Submit {
        resources: steps::Resources::New(resources.clone()),
        rollback: false,
        timeout: false,
    };
    follow(history, &preview, &submit);
    for step in [Step::Check, Step::Repair] {
        history.take(&step);
        history.work(300);
    }
    if history.world.phase() == Phase::UPDATE_COMPLETE {
        let view = history.world.state.snapshot();
        resources.check(&view, &stack, &history.cloud).unwrap();
    }
}

fn finish(history: &mut History, roll_back: bool, last: Option<Blueprint>) {
    let stack = history.world.stack;
    if let Some(preview) =
        (history.world.state.snapshot().preview_rollback(&stack).ok()).filter(|_| roll_back)
    {
        follow(history, &preview, &Step::RollBack);
    }
    if let Some(last) = last.filter(|_| history.world.phase().operation != Operation::Delete) {
        converge_on(history, last);
    }
    let preview = history
        .world
        .state
        .snapshot()
        .preview_delete(&stack)
        .unwrap();
    follow(history, &preview, &Step::Delete);
    assert_eq!(history.world.phase(), Phase::DELETE_COMPLETE);
    let mut tables = history.world.tables_in_use();
    tables.retain(|table| *table != "orchstate.queues");
    assert_eq!(tables, ["counters", "stack_events", "stacks"]);
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn no_history_harms_an_object_and_after_any_an_update_converges_and_a_delete_leaves_nothing(
        first in resources(),
        steps in steps(),
        roll_back in any::<bool>(),
        last in proptest::option::weighted(0.7, resources()),
    ) {
        finish(&mut History::play(0, &first, &steps, true), roll_back, last);
    }

    #[test]
    fn nor_does_any_history_of_a_tree(
        nesting in any::<u32>(),
        first in resources(),
        steps in steps(),
        roll_back in any::<bool>(),
        last in proptest::option::weighted(0.7, resources()),
    ) {
        finish(&mut History::play(nesting, &first, &steps, true), roll_back, last);
    }
}

proptest! {
    #![proptest_config(config(50))]

    #[test]
    fn restarts_from_an_image_change_nothing(nesting in any::<u32>(), first in resources(), steps in steps()) {
        let [steady, restarted] = [false, true].map(|restarts| History::play(nesting, &first, &steps, restarts));
        prop_assert_eq!(&steady.claimed, &restarted.claimed);
        let digest = |world: &World| world.state.snapshot().digest().unwrap();
        prop_assert_eq!(digest(&steady.world), digest(&restarted.world));
    }
}
