//! Lengths run on the state's own time, whatever the wall clock does and however long the host is down.

use std::sync::Arc;
use std::time::Duration;

use orchstate::testing::ManualClock;
use orchstate::work::{Backoff, Deadline, Standing};
use orchstate::{Next, State, StateBuilder, Timestamp};
use parking_lot::Mutex;

use super::host::{Host, SYNC, seconds};
use crate::tables::{builder, image, item, put};

const SILENT: Deadline<u16> = Deadline::new("silent");
const HOUR: Duration = seconds(3600);
const DAY: Duration = seconds(24 * 3600);

fn evicting() -> StateBuilder {
    let once = SYNC
        .lease(seconds(60))
        .backoff(Backoff::DEFAULT.max_attempts(1));
    (builder().queue(once)).on_deadline(SILENT, |tx, node| tx.enqueue(SYNC, node))
}

fn with_deadline(builder: StateBuilder, length: Duration) -> Host {
    let host = Host::new(builder);
    host.ok(|tx| tx.set_deadline(SILENT, 1, length));
    host
}

/// Checks that the one deadline comes after just this much more time.
#[track_caller]
fn assert_comes_after(state: &State, clock: &ManualClock, time: Duration) {
    let expire = || state.transact(|tx| tx.expire()).unwrap();
    assert_eq!(state.snapshot().next_deadline(), Some(state.now() + time));
    clock.advance(time - Duration::from_millis(1));
    assert_eq!(expire(), 0);
    clock.advance(Duration::from_millis(1));
    assert_eq!(expire(), 1);
}

#[test]
fn a_step_of_the_wall_clock_moves_no_lease_or_backoff() {
    let steps: [fn(&ManualClock, Duration); 2] =
        [ManualClock::step_back, ManualClock::step_forward];
    for (step, fails) in steps
        .into_iter()
        .flat_map(|step| [(step, false), (step, true)])
    {
        let host = Host::with(
            SYNC.lease(seconds(60))
                .backoff(Backoff::DEFAULT.max_attempts(1 + u32::from(fails))),
        );
        host.enqueue([1]);
        let claim = host.claim_one();
        if fails {
            host.finish(&claim, Next::retry_after(seconds(60), "busy"));
        }
        step(&host.clock, HOUR);
        assert_eq!(host.expire(), 0);
        assert_comes_after(&host.state, &host.clock, seconds(60));
    }
}

#[test]
fn a_host_that_boots_in_1970_and_then_gets_the_time_still_waits_30_days() {
    let host = with_deadline(evicting(), 30 * DAY);
    let right = host.clock.now() - Timestamp::UNIX_EPOCH;
    host.clock.step_back(right);
    let host = host.restarted(evicting()).unwrap();
    assert_eq!(host.expire(), 0);
    host.clock.step_forward(right + 50 * 365 * DAY);
    assert_comes_after(&host.state, &host.clock, 30 * DAY);
}

#[test]
fn an_outage_evicts_no_node_and_ends_backoffs_and_dates() {
    let builder = || builder().queue(SYNC).on_deadline(SILENT, |_, _| Ok(()));
    let host = Host::new(builder());
    host.enqueue([1]);
    host.finish(&host.claim_one(), Next::retry_after(seconds(30), "busy"));
    host.ok(|tx| (0..1000).try_for_each(|node| tx.set_deadline(SILENT, node, seconds(30))));
    host.ok(|tx| tx.set_deadline_at(SILENT, 1000, tx.now() + seconds(30)));
    host.advance(seconds(31));
    let host = host.restarted(builder()).unwrap();
    assert_eq!(
        (host.expire(), host.standing(1)),
        (2, Some(Standing::Waiting))
    );
    host.advance(seconds(30));
    assert_eq!(host.expire(), 1000);
}

#[test]
fn a_claim_that_is_released_after_a_long_outage_has_cost_no_attempt() {
    let host = Host::new(evicting());
    host.enqueue([1]);
    drop(host.claim_one());
    host.advance(seconds(301));
    let host = host.restarted(evicting()).unwrap();
    assert_eq!(
        (host.expire(), host.ok(|tx| tx.release_claims(SYNC))),
        (0, 1)
    );
    assert_eq!(host.claim_one().attempt(), 1);
}

