//! Going back to a backup starts a new history, which shares no number and no claim with the lost one.

use std::time::Duration;

use orchstate::testing::{Journal, ManualClock};
use orchstate::work::WorkError;
use orchstate::{
    ApplicationSpec, Error, Lease, MachineSpec, Next, Nonce, ResourceSpec, StackSpec, State,
};
use orchstate::{StateBuilder, StoreError, Template, Timestamp};

use crate::populate::SYNC;
use crate::tables::{self, Item, image, item, put};

const MINUTE: Duration = Duration::from_secs(60);

/// Its clock stands in 1970, so only what the state has seen can carry it forward.
fn builder() -> StateBuilder {
    ManualClock::new().install(tables::builder().queue(SYNC))
}

type GoBack = fn(&State, &[u8]) -> Result<orchstate::Revision, Error>;
const WAYS_BACK: [GoBack; 2] = [
    |it, image| it.restore(image),
    |it, image| it.restore_backup(image),
];

fn elect(state: &State, unit: &str) -> Lease {
    (state.transact(|tx| tx.claim_leadership(&unit.parse()?, MINUTE))).unwrap()
}

fn with_units(builder: StateBuilder) -> State {
    let state = builder.build().unwrap();
    let deploy = |tx: &mut orchstate::Transaction<'_>| {
        let db = tx.add_application(ApplicationSpec::new("db"))?;
        let (unit, machine) = (
            tx.add_unit(&db)?,
            tx.add_machine(MachineSpec::new("ubuntu"))?,
        );
        tx.assign_unit(&unit, &machine)?;
        tx.set_provisioned(&machine, format!("i-{machine}"), &Nonce::random())?;
        tx.add_unit(&db)
    };
    state.transact(deploy).unwrap();
    state
}

#[test]
fn a_compare_and_swap_from_the_lost_history_is_refused() {
    for go_back in WAYS_BACK {
        let state = builder().build().unwrap();
        put(&state, item(1, 0));
        let backup = image(&state);
        (1..=3).for_each(|value| put(&state, item(1, value)));
        let read = state.snapshot().get::<Item>(&1).unwrap();
        go_back(&state, &backup).unwrap();
        for value in 4..=6 {
            put(&state, item(1, value));
            let swap =
                state.transact(|tx| tx.put_if_unchanged(item(1, 9), read.modified_revision()));
            assert!(matches!(
                swap,
                Err(Error::Store(StoreError::RowChanged { .. }))
            ));
        }
    }
}

#[test]
fn no_revision_or_term_repeats_however_often_one_backup_is_restored() {
    for go_back in WAYS_BACK {
        let state = with_units(builder());
        let backup = image(&state);
        let mut last = (elect(&state, "db/0").term(), state.snapshot().revision());
        for _ in 0..3 {
            let revision = go_back(&state, &backup).unwrap();
            let term = elect(&state, "db/1").term();
            assert!(term > last.0 && revision > last.1);
            last = (term, state.snapshot().revision());
        }
    }
}

#[test]
fn a_new_state_leaps_by_its_clock_to_numbers_that_json_holds_exactly() {
    let (backup, clock) = (image(&with_units(builder())), ManualClock::new());
    clock.set("2200-01-01T00:00:00Z".parse::<Timestamp>().unwrap());
    let [first, second] = [(); 2].map(|()| {
        let state = clock.install(builder()).build().unwrap();
        state.restore_backup(&*backup).unwrap();
        clock.advance(Duration::from_millis(1));
        [
            elect(&state, "db/0").term(),
            state.snapshot().revision().get(),
        ]
    });
    assert!(first[0] < second[0] && first[1] < second[1] && second[1] < 1 << 53);
}

