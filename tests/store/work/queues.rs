//! What becomes of a key.

use std::collections::BTreeSet;
use std::time::Duration;

use orchstate::work::{Backoff, Claim, Standing};
use orchstate::{Next, Queue, State};
use serde::{Deserialize, Serialize};

use super::host::{Host, SYNC, seconds};
use crate::tables::{self, Item, builder, item};

#[test]
fn a_key_is_queued_once_and_keeps_its_place() {
    let host = Host::with(SYNC);
    host.enqueue([300, 1, 2]);
    let before = host.state.snapshot().revision();
    host.enqueue([1, 300]);
    assert_eq!(host.state.snapshot().revision(), before);
    assert_eq!(host.claimed_keys(), [300, 1, 2]);
}

#[test]
fn a_key_that_is_enqueued_while_claimed_waits_again_behind_the_others() {
    for next in [Next::done(), Next::after(seconds(3600))] {
        let host = Host::with(SYNC);
        host.enqueue([1]);
        let claim = host.claim_one();
        host.enqueue([1]);
        assert!(host.claimed_keys().is_empty());
        host.enqueue([2]);
        host.finish(&claim, next);
        assert_eq!(host.claimed_keys(), [2, 1]);
    }
}

#[test]
fn a_backoff_doubles_up_to_its_cap_whatever_is_enqueued_and_a_success_resets_it() {
    let host = Host::with(SYNC.backoff(Backoff::new(seconds(4), seconds(20))));
    host.enqueue([1]);
    for (attempt, full) in (1..).zip([4, 8, 16, 20, 20].map(seconds)) {
        let claim = host.claim_one();
        let last_reason = (attempt > 1).then(|| format!("failure {}", attempt - 1));
        assert_eq!(
            (claim.attempt(), claim.last_reason()),
            (attempt, last_reason.as_deref())
        );
        host.enqueue([1]);
        host.finish(&claim, Next::retry(format!("failure {attempt}")));
        host.enqueue([1, 1, 1]);
        let wait = host.next_deadline().unwrap();
        assert!((full * 3 / 4..=full).contains(&wait), "{wait:?}");
        host.advance(wait - Duration::from_nanos(1));
        assert!(host.claimed_keys().is_empty());
        host.advance(Duration::from_nanos(1));
    }
    host.finish(&host.claim_one(), Next::after(Duration::ZERO));
    assert_eq!(host.claim_one().attempt(), 1);
}

#[test]
fn keys_that_fail_together_spread_out_and_do_so_alike_in_every_run() {
    let ends = || {
        let host = Host::with(SYNC);
        host.enqueue(0..200);
        for claim in host.ok(|tx| tx.claim(SYNC, 200)) {
            host.finish(&claim, Next::retry("down"));
        }
        let view = host.state.snapshot();
        let end = |key| view.queued(SYNC, &key).unwrap().unwrap().until.unwrap() - host.state.now();
        Vec::from_iter((0..200).map(end))
    };
    assert_eq!(ends(), ends());
    let slots = BTreeSet::from_iter(ends().iter().map(|end| end.as_millis() / 25));
    assert!(slots.is_superset(&(30..40).collect()), "{slots:?}");
}

#[test]
fn a_key_past_its_attempts_is_parked_until_it_is_forced_or_taken_out() {
    let host = Host::with(SYNC.backoff(Backoff::DEFAULT.max_attempts(2)));
    host.enqueue([1, 2]);
    host.finish(
        &host.claim_one(),
        Next::retry_after(Duration::ZERO, "first"),
    );
    host.finish(&host.claim_one(), Next::park("hopeless"));
    host.advance(seconds(1));
    host.finish(&host.claim_one(), Next::retry("x".repeat(100_000)));
    host.enqueue([1, 2, 3]);
    let parked = host.state.snapshot().parked(SYNC).unwrap();
    let parked = parked.iter().map(|it| {
        (
            it.key,
            it.failures,
            it.reason.as_ref().unwrap().chars().count(),
        )
    });
    assert_eq!(Vec::from_iter(parked), [(2, 1, 8), (1, 2, 4097)]);
    assert_eq!(host.next_deadline(), None);

    host.ok(|tx| tx.enqueue_now(SYNC, 1).and_then(|()| tx.dequeue(SYNC, 2)));
    let claim = host.claim_one();
    assert_eq!((*claim.key(), claim.attempt()), (1, 1));
    assert_eq!((host.claimed_keys(), host.standing(2)), (vec![3], None));
}

