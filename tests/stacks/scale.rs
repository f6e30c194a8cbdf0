//! Large and long-lived stacks. Times are the benchmarks' business; here we count.

use std::sync::{Arc, Mutex};

use orchstate::{Phase, State};

#[path = "../../benches/support/stacks.rs"]
mod stacks;

use stacks::Shape;

/// The size in bytes of each commit that creates, updates and deletes a stack.
fn commit_sizes(shape: Shape, size: usize) -> Vec<usize> {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&sizes);
    let builder = State::builder().journal(move |changes| {
        seen.lock().unwrap().push(changes.as_bytes().len());
        Ok::<(), String>(())
    });
    let state = builder.build().unwrap();
    let stack = stacks::create(&state, shape.spec(size, 1), size);
    stacks::update(&state, &stack, shape.spec(size, 2), size);
    stacks::delete(&state, &stack, size);
    sizes.lock().unwrap().clone()
}

#[test]
fn the_journal_grows_in_step_with_the_stack() {
    for (shape, name) in Shape::ALL {
        let [small, large] = [50, 500].map(|size| commit_sizes(shape, size).iter().sum::<usize>());
        assert!(large < small * 11, "{name}: {small} bytes, then {large}");
    }
}

#[test]
fn a_chain_of_a_hundred_thousand_needs_no_deep_stack() {
    let state = State::new();
    let chain = Shape::Chain.spec(100_000, 1);
    let stack = state.transact(|tx| tx.create_stack("big", chain)).unwrap();
    assert_eq!(
        state.transact(|tx| tx.claim_actions(9)).unwrap()[0].name(),
        "r0"
    );
    state.transact(|tx| tx.delete_stack(&stack)).unwrap();
    assert_eq!(state.snapshot().resources(&stack).unwrap().len(), 1);
}

#[test]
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