#[test]
fn every_claim_and_lease_of_a_backup_ends_and_its_work_is_offered_again() -> Result<(), Error> {
    let old = with_units(builder());
    elect(&old, "db/0");
    let claim_all = |tx: &mut orchstate::Transaction<'_>| {
        Ok((
            tx.claim(SYNC, 1)?,
            tx.claim_hook(&"db/0".parse()?)?,
            tx.claim_actions(1)?,
        ))
    };
    let (claims, hook, actions) = old.transact(|tx| {
        let template = Template::new().resource("web", ResourceSpec::new("Server"));
        tx.create_stack("shop", StackSpec::new(template))?;
        tx.enqueue(SYNC, "key".into())?;
        claim_all(tx)
    })?;

    let state = builder().build()?;
    state.restore_backup(&*image(&old))?;
    state.snapshot().check_invariants().unwrap();
    assert_eq!(elect(&state, "db/1").holder().to_string(), "db/1");
    let (new_claims, new_hook, new_actions) = state.transact(claim_all)?;
    assert!(new_claims[0].id() > claims[0].id() && new_claims[0].attempt() == 1);
    let (hook, new_hook) = (hook.unwrap(), new_hook.unwrap());
    assert!(new_hook.kind() == hook.kind() && new_hook.id() != hook.id());
    assert_eq!(new_actions[0].id(), actions[0].id());
    let late = state.transact(|tx| tx.finish(&claims[0], Next::done()));
    assert!(matches!(
        late,
        Err(Error::Work(WorkError::StaleClaim { .. }))
    ));
    Ok(())
}

#[test]
fn a_state_whose_journal_would_miss_the_new_history_refuses_and_the_manuals_steps_work() {
    let (backup, journal) = (image(&with_units(builder())), Journal::new());
    let (with_outbox, _outbox) = builder().build_with_outbox().unwrap();
    for state in [journal.open(builder()).unwrap(), with_outbox] {
        let refusal = state.restore_backup(&*backup);
        assert!(matches!(
            refusal,
            Err(Error::Store(StoreError::SkipsJournal { .. }))
        ));
        assert_eq!(state.snapshot().revision().get(), 0);
    }

    let scratch = builder().build().unwrap();
    let revision = scratch.restore_backup(&*backup).unwrap();
    journal.checkpoint(&scratch.snapshot()).unwrap();
    put(&journal.open(builder()).unwrap(), item(1, 1));
    let recovered = journal.open(builder()).unwrap().snapshot();
    assert_eq!(
        (recovered.revision().get(), recovered.count::<Item>()),
        (revision.get() + 1, 1)
    );
}

#[test]
fn in_a_cluster_one_node_leaps_and_the_others_load_its_image() {
    let source = with_units(builder());
    let backup = image(&source);
    elect(&source, "db/0");
    let [leader, follower] = [(); 2].map(|()| builder().replica().build().unwrap());
    for node in [&leader, &follower] {
        node.restore(&*image(&source)).unwrap();
        assert_eq!(node.restore(&*backup).unwrap().get(), 1);
    }
    assert!(leader.restore_backup(&*backup).unwrap() > source.snapshot().revision());
    follower.restore(&*image(&leader)).unwrap();
    let elect = |tx: &mut orchstate::Transaction<'_>| tx.claim_leadership(&"db/1".parse()?, MINUTE);
    let (lease, changes) = leader.prepare(elect).unwrap();
    follower.apply(&changes.unwrap()).unwrap();
    assert!(lease.term() > 0);
}

#[test]
fn on_change_sees_the_leases_of_a_backup_end_and_cannot_refuse_the_recovery() -> Result<(), Error> {
    for refuses in [false, true] {
        let state = with_units(
            builder().on_change::<Lease>(move |tx, change| match change.new {
                None if refuses => Err(WorkError::refused("leaders stay").into()),
                lease => tx.put(item(1, lease.is_some().into())).map(drop),
            }),
        );
        elect(&state, "db/0");
        state.restore_backup(&*image(&state))?;
        let view = state.snapshot();
        assert!(view.lease(&"db".parse()?).is_none());
        assert_eq!(*view.get::<Item>(&1).unwrap(), item(1, refuses.into()));
    }
    Ok(())
}

#[cfg(feature = "stack")]
#[test]
fn the_id_of_a_stack_in_the_lost_history_reaches_no_later_stack() {
    use orchstate::{StackSpec, Template};

    let create = |state: &State, name| {
        let spec = StackSpec::new(Template::new());
        state.transact(|tx| tx.create_stack(name, spec)).unwrap()
    };
    let (state, mut backup) = (State::new(), Vec::new());
    state.snapshot().write_image(&mut backup).unwrap();
    let lost = create(&state, "scratch");
    for restored in [state, State::new()] {
        restored.restore_backup(backup.as_slice()).unwrap();
        assert_ne!(create(&restored, "production"), lost);
        assert!(restored.transact(|tx| tx.delete_stack(&lost)).is_err());
    }
}
