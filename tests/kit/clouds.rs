//! The simulated clouds, and the line to them.

use std::time::Duration;

use orchstate::testing::FindingKind::{Leak, LiveDeleted, Secret, Stuck, Unconverged};
use orchstate::testing::{
    Cloud, Fault, InstanceCall, Instances, ManualClock, Remote, Reply, SECRET, Service,
    check_no_secret,
};
use orchstate::{
    Action, DeletionPolicy, Expr, MachineSpec, Nonce, Outcome, ResourceSpec, StackId, StackSpec,
    State, Template,
};

use crate::found;

/// `web` uses `db`, and reads an attribute that no property has.
fn shop() -> (State, StackId) {
    let web = ResourceSpec::new("Server").property("disks", Expr::list([Expr::resource("db")]));
    let web = web.property("host", Expr::attribute("db", "address"));
    let template = Template::new().resource(
        "db",
        ResourceSpec::new("Database").property("password", SECRET),
    );
    let (state, spec) = (State::new(), StackSpec::new(template.resource("web", web)));
    let stack = state.transact(|tx| tx.create_stack("shop", spec)).unwrap();
    (state, stack)
}

fn claim(state: &State) -> Action {
    state.transact(|tx| tx.claim_actions(1)).unwrap().remove(0)
}

fn work(state: &State, cloud: &mut Cloud) {
    let action = claim(state);
    cloud.judge(&state.snapshot(), &action).unwrap();
    state
        .transact(|tx| tx.report(action.id(), cloud.serve(&action, None)))
        .unwrap();
    cloud.check(&state.snapshot()).unwrap();
}

#[test]
fn a_worker_that_only_says_it_has_deleted_an_object_leaks_it() {
    let ((state, stack), mut cloud) = (shop(), Cloud::new());
    (0..2).for_each(|_| work(&state, &mut cloud));
    state.transact(|tx| tx.delete_stack(&stack)).unwrap();
    let web = claim(&state);
    state
        .transact(|tx| tx.report(web.id(), Outcome::deleted()))
        .unwrap();
    assert_eq!(found(cloud.check(&state.snapshot())), Leak);
}

#[test]
fn a_delete_of_what_is_in_use_is_objected_to_and_then_missed() {
    let ((state, stack), mut cloud) = (shop(), Cloud::new());
    (0..2).for_each(|_| work(&state, &mut cloud));
    // A host that carries out the actions of a fork.
    let fork = state.fork();
    fork.transact(|tx| tx.delete_stack(&stack)).unwrap();
    let web = claim(&fork);
    fork.transact(|tx| tx.report(web.id(), Outcome::deleted()))
        .unwrap();
    let db = claim(&fork);
    assert_eq!(found(cloud.judge(&state.snapshot(), &db)), LiveDeleted);
    assert_eq!(cloud.serve(&db, None), Outcome::deleted());
    assert_eq!(found(cloud.check(&state.snapshot())), LiveDeleted);
}

#[test]
fn an_action_is_done_once_and_a_failure_quotes_its_secrets() {
    let ((state, _), mut cloud) = (shop(), Cloud::new());
    let db = claim(&state);
    let failed = cloud.serve(&db, Some(Fault::FailsHalfway));
    assert_eq!(
        (cloud.serve(&db, None), cloud.objects().len()),
        (failed.clone(), 1)
    );
    let in_hex_alone = serde_json::to_string(&failed).unwrap().replace(SECRET, "");
    assert_eq!(found(check_no_secret(&in_hex_alone)), Secret);
}

#[test]
fn a_secret_is_found_in_any_of_its_spellings() {
    let bytes = SECRET.as_bytes();
    let lists = [format!("{bytes:#?}"), format!("{bytes:#04x?}")];
    let texts = [
        "é SwordFish é",
        "c3dvcmRmaXNo",
        "YXN3b3JkZmlzaA==",
        "YWJzd29yZGZpc2g=",
        &lists[0],
        &lists[1],
        &lists[1].to_uppercase(),
        &format!("{:?}", lists[0]),
        r"\x73\x77\x6f\x72\x64\x66\x69\x73\x68",
    ];
    texts
        .iter()
        .for_each(|text| assert_eq!(found(check_no_secret(text)), Secret));
    assert_eq!(check_no_secret("a sword, and a fish"), Ok(()));
}

#[test]
fn calls_overtake_each_other_take_their_time_and_outlive_their_callers() {
    let (clock, state) = (ManualClock::new(), State::new());
    let machine = state
        .transact(|tx| tx.add_machine(MachineSpec::new("ubuntu")))
        .unwrap();
    let (view, mut line) = (state.snapshot(), Remote::new(Instances::default(), &clock));
    let start = || InstanceCall::Start(view.machine(&machine).unwrap().label(), Nonce::bootstrap());
    let [first, second, third] = [(); 3].map(|()| line.send(&view, start()).unwrap());
    [Fault::Slow(5), Fault::Silent]
        .into_iter()
        .for_each(|it| line.inject(it));
    line.hang_up(|call| call == first);
    assert_eq!(
        [2_u8, 1, 0, 0].map(|n| line.deliver(n)),
        [Some(true), Some(true), Some(false), None]
    );
    assert_eq!(
        (line.receive(third), line.service.running().count()),
        (None, 3)
    );

    clock.set(line.next_reply().unwrap());
    assert_eq!(
        line.receive(third),
        Some(Reply::Answered("simulated-1".parse().ok()))
    );
    clock.advance(Duration::from_secs(54));
    assert_eq!(line.receive(second), None);
    line.inject(Fault::Slow(1));
    line.call(&view, start()).unwrap();
    assert_eq!(
        [first, second].map(|it| line.receive(it)),
        [None, Some(Reply::TimedOut)]
    );
}

