//! A start is claimed work, with a nonce and a label of its own.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use orchstate::fleet::ProvisioningPolicy;
use orchstate::work::{Backoff, WorkError};
use orchstate::{InstanceStatus, Job, Machine, Nonce, State};

use super::listed;
use crate::world::{MINUTE, World, assert_error, id, provider, texts, ubuntu, woke};

fn with_policy(policy: ProvisioningPolicy) -> World {
    World::built_from(State::builder().provisioning(policy))
}

#[test]
fn any_number_of_wake_ups_on_a_slow_cloud_start_one_instance_for_each_machine() {
    let (world, mut starts) = (World::new(), Vec::new());
    let mut watcher = world.state.watch_provisioning();
    for _ in 0..20 {
        world.add_machine();
        while woke(&mut watcher) {
            starts.extend(world.ok(|tx| tx.claim_starts(100)));
        }
    }
    assert_eq!(starts.len(), 20);
    let nonces = BTreeSet::from_iter(starts.iter().map(|start| start.nonce().as_str()));
    assert_eq!(nonces.len(), 20);
    assert_eq!(world.blockers(&starts[0]), ["its start is in flight"]);
}

#[test]
fn a_start_that_always_fails_backs_off_and_says_why() {
    let world = World::new();
    let (machine, mut labels, mut waits) = (world.add_machine(), BTreeSet::new(), Vec::new());
    let mut watcher = world.state.watch_provisioning();
    for attempt in 1..=30 {
        let start = world.start();
        assert!(start.attempt() == attempt && labels.insert(start.label().clone()));
        world.ok(|tx| tx.fail_start(&start, "no quota"));
        assert!(world.ok(|tx| tx.claim_starts(9)).is_empty());
        let (row, until) = (
            world.view().machine(&machine).unwrap(),
            world.view().next_deadline().unwrap(),
        );
        let status = row.instance_status();
        assert_eq!(
            (status.value(), status.message()),
            (InstanceStatus::ProvisioningError, "no quota")
        );
        assert_eq!(
            world.blockers(&start),
            [format!("its start is backing off until {until}: no quota")]
        );
        waits.push(until - world.now());
        woke(&mut watcher);
        world.clock.set(until);
        assert!(world.ok(|tx| tx.expire()) == 1 && woke(&mut watcher));
    }
    assert!(waits[0] < Duration::from_secs(2) && waits[29] > MINUTE * 2);
    world.record(&world.start(), "i-1");
    assert_eq!(
        world
            .view()
            .machine(&machine)
            .unwrap()
            .instance_status()
            .value(),
        InstanceStatus::Running
    );
    assert_eq!(
        (
            world.view().next_deadline(),
            world.state.stats().rows["orchstate.starts"]
        ),
        (None, 0)
    );
}

#[test]
fn a_machine_that_is_out_of_attempts_waits_until_it_is_retried() {
    let world = with_policy(ProvisioningPolicy::new().backoff(Backoff::DEFAULT.max_attempts(1)));
    let machine = world.add_machine();
    let start = world.start();
    world.no_op(|tx| tx.retry_start(&machine));
    world.ok(|tx| tx.fail_start(&start, "no such image"));
    world.advance(MINUTE * 60);
    assert!(world.ok(|tx| tx.claim_starts(9)).is_empty());
    assert_eq!(
        world.blockers(&start),
        ["its start has failed for good: no such image"]
    );
    world.ok(|tx| tx.retry_start(&machine));
    assert_eq!(world.start().attempt(), 1);
}

#[test]
fn an_unanswered_start_is_followed_by_another_and_either_can_still_win() {
    for late_wins in [false, true] {
        let world = World::new();
        world.add_machine();
        let late = world.start();
        world.advance(MINUTE * 4);
        assert_eq!(
            world.ok(|tx| tx.extend_start(&late, MINUTE * 5)),
            world.now() + MINUTE * 5
        );
        world.advance(MINUTE * 6);
        assert_error!(
            world.refused(|tx| tx.extend_start(&late, MINUTE)),
            StaleStart
        );
        let next = world.start();
        world.no_op(|tx| tx.fail_start(&late, "too late to matter"));

        let (winner, loser) = if late_wins {
            (&late, &next)
        } else {
            (&next, &late)
        };
        let listing = [world.record(winner, "i-won"), listed(loser, "i-lost")];
        let refusal =
            world.refused(|tx| tx.set_provisioned(loser.machine(), "i-lost", loser.nonce()));
        assert_error!(refusal, AlreadyProvisioned);
        assert_eq!(world.label(winner.machine()), *winner.label());
        assert_eq!(world.reconcile(&listing).stop(), ["i-lost"]);
    }
}

