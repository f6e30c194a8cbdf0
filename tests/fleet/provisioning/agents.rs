//! An agent learns where it stands, and a silent one shows.

use orchstate::fleet::ProvisioningPolicy;
use orchstate::{AgentStatus, Blocker, InstanceStatus, MachineStatus, Nonce, State};

use crate::world::{MINUTE, World, assert_error, id, provider, refusal, woke};

#[test]
fn an_early_agent_a_losing_one_and_that_of_a_dead_machine_are_each_refused_for_their_cause() {
    let world = World::new();
    let machine = world.add_machine();
    let refused = |nonce| refusal(world.view().authenticate_machine(&machine, nonce));
    let loser = world.start();
    assert_error!(refused(loser.nonce()), NotProvisioned);
    world.advance(MINUTE * 10);
    let winner = world.start();
    world.record(&winner, "i-2");
    assert_error!(
        refused(loser.nonce()),
        WrongInstance,
        "cannot authenticate machine 0: this is not its instance"
    );

    world.ok(|tx| tx.destroy_machine(&machine));
    world
        .view()
        .authenticate_machine(&machine, winner.nonce())
        .unwrap();
    world.ok(|tx| tx.mark_machine_dead(&machine));
    assert_error!(
        refused(winner.nonce()),
        MachineDead,
        "cannot authenticate machine 0: it is dead"
    );
    assert_error!(
        world.refused(|tx| tx.heartbeat(&machine, MINUTE)),
        MachineDead
    );
    assert!(
        world
            .view()
            .machine(&machine)
            .unwrap()
            .check_provisioned(winner.nonce())
    );
}

#[test]
fn the_agent_of_a_machine_that_was_destroyed_before_it_was_recorded_is_not_told_to_retry() {
    let world = World::new();
    let machine = world.add_machine();
    let start = world.start();
    world.ok(|tx| tx.destroy_machine(&machine));
    assert_error!(
        refusal(world.view().authenticate_machine(&machine, start.nonce())),
        WrongInstance
    );
}

#[test]
fn a_credential_takes_the_place_of_the_nonce() {
    let world = World::new();
    let (start, _) = world.started("i-1");
    let (machine, nonce) = (start.machine(), start.nonce());
    let [first, second, thiefs] = [(); 3].map(|()| Nonce::random());
    assert_error!(
        world.refused(|tx| tx.set_credential(machine, nonce, nonce)),
        ReusedNonce
    );
    world.ok(|tx| tx.set_credential(machine, nonce, &first));
    world.no_op(|tx| tx.set_credential(machine, nonce, &first));
    assert_error!(
        world.refused(|tx| tx.set_credential(machine, nonce, &thiefs)),
        WrongInstance
    );

    world.ok(|tx| tx.set_credential(machine, &first, &second));
    let admits = |secret| world.view().authenticate_machine(machine, secret).is_ok();
    assert_eq!(
        [nonce, &first, &second, &thiefs].map(admits),
        [false, false, true, false]
    );
}

#[test]
fn no_event_error_or_debug_output_holds_a_nonce_a_credential_or_their_digests() {
    let world = World::new();
    let mut watcher = world.state.watch_all();
    let machine = world.add_machine();
    let (start, credential) = (world.start(), Nonce::random());
    world.ok(|tx| tx.fail_start(&start, format!("bad user data: {}", start.nonce().as_str())));
    let mut shown = format!("{:?}", world.blockers(&start));
    world.record(&start, "i-1");
    world.ok(|tx| tx.set_credential(&machine, start.nonce(), &credential));
    let error = refusal(world.view().authenticate_machine(&machine, start.nonce()));
    shown += &format!(
        "{start:?} {error} {error:?} {:?}",
        world.view().machine(&machine)
    );
    for watcher in [&mut watcher, &mut world.state.watch_provisioning()] {
        while let Some(event) = watcher.try_recv().unwrap() {
            let json = serde_json::to_string(&event).unwrap();
            assert!(!json.contains("digest"), "{json}");
            shown += &format!("{json} {event:?}");
        }
    }
    assert!(shown.contains("bad user data: [nonce]"));
    let image = String::from_utf8_lossy(&world.image()).into_owned();
    for secret in [start.nonce(), &credential] {
        assert!(!shown.contains(secret.as_str()) && !image.contains(secret.as_str()));
    }
}

#[test]
fn a_machine_whose_agent_falls_silent_is_down_and_its_units_are_lost_until_it_is_heard() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let (machine, unit) = (id("0"), id("db/0"));
    world.ok(|tx| tx.set_machine_status(&machine, MachineStatus::Started, "up"));
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Executing, ""));
    let shown = |unit: &str| {
        let view = world.view();
        view.check_invariants().unwrap();
        (
            view.machine(&machine).unwrap().status().value(),
            view.unit(&id(unit)).unwrap().agent_status().value(),
        )
    };
    let mut watchers = [
        world.state.watch_all(),
        world.state.watch_machine(&machine),
        world.state.watch_provisioning(),
    ];
    assert_eq!(watchers.each_mut().map(woke), [true; 3]);
    for _ in 0..3 {
        world.advance(MINUTE / 2);
        world.ok(|tx| tx.expire().and_then(|_| tx.heartbeat(&machine, MINUTE)));
    }
    assert_eq!(watchers.each_mut().map(woke), [false; 3]);

    world.advance(MINUTE);
    world.ok(|tx| tx.expire());
    world.ok(|tx| {
        tx.add_unit(unit.application())
            .and_then(|new| tx.assign_unit(&new, &machine))
    });
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Idle, ""));
    assert_eq!(
        ["db/0", "db/1"].map(shown),
        [(MachineStatus::Down, AgentStatus::Lost); 2]
    );
    assert_eq!(
        world.view().blockers(&machine).unwrap(),
        [Blocker::Down(machine.clone())]
    );
    assert_eq!(
        world.view().blockers(&unit).unwrap()[0],
        Blocker::Down(machine.clone())
    );

    world.ok(|tx| tx.heartbeat(&machine, MINUTE));
    assert_eq!(shown("db/0"), (MachineStatus::Started, AgentStatus::Idle));
    world.ok(|tx| tx.force_machine(&machine));
    assert_eq!(world.view().next_deadline(), None);
}

#[test]
fn an_agent_has_a_time_to_show_up_only_if_the_host_asks_for_one() {
    let within = ProvisioningPolicy::new().agent_timeout(MINUTE * 10);
    for (policy, status) in [
        (within, MachineStatus::Down),
        (ProvisioningPolicy::new(), MachineStatus::Pending),
    ] {
        let world = World::built_from(State::builder().provisioning(policy));
        let [(silent, _), (prompt, _)] = ["i-1", "i-2"].map(|instance| world.started(instance));
        world.ok(|tx| tx.heartbeat(prompt.machine(), MINUTE * 20));
        world.advance(MINUTE * 10);
        world.ok(|tx| tx.expire());
        let shown =
            [silent, prompt].map(|it| world.view().machine(it.machine()).unwrap().status().value());
        assert_eq!(shown, [status, MachineStatus::Pending]);
    }
}

#[test]
fn no_host_can_set_down_lost_or_missing() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    for refusal in [
        world.refused(|tx| tx.set_machine_status(&id("0"), MachineStatus::Down, "")),
        world.refused(|tx| tx.set_instance_status(&id("0"), InstanceStatus::Missing, "")),
        world.refused(|tx| tx.set_agent_status(&id("db/0"), AgentStatus::Lost, "")),
    ] {
        assert_error!(refusal, InvalidStatus);
    }
}
