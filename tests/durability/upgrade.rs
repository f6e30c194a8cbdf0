//! A stack that format 1 stored at any moment of its life opens and finishes.
//!
//! Release 0.1.0 wrote `format1/updates.bin`, a commit for each request, claim and report: a create,
//! replacements that fail, roll back, are superseded and are cancelled, a Retain, and a delete.

use orchstate::{Action, ActionKind, Operation, Outcome, Phase, Progress};
use orchstate::{StackId, State, View};

use crate::recorder::{Recorder, replay, to_bytes};
use crate::samples::{read, starts_of};
use crate::support::sample;

fn every_moment() -> impl Iterator<Item = Vec<u8>> {
    starts_of("format1/updates.bin", 60)
}

fn moments() -> impl Iterator<Item = Vec<u8>> {
    sample(every_moment())
}

fn opened(journal: &[u8]) -> (Recorder, StackId) {
    let host = Recorder::new(State::builder());
    replay(&host.state, journal).unwrap();
    host.state.snapshot().check_invariants().unwrap();
    let stack = *host.state.snapshot().stack_named("shop").unwrap().id();
    (host, stack)
}

fn success(action: &Action) -> Outcome {
    let fixed = |properties: &serde_json::Map<_, _>| properties.get("fixed").cloned();
    let outcome = match action.kind() {
        ActionKind::Create => Outcome::created(format!("{}-{}", action.name(), action.resource())),
        ActionKind::Update
            if action.previous_properties().and_then(fixed) != fixed(action.properties()) =>
        {
            return Outcome::needs_replacement();
        }
        ActionKind::Update => Outcome::updated(),
        ActionKind::Check => Outcome::checked(),
        ActionKind::Delete => return Outcome::deleted(),
    };
    outcome.attribute(
        "out",
        action
            .properties()
            .get("v")
            .cloned()
            .unwrap_or("found".into()),
    )
}

/// Does all the work, and gives the objects that it deleted.
fn finish(state: &State, stack: &StackId) -> Vec<String> {
    let mut deleted = Vec::new();
    loop {
        for action in state.transact(|tx| tx.claim_actions(9)).unwrap() {
            let id = action
                .physical_id()
                .filter(|_| action.kind() == ActionKind::Delete);
            assert!(
                id.is_none_or(|id| !is_held(&state.snapshot(), stack, id)),
                "{id:?} is in use"
            );
            deleted.extend(id.map(String::from));
        }
        let Some(action) = state.snapshot().actions_in_flight().next().cloned() else {
            return deleted;
        };
        state
            .transact(|tx| tx.report(action.id(), success(&action)))
            .unwrap();
    }
}

fn is_held(view: &View, stack: &StackId, id: &str) -> bool {
    let mut records = view.resources(stack).unwrap().into_iter();
    records.any(|record| {
        let values = view.resource_values(record.id());
        record.state() != Phase::DELETE_COMPLETE
            && values.is_ok_and(|values| values.properties().values().any(|value| value == id))
    })
}

#[test]
fn it_finishes_and_new_commits_follow_in_the_same_journal() {
    for journal in moments() {
        let (host, stack) = opened(&journal);
        let (state, phase) = (&host.state, || {
            host.state.snapshot().stack(&stack).unwrap().state()
        });
        let before = phase();
        if before.progress == Progress::Failed {
            state.transact(|tx| tx.retry_stack(&stack)).unwrap();
        }
        finish(state, &stack);
        assert_eq!(
            (phase().operation, phase().progress),
            (before.operation, Progress::Complete)
        );
        if before.operation != Operation::Delete {
            let listed = state.snapshot().resources(&stack).unwrap();
            assert_eq!(
                listed.iter().filter(|record| record.is_current()).count(),
                6
            );
            assert_eq!(
                state
                    .snapshot()
                    .resource(&stack, "db")
                    .unwrap()
                    .description(),
                "The data."
            );
            state.transact(|tx| tx.repair_stack(&stack)).unwrap();
            assert!(!state.snapshot().has_actions_to_claim());
        }
        state.transact(|tx| tx.delete_stack(&stack)).unwrap();
        finish(state, &stack);
        let mut rows = state.stats().rows;
        rows.retain(|_, rows| *rows > 0);
        assert_eq!(
            Vec::from_iter(rows.into_keys()),
            ["counters", "stack_events", "stacks"]
        );

        let again = State::new();
        replay(&again, &[journal, to_bytes(&host.journal())].concat()).unwrap();
        assert_eq!(again.snapshot().digest(), state.snapshot().digest());
    }
}