#[test]
fn a_worker_whose_lease_has_ended_writes_nothing_whether_or_not_the_timer_ran() {
    let host = Host::with(SYNC);
    host.enqueue([1]);
    let claim = host.claim_one();
    assert_eq!(host.next_deadline(), Some(seconds(300)));
    host.advance(seconds(299));
    let end = host.ok(|tx| tx.extend(&claim, seconds(10)));
    assert_eq!(host.ok(|tx| tx.extend(&claim, Duration::ZERO)), end);
    host.advance(seconds(10));

    let late = |tx: &mut orchstate::Transaction<'_>| {
        tx.put(item(1, 1))?;
        tx.finish(&claim, Next::done())
    };
    let id = claim.id();
    let message =
        format!("cannot finish claim {id} of key 1 in queue \"sync\": it is no longer held");
    assert_eq!(host.state.transact(late).unwrap_err().to_string(), message);
    assert!(
        host.refusal(|tx| tx.extend(&claim, seconds(60)))
            .starts_with("cannot extend")
    );
    host.advance(seconds(1));
    let second = host.claim_one();
    assert_eq!(
        (second.attempt(), second.last_reason()),
        (2, Some("its lease ended"))
    );
    assert!(second.id() > id && host.state.transact(late).is_err());
    assert_eq!(host.state.snapshot().count::<Item>(), 0);
}

#[test]
fn a_claim_from_before_a_restore_is_not_taken_for_a_new_one() {
    let state = builder().queue(SYNC).build().unwrap();
    state.transact(|tx| tx.enqueue(SYNC, 1)).unwrap();
    let image = tables::image(&state);
    let claim = || state.transact(|tx| tx.claim(SYNC, 1)).unwrap().remove(0);
    let old = claim();
    state.restore(&*image).unwrap();
    let new = claim();
    assert!(state.transact(|tx| tx.finish(&old, Next::done())).is_err());

    let sent = serde_json::to_string(&(&new, Next::retry("down"))).unwrap();
    let (claim, next): (Claim<u16>, Next) = serde_json::from_str(&sent).unwrap();
    assert_eq!(claim.id().to_string().parse(), Ok(*new.id()));
    assert_eq!(state.transact(|tx| tx.finish(&claim, next)), Ok(()));
}

#[test]
fn a_restarted_host_releases_its_claims_to_the_front_in_their_order() {
    let host = Host::with(SYNC);
    host.enqueue([3, 2, 1]);
    let claims = host.ok(|tx| tx.claim(SYNC, 2));
    let host = host.restarted(builder().queue(SYNC)).unwrap();
    assert_eq!(host.state.snapshot().claims(SYNC).unwrap().len(), 2);
    assert_eq!(host.ok(|tx| tx.release_claims(SYNC)), 2);
    assert!(
        host.refusal(|tx| tx.finish(&claims[0], Next::done()))
            .ends_with("no longer held")
    );
    assert_eq!(host.claimed_keys(), [3, 2, 1]);
}

#[test]
fn a_clock_that_is_set_back_prolongs_no_lease_or_backoff() {
    for restarts in [false, true] {
        let mut host = Host::with(SYNC.lease(seconds(60)));
        host.enqueue([1, 2]);
        let claim = host.claim_one();
        host.finish(&host.claim_one(), Next::retry_after(seconds(30), "busy"));
        host.set_back(seconds(3600));
        if restarts {
            host = host.restarted(builder().queue(SYNC)).unwrap();
        }
        assert_eq!(
            (host.expire(), host.next_deadline()),
            (0, Some(seconds(30)))
        );
        host.advance(seconds(59));
        assert_eq!(host.claimed_keys(), [2]);
        host.advance(seconds(1));
        assert!(
            host.refusal(|tx| tx.finish(&claim, Next::done()))
                .ends_with("no longer held")
        );
    }
}

#[test]
fn a_view_tells_the_depth_and_the_oldest_wait() {
    let host = Host::with(SYNC);
    assert_eq!(host.state.snapshot().queue_stats(SYNC).unwrap().waiting, 0);
    let start = host.state.now();
    host.enqueue(1..=5);
    host.finish(&host.claim_one(), Next::park("no"));
    host.finish(&host.claim_one(), Next::after(seconds(99)));
    drop(host.claim_one());
    host.advance(seconds(5));
    host.ok(|tx| tx.enqueue_now(SYNC, 9));
    let stats = host.state.snapshot().queue_stats(SYNC).unwrap();
    assert_eq!(
        (stats.waiting, stats.delayed, stats.claimed, stats.parked),
        (3, 1, 1, 1)
    );
    assert_eq!(stats.waiting_since, Some(start));
    assert!(host.state.snapshot().queues().eq([stats]));
}