#[test]
fn a_host_that_lives_only_for_moments_can_count_its_downtime() {
    let host = with_deadline(evicting(), seconds(30));
    host.advance(seconds(20));
    let host = host.restarted(evicting().count_downtime()).unwrap();
    assert_comes_after(&host.state, &host.clock, seconds(10));
}

#[test]
fn a_restart_repeats_only_the_wait_since_the_time_was_last_recorded() {
    let recorders: [fn(&Host); 3] = [
        |host| host.ok(|tx| tx.record_time()),
        |host| assert_eq!(host.expire(), 0),
        |host| host.enqueue([7]),
    ];
    for record in recorders {
        let host = with_deadline(evicting(), HOUR);
        host.advance(seconds(600));
        record(&host);
        host.advance(seconds(100));
        let host = host.restarted(evicting()).unwrap();
        assert_comes_after(&host.state, &host.clock, seconds(3000));
    }
}

#[test]
fn a_timer_records_the_time_of_a_long_wait_every_two_minutes() {
    let host = with_deadline(evicting(), DAY);
    let (mut timer, start) = (host.state.timer(), host.clock.elapsed());
    let (stopper, before) = (timer.stopper(), host.state.snapshot().revision());
    let sleep = async |time| match host.clock.elapsed() - start < seconds(650) {
        true => host.advance(time),
        false => stopper.stop(),
    };
    assert_eq!(futures::executor::block_on(timer.run_async(sleep)), Ok(()));
    assert_eq!(host.state.snapshot().revision().get(), before.get() + 5);
    let host = host.restarted(evicting()).unwrap();
    assert_comes_after(&host.state, &host.clock, DAY - seconds(600));
}

#[test]
fn the_time_makes_no_commit_of_its_own_in_between_and_leaves_no_row() {
    let host = with_deadline(evicting(), HOUR);
    let before = host.state.snapshot().revision();
    host.advance(seconds(100));
    assert_eq!((host.expire(), host.claimed_keys()), (0, vec![]));
    host.ok(|tx| {
        tx.enqueue(SYNC, 1)
            .and_then(|()| tx.expire())
            .and_then(|_| tx.dequeue(SYNC, 2))
    });
    assert_eq!(host.state.snapshot().revision().get(), before.get() + 1);
    host.ok(|tx| tx.clear_deadline(SILENT, 1));
    host.ok(|tx| tx.record_time());
    assert_eq!(host.state.stats().rows["orchstate.time"], 0);
}

#[test]
fn a_commit_that_does_not_ask_for_the_time_reads_no_clock() {
    let builder = evicting().clock(|| panic!("the wall clock was read"));
    let state = builder.steady_clock(|| panic!("the steady clock was read"));
    let state = state.build().unwrap();
    put(&state, item(1, 1));
    assert_eq!(state.snapshot().revision().get(), 1);
}

#[test]
fn with_only_a_wall_clock_a_step_forward_is_time_and_a_step_back_is_none() {
    let wall = Arc::new(Mutex::new(Timestamp::UNIX_EPOCH + DAY));
    let clock = Arc::clone(&wall);
    let state = evicting().clock(move || *clock.lock()).build().unwrap();
    let expire = || state.transact(|tx| tx.expire()).unwrap();
    (state.transact(|tx| tx.set_deadline(SILENT, 1, seconds(60)))).unwrap();
    *wall.lock() -= HOUR;
    assert_eq!(expire(), 0);
    *wall.lock() += seconds(59);
    assert_eq!(expire(), 0);
    *wall.lock() += seconds(1);
    assert_eq!(expire(), 1);
}

#[test]
fn a_fork_continues_its_parents_time() {
    let host = with_deadline(evicting(), seconds(60));
    host.advance(seconds(20));
    let fork = host.state.fork();
    host.state.take_over().unwrap();
    assert_comes_after(&fork, &host.clock, seconds(40));
    assert_comes_after(&host.state, &host.clock, seconds(20));
}

