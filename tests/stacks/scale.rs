//! Large and long-lived stacks. Times are the benchmarks' business; here we count.

use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::{Outcome, Phase, StackLimits, State};
use serde_json::{Value, json};

use crate::support::{sample, stride};
use crate::world::{World, out_of, spec};

#[path = "../../benches/support/growth.rs"]
mod growth;
#[path = "../../benches/support/stacks.rs"]
mod stacks;

use stacks::Shape;

/// How many bytes `work` adds to a journal.
fn journal_of(written: &AtomicUsize, work: impl FnOnce()) -> usize {
    written.store(0, Ordering::Relaxed);
    work();
    written.load(Ordering::Relaxed)
}

fn image_size(state: &State) -> usize {
    let mut image = Vec::new();
    state.snapshot().write_image(&mut image).unwrap();
    image.len()
}

#[test]
#[ignore = "slow"]
fn the_journal_grows_in_step_with_the_stack() {
    for (shape, name) in sample(Shape::ALL) {
        let [small, large] = [50, 500].map(|size| {
            let (state, written) = stacks::journaled();
            journal_of(&written, || {
                let stack = stacks::create(&state, shape.spec(size, 1), size);
                stacks::update(&state, &stack, shape.spec(size, 2), size);
                stacks::delete(&state, &stack, size);
            })
        });
        assert!(large < small * 11, "{name}: {small} bytes, then {large}");
    }
}

#[test]
#[ignore = "slow"]
fn the_journal_grows_in_step_with_awkward_shapes_too() {
    for (name, case) in sample(growth::CASES) {
        let [small, large] = [40, 400].map(|size| {
            let ((state, written), mut bytes) = (stacks::journaled(), 0);
            case(&state, size, &mut |work| bytes = journal_of(&written, work));
            bytes
        });
        let most = if name == "one member's attribute" {
            2
        } else {
            11
        };
        assert!(large <= small * most, "{name}: {small} bytes, then {large}");
    }
}

#[test]
#[ignore = "slow"]
fn changing_one_property_or_nothing_in_thousands_of_resources_writes_a_few_kilobytes() {
    let size = 10_000 / stride() as usize;
    let spec = |version| Shape::Chain.spec_by(size, |at| if at == 9 { version } else { 0 });
    let (state, written) = stacks::journaled();
    let stack = stacks::create(&state, spec(0), size);
    let nothing = journal_of(&written, || stacks::update(&state, &stack, spec(0), 0));
    let one = journal_of(&written, || stacks::update(&state, &stack, spec(1), 1));
    assert!(nothing < 2000 && one < 12_000, "{nothing} and {one} bytes");
}

#[test]
fn a_record_whose_delete_fails_keeps_only_itself() {
    let with = |round: usize| {
        let kept = (0..200).map(|n| (format!("r{n}"), json!({"v": n})));
        spec(Value::from_iter(
            kept.chain([(format!("x{round}"), json!({}))]),
        ))
    };
    let mut world = World::limited(StackLimits::new().events(10), with(0));
    world.run();
    let before = image_size(&world.state);
    for round in 1..=20 {
        world.update(with(round)).claim(1);
        world.succeed(0);
        world.claim(1);
        world.fail(0, false);
    }
    assert_eq!(world.listing().len(), 221);
    let growth = image_size(&world.state) - before;
    assert!(growth < 20 * 1000, "{growth} bytes");
}

#[test]
fn setting_a_small_attribute_does_not_write_the_large_one_beside_it() {
    let (state, written) = stacks::journaled();
    let stack = stacks::create(&state, Shape::Chain.spec(1, 0), 1);
    let id = *state.snapshot().resource(&stack, "r0").unwrap().id();
    let set = |name, value: Value| {
        state
            .transact(|tx| tx.set_resource_attribute(&id, name, value))
            .unwrap()
    };
    set("large", "x".repeat(100_000).into());
    let bytes = journal_of(&written, || (0..100).for_each(|n| set("small", n.into())));
    assert!(bytes < 100 * 600, "{bytes} bytes");
}

#[test]
fn a_large_attribute_is_stored_once_for_all_its_readers_and_goes_with_the_last() {
    let readers = (0..100).map(|n| (format!("r{n}"), json!({"v": [out_of("A")]})));
    let mut world = World::creating(spec(Value::from_iter(
        readers.chain([("A".into(), json!({}))]),
    )));
    let large = json!({"text": "x".repeat(200_000), "list": Vec::from_iter(0..1000)});
    world.answer(
        "create A-1",
        Outcome::created("A-1").attribute("out", large.clone()),
    );
    assert_eq!(world.claim(50).len(), 50);
    assert!(image_size(&world.state) < 400_000);
    world.restart();
    assert!(
        world
            .in_flight
            .iter()
            .all(|action| action.properties()["v"][0] == large)
    );
    world.run();
    assert!(image_size(&world.state) < 400_000);
    world.delete().run();
    assert_eq!(
        world.tables_in_use(),
        ["counters", "stack_events", "stacks"]
    );
}

#[test]
#[ignore = "slow"]
fn a_chain_of_tens_of_thousands_needs_no_deep_stack() {
    let state = State::new();
    let chain = Shape::Chain.spec(100_000 / stride() as usize, 1);
    let stack = state.transact(|tx| tx.create_stack("big", chain)).unwrap();
    assert_eq!(
        state.transact(|tx| tx.claim_actions(9)).unwrap()[0].name(),
        "r0"
    );
    state.transact(|tx| tx.delete_stack(&stack)).unwrap();
    assert_eq!(state.snapshot().resources(&stack).unwrap().len(), 1);
}

#[test]
#[ignore = "slow"]
fn a_long_chain_that_is_unchanged_is_updated_in_one_step() {
    let state = State::new();
    let chain = Shape::Chain.spec(2000, 1);
    let stack = stacks::create(&state, chain.clone(), 2000);
    let update = move || {
        let preview = state.snapshot().preview_update(&stack, &chain).unwrap();
        assert_eq!(preview.entries().len(), 2000);
        state.transact(|tx| tx.update_stack(&stack, chain)).unwrap();
        state.snapshot().stack(&stack).unwrap().state()
    };
    // Recursion along the chain would overflow this.
    let small_stack = std::thread::Builder::new().stack_size(200 << 10);
    assert_eq!(
        small_stack.spawn(update).unwrap().join().unwrap(),
        Phase::UPDATE_COMPLETE
    );
}

#[test]
fn updating_again_and_again_adds_no_rows() {
    let state = State::new();
    let stack = stacks::create(&state, Shape::Tree.spec(5, 0), 5);
    let rows_after = |versions: std::ops::Range<usize>| {
        versions.for_each(|v| stacks::update(&state, &stack, Shape::Tree.spec(5, v), 5));
        state.stats().rows
    };
    assert_eq!(rows_after(1..100), rows_after(100..200));
}