#[test]
fn an_instance_that_is_stopped_in_use_or_left_running_is_objected_to() {
    let (state, mut cloud) = (State::new(), Instances::default());
    let machine = state
        .transact(|tx| tx.add_machine(MachineSpec::new("ubuntu")))
        .unwrap();
    let start = InstanceCall::Start(
        state.snapshot().machine(&machine).unwrap().label(),
        Nonce::bootstrap(),
    );
    assert_eq!(cloud.serve(&start, Some(Fault::Fails)), None);
    let instance = cloud.serve(&start, None).unwrap();
    state
        .transact(|tx| tx.set_provisioned(&machine, &instance, &Nonce::bootstrap()))
        .unwrap();
    let (view, stop) = (state.snapshot(), InstanceCall::Stop(instance));
    assert_eq!(cloud.check_at_rest(&view), Ok(()));
    assert_eq!(cloud.serve(&start, Some(Fault::FailsHalfway)), None);
    assert_eq!(found(cloud.check_at_rest(&view)), Leak);
    assert_eq!(found(cloud.judge(&view, &stop)), LiveDeleted);
    cloud.serve(&stop, None);
    assert_eq!(found(cloud.check(&view)), LiveDeleted);
}

#[test]
fn a_later_attempt_is_tried_afresh_and_work_that_waits_at_rest_is_stuck() {
    let ((state, _), mut cloud) = (shop(), Cloud::new());
    let busy = cloud.serve(&claim(&state), Some(Fault::Busy));
    assert_eq!(
        (busy, cloud.objects().len()),
        (Outcome::retry("too many requests"), 0)
    );
    assert_eq!(found(cloud.check_at_rest(&state.snapshot())), Stuck);
    state.transact(|tx| tx.release_actions()).unwrap();
    (0..2).for_each(|_| work(&state, &mut cloud));
    assert_eq!(
        (
            cloud.check_at_rest(&state.snapshot()),
            cloud.objects().len()
        ),
        (Ok(()), 2)
    );
}

#[test]
fn an_id_that_is_made_up_or_anothers_is_objected_to() {
    for is_made_up in [true, false] {
        let ((state, _), mut cloud) = (shop(), Cloud::new());
        work(&state, &mut cloud);
        let id = if is_made_up {
            "unknown"
        } else {
            cloud.objects().keys().next().unwrap()
        };
        let web = claim(&state);
        state
            .transact(|tx| tx.report(web.id(), Outcome::created(id)))
            .unwrap();
        assert_eq!(found(cloud.check(&state.snapshot())), Unconverged);
    }
}

#[test]
fn only_an_object_that_is_still_retained_may_outlive_its_record() {
    for (last, is_leak) in [
        (DeletionPolicy::Retain, false),
        (DeletionPolicy::Delete, true),
    ] {
        let spec = |policy| {
            StackSpec::new(
                Template::new()
                    .resource("key", ResourceSpec::new("KeyPair").deletion_policy(policy)),
            )
        };
        let (state, mut cloud) = (State::new(), Cloud::new());
        let stack = state
            .transact(|tx| tx.create_stack("keys", spec(DeletionPolicy::Retain)))
            .unwrap();
        work(&state, &mut cloud);
        state
            .transact(|tx| tx.update_stack(&stack, spec(last)))
            .unwrap();
        is_leak.then(|| work(&state, &mut cloud));
        state
            .transact(|tx| {
                tx.delete_stack(&stack)?;
                (tx.claim_actions(1)?.iter())
                    .try_for_each(|it| tx.report(it.id(), Outcome::deleted()))
            })
            .unwrap();
        assert_eq!(
            cloud.check(&state.snapshot()).err().map(|it| it.kind),
            is_leak.then_some(Leak)
        );
    }
}

#[test]
fn an_instance_that_is_recorded_under_another_nonce_or_never_started_is_objected_to() {
    let (state, mut cloud) = (State::new(), Instances::default());
    let machine = state
        .transact(|tx| tx.add_machine(MachineSpec::new("ubuntu")))
        .unwrap();
    assert_eq!(found(cloud.check_at_rest(&state.snapshot())), Stuck);
    state
        .transact(|tx| tx.set_provisioned(&machine, "i-1", &Nonce::bootstrap()))
        .unwrap();
    let view = state.snapshot();
    assert_eq!(found(cloud.check(&view)), LiveDeleted);
    cloud.add(
        "i-1".parse().unwrap(),
        view.machine(&machine).unwrap().label(),
        Nonce::random(),
    );
    assert_eq!(found(cloud.check(&view)), Unconverged);
}