#[test]
fn a_new_leader_counts_on_from_the_last_commit_whatever_its_clock_shows() {
    let clocks = [DAY, 2 * DAY].map(|time| {
        let clock = ManualClock::new();
        clock.advance(time);
        clock
    });
    let nodes =
        (clocks.each_ref()).map(|clock| clock.install(evicting()).replica().build().unwrap());
    let pass = |time| clocks.iter().for_each(|clock| clock.advance(time));
    let commit = |leader: usize, work: fn(&mut orchstate::Transaction<'_>) -> _| {
        let (expired, changes) = nodes[leader].prepare(work).unwrap();
        for (node, changes) in nodes.iter().zip(changes.iter().cycle()) {
            node.apply(changes).unwrap();
        }
        expired
    };
    commit(0, |tx| tx.set_deadline(SILENT, 1, seconds(30)).map(|()| 0));
    // Each node leads for ten seconds after an election of a minute. Neither is told that it has won.
    for leader in [0, 1] {
        assert_eq!(commit(leader, |tx| tx.expire()), 0);
        pass(seconds(10));
        commit(leader, |tx| tx.record_time().map(|()| 0));
        pass(seconds(60));
    }
    assert_eq!(commit(0, |tx| tx.expire()), 0);
    pass(seconds(60));
    // The same node wins again, which only its host can know.
    nodes[0].take_over().unwrap();
    pass(seconds(9));
    assert_eq!(commit(0, |tx| tx.expire()), 0);
    pass(seconds(1));
    assert_eq!(commit(0, |tx| tx.expire()), 1);
}

#[test]
fn a_commit_that_is_in_flight_during_a_takeover_keeps_the_length_of_its_deadline() {
    let clock = ManualClock::new();
    let state = clock.install(evicting()).build().unwrap();
    state.take_over().unwrap();
    clock.advance(10 * DAY);
    let prepared = state.prepare(|tx| tx.set_deadline(SILENT, 1, seconds(30)));
    state.take_over().unwrap();
    state.apply(&prepared.unwrap().1.unwrap()).unwrap();
    assert_eq!(state.transact(|tx| tx.expire()), Ok(0));
    assert_comes_after(&state, &clock, seconds(30));
}

#[test]
fn a_takeover_moves_no_end_in_an_earlier_snapshot() {
    let host = Host::new(evicting());
    host.state.take_over().unwrap();
    host.advance(10 * DAY);
    host.ok(|tx| tx.set_deadline(SILENT, 1, seconds(30)));
    let earlier = host.state.snapshot();
    host.ok(|tx| tx.clear_deadline(SILENT, 1));
    host.state.take_over().unwrap();
    let end = host.state.now() + seconds(30);
    assert_eq!(earlier.deadline(SILENT, &1), Ok(Some(end)));
}

#[test]
fn on_the_systems_clocks_a_lease_shows_one_end_however_often_it_is_read() {
    let state = evicting().build().unwrap();
    let work = |tx: &mut orchstate::Transaction<'_>| {
        tx.enqueue(SYNC, 1)?;
        Ok((tx.now(), tx.claim(SYNC, 1)?))
    };
    let (now, claims) = state.transact(work).unwrap();
    assert_eq!(claims[0].expires(), now + seconds(60));
    // A thread that is put aside between the two clocks sees a small step, now and then.
    let is_same = |_: &u32| state.snapshot().claims(SYNC).unwrap() == claims;
    assert!((0..100).filter(is_same).count() > 50);
}

#[test]
#[ignore = "slow"]
fn on_the_systems_clocks_a_timer_that_oversleeps_counts_that_as_downtime() {
    let state = evicting().build().unwrap();
    (state.transact(|tx| tx.set_deadline(SILENT, 1, seconds(2)))).unwrap();
    let mut timer = state.timer();
    let stopper = timer.stopper();
    let stopped = async |_| {
        std::thread::sleep(Duration::from_millis(2100));
        // A worker is the first to go on.
        assert_eq!(state.transact(|tx| tx.expire()), Ok(0));
        stopper.stop();
    };
    assert_eq!(
        futures::executor::block_on(timer.run_async(stopped)),
        Ok(())
    );
    let copy = evicting().build().unwrap();
    copy.restore(&*image(&state)).unwrap();
    assert!(copy.snapshot().deadline(SILENT, &1).unwrap().is_some());
}