#[test]
fn durations_of_no_time_and_of_all_time_simply_work() {
    let host = Host::with(
        SYNC.lease(Duration::MAX)
            .backoff(Backoff::new(Duration::MAX, Duration::MAX)),
    );
    host.enqueue([1, 2, 3]);
    host.finish(&host.claim_one(), Next::retry("for ever"));
    host.finish(&host.claim_one(), Next::after(Duration::MAX));
    let claim = host.claim_one();
    host.advance(seconds(100 * 365 * 86400));
    assert_eq!(host.expire(), 0);
    host.ok(|tx| tx.extend(&claim, Duration::MAX));

    let host = Host::with(SYNC.backoff(Backoff::new(Duration::ZERO, Duration::ZERO)));
    host.enqueue([1, 2]);
    for key in [1, 2].repeat(100) {
        let claim = host.claim_one();
        assert_eq!(*claim.key(), key);
        host.finish(&claim, Next::retry("again"));
        assert_eq!(host.standing(key), Some(Standing::Waiting));
    }
}

#[test]
fn a_queue_that_is_declared_wrongly_or_not_at_all_is_refused() {
    let refusal = |builder: orchstate::StateBuilder| builder.build().unwrap_err().to_string();
    assert_eq!(
        refusal(builder().queue(SYNC.lease(Duration::ZERO))),
        r#"cannot hand out the keys of queue "sync": the lease would last no time"#
    );
    assert_eq!(
        refusal(builder().queue(SYNC).queue(Queue::<u8>::new("sync"))),
        r#"cannot build the state: the queue "sync" is declared twice"#
    );
    let host = Host::new(builder().queue(SYNC).queue(SYNC));
    assert_eq!(
        host.refusal(|tx| tx.enqueue(Queue::new("sync"), 1_u8)),
        r#"cannot use queue "sync": it was not registered with `StateBuilder::queue`, with keys of type u8"#
    );
    let state = State::new();
    assert!(state.watch_queue(SYNC).is_err() && state.snapshot().parked(SYNC).is_err());
    assert!(state.transact(|tx| tx.claim(SYNC, 1)).is_err());
}

#[test]
fn a_key_that_would_come_back_as_another_is_refused() {
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Target {
        Node(u8),
        Job(u8),
    }

    const TARGETS: Queue<Target> = Queue::new("targets");
    let host = Host::new(builder().queue(TARGETS));
    host.ok(|tx| tx.enqueue(TARGETS, Target::Node(1)));
    let message = host.refusal(|tx| tx.enqueue(TARGETS, Target::Job(1)));
    assert!(
        message.starts_with(r#"cannot store key Job(1) of "targets""#),
        "{message}"
    );
}

#[test]
fn a_state_keeps_a_queue_that_it_does_not_know_and_refuses_one_whose_keys_no_longer_fit() {
    let host = Host::with(SYNC);
    host.enqueue([1, 2]);
    drop(host.claim_one());
    let error = host
        .restarted(builder().queue(Queue::<String>::new("sync")))
        .err();
    assert!(
        error
            .unwrap()
            .to_string()
            .ends_with(r#"queue "sync" now has for its keys"#)
    );
    assert!(
        host.restarted(builder().queue(Queue::<u64>::new("sync")))
            .is_ok()
    );

    let host = host.restarted(builder()).unwrap();
    host.advance(seconds(1000));
    assert_eq!((host.expire(), host.next_deadline()), (2, None));
    assert_eq!(
        host.restarted(builder().queue(SYNC))
            .unwrap()
            .claimed_keys(),
        [2, 1]
    );
}

#[test]
fn a_key_that_is_dequeued_and_enqueued_while_it_is_claimed_is_tried_at_once() {
    let host = Host::with(SYNC);
    host.enqueue([1]);
    for _ in 0..10 {
        host.finish(&host.claim_one(), Next::retry("no"));
        host.advance(seconds(300));
    }
    let old = host.claim_one();
    host.ok(|tx| tx.dequeue(SYNC, 1).and_then(|()| tx.enqueue(SYNC, 1)));
    host.finish(&old, Next::retry("no"));
    let new = host.claim_one();
    assert_eq!((new.attempt(), new.last_reason()), (1, None));
}

#[test]
fn a_release_counts_no_attempt_for_a_lease_that_ran_out_while_the_host_was_down() {
    let once = SYNC.backoff(Backoff::DEFAULT.max_attempts(1));
    let host = Host::with(once);
    host.enqueue([1]);
    let _lost = host.claim_one();
    host.advance(seconds(301));
    let host = host.restarted(builder().queue(once)).unwrap();
    assert_eq!(host.ok(|tx| tx.release_claims(SYNC)), 1);
    assert_eq!(host.claim_one().attempt(), 1);
}