#[test]
fn provisioning_by_hand_ends_a_start() {
    let world = World::new();
    let machine = world.add_machine();
    let (by_hand, start) = (world.label(&machine), world.start());
    world.ok(|tx| tx.set_provisioned(&machine, "i-hand", &Nonce::random()));
    world.no_op(|tx| tx.fail_start(&start, "it does not matter"));
    assert_eq!(world.view().next_deadline(), None);
    let listing = [
        ("i-hand".parse().unwrap(), by_hand),
        listed(&start, "i-started"),
    ];
    assert_eq!(world.reconcile(&listing).stop(), ["i-started"]);
}

#[test]
fn a_container_is_started_once_its_parent_has_an_instance() {
    let world = World::new();
    let parent = world.add_machine();
    let container = world.ok(|tx| tx.add_machine(ubuntu().inside(&parent, "lxd")));
    let start = world.start();
    let mut watcher = world.state.watch_provisioning();
    woke(&mut watcher);
    assert_eq!(
        texts(world.view().blockers(&container).unwrap()),
        ["machine 0 has no instance"]
    );
    world.record(&start, "i-1");
    assert!(woke(&mut watcher));
    assert_eq!(*world.start().machine(), container);
}

#[test]
fn a_machine_that_keeps_failing_and_new_ones_take_turns() {
    let world = World::new();
    let failing = world.add_machine();
    let start = world.start();
    world.ok(|tx| tx.fail_start(&start, "no quota"));
    let older = world.add_machine();
    world.advance(MINUTE);
    world.ok(|tx| tx.expire());
    world.advance(MINUTE);
    let newer = world.add_machine();
    let starts = world.ok(|tx| tx.claim_starts(9));
    assert!(
        starts
            .iter()
            .map(|start| start.machine())
            .eq(&[older, failing, newer])
    );
}

#[test]
fn a_machine_that_on_change_refuses_holds_up_no_other_start() {
    let world = World::built_from(State::builder().on_change::<Machine>(|_, change| {
        match change.old.is_some() && change.key.to_string() == "0" {
            true => Err(WorkError::refused("not that one").into()),
            false => Ok(()),
        }
    }));
    let machines = [(); 3].map(|()| world.add_machine());
    for machine in &machines[1..] {
        assert_eq!(world.ok(|tx| tx.claim_starts(1))[0].machine(), machine);
    }
    assert!(world.ok(|tx| tx.claim_starts(1)).is_empty());
}

#[test]
fn a_start_that_its_caller_never_received_is_offered_again_at_once() {
    let (state, mut outbox) = State::builder().build_with_outbox().unwrap();
    drop(state.stage(|tx| tx.add_machine(ubuntu())));
    assert!(
        state
            .transact_async(|tx| tx.claim_starts(1))
            .now_or_never()
            .is_none()
    );
    let again = state.stage(|tx| tx.claim_starts(1)).unwrap();
    outbox.recv().unwrap().confirm();
    assert_eq!(again.wait().unwrap()[0].attempt(), 1);
}

#[test]
fn a_seed_gives_the_same_nonces_and_no_two_other_states_do() {
    let nonce = |state: State| {
        let claim = |tx: &mut orchstate::Transaction<'_>| {
            tx.add_machine(ubuntu()).and_then(|_| tx.claim_starts(1))
        };
        state.transact(claim).unwrap()[0].nonce().clone()
    };
    assert_eq!(nonce(World::new().state), nonce(World::new().state));
    assert_ne!(nonce(State::new()), nonce(State::new()));
}

#[test]
fn a_machine_that_on_change_destroys_or_provisions_during_a_claim_gets_no_start() {
    let world = World::built_from(State::builder().on_change::<Machine>(|tx, change| {
        if change.old.is_some() && change.key.to_string() == "0" {
            tx.destroy_machine(&id("1"))?;
            tx.set_provisioned(&id("2"), "i-hand", &Nonce::bootstrap())?;
        }
        Ok(())
    }));
    world.ok(|tx| (0..4).try_for_each(|_| tx.add_machine(ubuntu()).map(drop)));
    let starts = world.ok(|tx| tx.claim_starts(3));
    assert_eq!(texts(starts.iter().map(|it| it.machine())), ["0", "3"]);
    world.view().check_invariants().unwrap();
}

#[test]
fn a_machine_is_started_for_a_container_that_outlives_its_unit_as_the_last_controller() {
    let world = World::new();
    world.ok(|tx| {
        let db = tx.add_application(provider("db"))?;
        let units = [tx.add_unit(&db)?, tx.add_unit(&db)?];
        let parent = tx.add_machine_for(&units[0], ubuntu())?;
        let controller = ubuntu().jobs([Job::HostUnits, Job::ManageModel]);
        tx.add_machine_for(&units[1], controller.inside(&parent, "lxd"))?;
        tx.destroy_application(&db)
    });
    assert!(world.reconcile(&[]).is_empty());
    world.record(&world.start(), "i-1");
    assert_eq!(*world.start().machine(), id("0/lxd/0"));
}