#[test]
fn a_rollback_deletes_nothing_that_served_before() {
    for journal in moments() {
        let (host, stack) = opened(&journal);
        let view = host.state.snapshot();
        let events = view.stack_events(&stack).unwrap();
        let requested = events.rev().find(|event| {
            event.resource().is_none()
                && [Phase::CREATE_IN_PROGRESS, Phase::UPDATE_IN_PROGRESS].contains(&event.state())
        });
        let earlier = view
            .stack_events(&stack)
            .unwrap()
            .take_while(|event| Some(*event) != requested);
        let older = Vec::from_iter(earlier.filter_map(|event| event.physical_id()));
        if host.state.transact(|tx| tx.roll_back_stack(&stack)).is_ok() {
            let deleted = finish(&host.state, &stack);
            assert!(
                !deleted.iter().any(|id| older.contains(&id.as_str())),
                "{deleted:?}"
            );
            assert_eq!(
                host.state.snapshot().stack(&stack).unwrap().state(),
                Phase::ROLLBACK_COMPLETE
            );
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_retain_that_was_accepted_holds_and_a_secret_stays_withheld() {
    let mut retained = 0;
    for journal in every_moment() {
        let (host, stack) = opened(&journal);
        let state = &host.state;
        let preview = state.snapshot().preview_delete(&stack).unwrap();
        let is_retained = |entry: &orchstate::PreviewEntry| {
            entry.name() == "db" && entry.effect() == orchstate::Effect::Retain
        };
        let is_retained = preview.entries().iter().any(is_retained);
        retained += usize::from(is_retained);
        state.transact(|tx| tx.delete_stack(&stack)).unwrap();
        loop {
            state.transact(|tx| tx.claim_actions(9)).unwrap();
            let Some(action) = state.snapshot().actions_in_flight().next().cloned() else {
                break;
            };
            let fails = (action.name(), action.kind()) == ("db", ActionKind::Delete);
            assert!(!(fails && is_retained));
            let outcome = if fails {
                Outcome::failed("aHVudGVyMg==")
            } else {
                success(&action)
            };
            state
                .transact(|tx| tx.report(action.id(), outcome))
                .unwrap();
            assert!(
                !state
                    .snapshot()
                    .stack(&stack)
                    .unwrap()
                    .reason()
                    .contains("aHVu")
            );
        }
    }
    // From the commit that accepts it: before its update is claimed, in flight, and after.
    assert!(retained > 4, "{retained}");
}

#[test]
fn converting_it_changes_nothing_that_can_be_read() {
    let listing = |view: &View, stack: &StackId| {
        let listed = view.resources(stack).unwrap();
        let rows = listed
            .iter()
            .map(|r| format!("{} {} {:?}", r.id(), r.state(), r.description()));
        let outputs = Vec::from_iter(view.outputs(stack).unwrap());
        let read = (
            view.output(stack, "db"),
            view.stack_parameter(stack, "password"),
        );
        format!("{:?} {outputs:?} {read:?}", Vec::from_iter(rows))
    };
    for journal in moments() {
        let (host, stack) = opened(&journal);
        let before = host.state.snapshot();
        let Ok(net) = before.resource(&stack, "net") else {
            continue;
        };
        if host
            .state
            .transact(|tx| tx.mark_for_replacement(net.id(), false))
            .is_ok()
        {
            assert_eq!(host.state.stats().rows["templates"], 0);
            assert_eq!(
                listing(&before, &stack),
                listing(&host.state.snapshot(), &stack)
            );
        }
    }
}

/// Release 0.1.0 wrote `format1/functions.bin`, once it had created `functions.yaml`.
#[cfg(feature = "yaml")]
#[test]
fn the_same_template_again_changes_nothing_that_the_host_evaluated_or_served()
-> Result<(), orchstate::Error> {
    use orchstate::{Effect, StackSpec, Template};

    let state = State::builder().journal(|_| Ok::<_, String>(())).build()?;
    state.restore(&*read("format1/functions.bin"))?;
    let stack = *state.snapshot().stack_named("shop")?.id();
    let template = Template::from_yaml(include_str!("functions.yaml"))?;
    let spec = |script| StackSpec::new(template.clone()).file("boot.sh", script);

    let preview = state
        .snapshot()
        .preview_update(&stack, &spec("run DB DEBUG"))?;
    assert!(
        preview
            .entries()
            .iter()
            .all(|it| it.effect() == Effect::Keep),
        "{preview}"
    );
    state.transact(|tx| tx.update_stack(&stack, spec("run DB DEBUG")))?;
    assert_eq!(
        state.snapshot().stack(&stack)?.state(),
        Phase::UPDATE_COMPLETE
    );
    assert_eq!(state.snapshot().output(&stack, "workers")?, "10.0.0.1");

    let edited = state.transact(|tx| {
        tx.update_stack(&stack, spec("start DB"))
            .and_then(|()| tx.claim_actions(9))
    })?;
    let scripts = edited
        .iter()
        .map(|it| (it.kind(), it.properties()["user_data"].as_str()));
    assert!(scripts.eq([(ActionKind::Update, Some("start 10.0.0.1"))]));
    Ok(())
}
