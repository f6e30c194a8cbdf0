//! Relations that format 1 stored at any moment open, and no hook is lost or repeated.
//!
//! Release 0.1.0 wrote `format1/relations.bin`: peers, a global relation and subordinates, whose units
//! write, fail, are destroyed and are forced with hooks in flight. For each commit, `relations.txt` has
//! the count and the checksum of the hooks that it ran from there to rest, in the way of `run_to_rest`.

use orchstate::{Blocker, ChangeSet, Hook, HookOutcome, State, Timestamp, View, WorkloadStatus};

use crate::samples::read;
use crate::tables::image;

fn state() -> State {
    State::builder()
        .clock(|| Timestamp::UNIX_EPOCH)
        .build()
        .unwrap()
}

fn run_to_rest(state: &State) -> Vec<String> {
    let (view, mut ran) = (state.snapshot(), Vec::new());
    for hook in view.failed_hooks() {
        state.transact(|tx| tx.retry_hook(hook.id())).unwrap();
    }
    let mut hooks: Vec<Hook> = view.hooks_in_flight().cloned().collect();
    loop {
        for hook in &hooks {
            ran.push(format!(
                "{hook} {:?}",
                hook.kind().relation().map(|it| it.to_string())
            ));
            state
                .transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))
                .unwrap();
        }
        let view = state.snapshot();
        let mut units = view.units().map(|unit| unit.id());
        let Some(unit) = units.find(|unit| view.next_hook(unit).unwrap().is_some()) else {
            ran.sort();
            return ran;
        };
        hooks = Vec::from_iter(state.transact(|tx| tx.claim_hook(unit)).unwrap());
    }
}

/// Each unit's next hook, and whom it has joined with what settings.
fn knowledge(view: &View) -> Vec<String> {
    let of_unit = |unit| {
        let joined = view.entered_relations(unit).flat_map(|relation| {
            view.joined_units(unit, relation).map(|other| {
                let settings = view.unit_settings(unit, relation, other).unwrap();
                format!(
                    "{other} {} {:?}",
                    settings.version(),
                    Vec::from_iter(settings.iter())
                )
            })
        });
        format!(
            "{unit} {:?} {:?} {:?}",
            view.next_hook(unit),
            view.blockers(unit)
                .unwrap()
                .iter()
                .find(|it| matches!(it, Blocker::HookDue(_))),
            Vec::from_iter(joined)
        )
    };
    view.units().map(|unit| of_unit(unit.id())).collect()
}

#[test]
#[ignore = "slow"]
fn from_any_moment_the_same_hooks_run_as_in_the_release_that_stored_it() {
    let (journal, expected) = (read("format1/relations.bin"), read("format1/relations.txt"));
    let (old, mut rest) = (state(), &journal[..]);
    for (moment, expected) in (0..).zip(str::from_utf8(&expected).unwrap().lines()) {
        old.apply(&ChangeSet::read_from(&mut rest).unwrap().unwrap())
            .unwrap();
        if moment % crate::support::stride() != 0 {
            continue;
        }
        let state = state();
        state.restore(&*image(&old)).unwrap();

        // Any write converts it.
        let before = state.snapshot();
        let unit = before.units().next().unwrap().id();
        state
            .transact(|tx| tx.set_workload_status(unit, WorkloadStatus::Active, ""))
            .unwrap();
        let after = state.snapshot();
        assert_eq!(
            [&before, &after].map(|it| it.check_invariants()),
            [Ok(()), Ok(())]
        );
        assert_eq!(knowledge(&after), knowledge(&before));
        assert_eq!(state.stats().rows["relation_counterparts"], 0);
        let shows_error = |hook: &Hook| {
            after.unit(hook.unit()).unwrap().workload_status().value() == WorkloadStatus::Error
        };
        assert!(after.failed_hooks().all(shows_error));

        let ran = run_to_rest(&state);
        let found = format!(
            "{} {:08x}",
            ran.len(),
            crc32fast::hash(ran.join("\n").as_bytes())
        );
        assert_eq!(found, expected, "at {:?}: {ran:#?}", before.revision());
        let rows = state.stats().rows;
        assert_eq!(rows["orchstate.relation_cursors"], 0);
        assert_eq!(
            rows["orchstate.relation_presences"],
            rows["relation_members"]
        );
    }
    assert!(rest.is_empty() && old.snapshot().revision().get() > 400);
}
