//! A restored image runs no rules, so the tables may disagree. Operations must still end, with an
//! answer or an error.

use std::sync::LazyLock;

use orchstate::{HookOutcome, State};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::frames::{self, HEADER};
use crate::support;
use crate::world::*;

/// The frames of an image with rows of every kind, caught in the middle of things.
static FRAMES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (world, relation) = World::with_logged_db(3);
    world.deploy(with_peers(requirer("web")), 2);
    world.relate("db", "web");
    world.settle();
    world.lead("log/0");
    world.announce("log/0", relation, "news");
    world.ok(|tx| tx.destroy_unit(&id("db/1")));
    world.add_unit("db");
    world.fail("db/3", "install");
    world.ok(|tx| tx.claim_hooks(3));

    let mut image = Vec::new();
    world.view().write_image(&mut image).unwrap();
    frames::split(&image)
});

/// Changes digits and small numbers, which mostly leaves rows that decode but point elsewhere.
fn damaged_image(changes: &[(Index, Index, u8)]) -> Vec<u8> {
    let mut frames = FRAMES.clone();
    for (frame, place, value) in changes {
        let frame = frame.get_mut(&mut frames);
        let payload = &mut frame[HEADER..];
        let is_number = |at: &usize| matches!(payload[*at], 0..=3 | b'0'..=b'3');
        let numbers: Vec<_> = (0..payload.len()).filter(is_number).collect();
        if !numbers.is_empty() {
            payload[*place.get(&numbers)] ^= value;
        }
        frames::seal(frame);
    }
    frames.concat()
}

fn run_hooks(state: &State) {
    for _ in 0..10 {
        let view = state.snapshot();
        for hook in view.hooks_in_flight() {
            let _ = state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
        }
        for hook in view.failed_hooks() {
            let _ = state.transact(|tx| tx.skip_hook(hook.id()));
        }
        let _ = state.transact(|tx| tx.claim_hooks(usize::MAX));
    }
}

#[test]
fn the_undamaged_image_restores() {
    assert!(State::new().restore(damaged_image(&[]).as_slice()).is_ok());
}

proptest! {
    #![proptest_config(support::config(256))]

    #[test]
    fn no_operation_panics_or_hangs_on_tables_that_disagree(
        changes in prop::collection::vec((any::<Index>(), any::<Index>(), 1..4u8), 1..4),
    ) {
        let state = State::new();
        // Most are refused, too many for proptest to take as rejections in a long run.
        if state.restore(damaged_image(&changes).as_slice()).is_err() {
            return Ok(());
        }
        let view = state.snapshot();
        let _ = state.transact(|tx| tx.expire());
        let _ = state.transact(|tx| tx.add_unit(&id("db")));
        run_hooks(&state);
        for unit in view.units().step_by(3) {
            let _ = view.blockers(unit.id());
            let _ = state.transact(|tx| tx.force_unit(unit.id()));
        }
        for application in view.applications() {
            let _ = state.transact(|tx| tx.destroy_application(application.name()));
        }
        run_hooks(&state);
        for machine in view.machines() {
            let _ = state.transact(|tx| tx.force_machine(machine.id()));
        }
        let _ = state.snapshot().provisioner_plan([]);
        prop_assert!(state.snapshot().digest().is_ok());
    }
}
