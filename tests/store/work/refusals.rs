//! What goes wrong for one piece of work holds up no other.

use orchstate::work::{Backoff, Standing};
use orchstate::{Next, Queue};

use super::host::{Host, SYNC, seconds};

#[test]
fn a_change_during_the_last_attempt_gets_one_more() {
    for next in [Next::retry("down"), Next::park("down")] {
        let host = Host::with(Queue::new("sync").backoff(Backoff::DEFAULT.max_attempts(1)));
        host.enqueue([1]);
        let claim = host.claim_one();
        host.enqueue([1]);
        host.finish(&claim, next.clone());
        host.advance(seconds(5));
        host.finish(&host.claim_one(), next);
        assert_eq!(host.standing(1), Some(Standing::Parked));
    }
}

#[test]
fn a_clock_that_is_set_back_and_corrected_ends_no_lease() {
    let host = Host::with(SYNC);
    host.enqueue([1]);
    let claim = host.claim_one();
    host.set_back(seconds(3600));
    host.ok(|tx| Ok(tx.now()));
    host.clock.step_forward(seconds(3600));
    host.advance(seconds(1));
    assert_eq!(host.expire(), 0);
    host.finish(&claim, Next::done());
}

#[test]
fn the_oldest_wait_counts_every_key_that_was_sent_to_the_front() {
    let host = Host::with(SYNC);
    let start = host.state.now();
    for key in [1, 2] {
        host.ok(|tx| tx.enqueue_now(SYNC, key));
        host.advance(seconds(1000));
    }
    let stats = host.state.snapshot().queue_stats(SYNC).unwrap();
    assert_eq!(stats.waiting_since, Some(start));
}

#[cfg(feature = "stack")]
#[test]
fn a_timeout_or_a_lease_that_on_change_refuses_is_listed_and_tried_again() {
    use orchstate::work::WorkError;
    use orchstate::{Phase, ResourceSpec, Stack, StackSpec, State, Template, stack::ClaimSpec};

    let builder = State::builder().action_backoff(Backoff::DEFAULT.max_attempts(1));
    let host = Host::new(builder.on_change::<Stack>(|tx, change| {
        let has_failed = change
            .new
            .is_some_and(|it| it.state() == Phase::CREATE_FAILED);
        match has_failed && tx.stack_named("excuse").is_err() {
            true => Err(WorkError::refused("not without an excuse").into()),
            false => Ok(()),
        }
    }));
    let spec = || StackSpec::new(Template::new().resource("web", ResourceSpec::new("Server")));
    let leased = host.ok(|tx| tx.create_stack("leased", spec()));
    host.ok(|tx| tx.claim_actions_with(&ClaimSpec::new().lease(seconds(1)), 1));
    let timed = host.ok(|tx| tx.create_stack("timed", spec().timeout(seconds(1))));
    host.advance(seconds(2));
    assert_eq!(host.ok(|tx| tx.claim_actions(9)).len(), 1);
    host.expire();
    let snapshot = host.state.snapshot();
    let parked = snapshot.parked_deadlines().map(|it| it.reason().to_owned());
    assert_eq!(Vec::from_iter(parked), ["not without an excuse"]);

    host.advance(seconds(60));
    host.expire();
    assert_eq!(host.state.snapshot().parked_deadlines().count(), 1);

    host.ok(|tx| tx.create_stack("excuse", spec()));
    host.advance(seconds(60));
    assert_eq!(host.expire(), 2);
    // The entry has a deadline of its own, so a timer wakes to clear it.
    host.advance(seconds(60));
    assert!(host.state.snapshot().next_deadline().is_some());
    assert_eq!(host.expire(), 1);
    assert_eq!(host.state.snapshot().parked_deadlines().count(), 0);
    for stack in [leased, timed] {
        assert_eq!(
            host.state.snapshot().stack(&stack).unwrap().state(),
            Phase::CREATE_FAILED
        );
    }
}

#[cfg(feature = "stack")]
#[test]
fn expire_ends_even_at_the_end_of_time() {
    use orchstate::work::WorkError;
    use orchstate::{ResourceSpec, Stack, StackSpec, State, Template};

    let host = Host::new(State::builder().on_change::<Stack>(|_, change| {
        (change.old).map_or(Ok(()), |_| Err(WorkError::refused("no").into()))
    }));
    let spec = StackSpec::new(Template::new().resource("web", ResourceSpec::new("Server")));
    host.ok(|tx| tx.create_stack("shop", spec.timeout(seconds(1))));
    host.advance(std::time::Duration::MAX);
    assert_eq!([host.expire(), host.expire()], [1, 0]);
}

#[test]
fn a_key_that_is_read_back_in_another_spelling_is_one_key_and_survives_a_restart() {
    use std::cmp::Ordering;

    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    #[serde(from = "String")]
    struct Name(String);

    impl From<String> for Name {
        fn from(text: String) -> Self {
            Self(text.to_lowercase())
        }
    }
    impl Ord for Name {
        fn cmp(&self, other: &Self) -> Ordering {
            self.0.to_lowercase().cmp(&other.0.to_lowercase())
        }
    }
    impl PartialOrd for Name {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }
    impl PartialEq for Name {
        fn eq(&self, other: &Self) -> bool {
            self.cmp(other).is_eq()
        }
    }
    impl Eq for Name {}

    const NAMES: Queue<Name> = Queue::new("names");
    let builder = || orchstate::State::builder().queue(NAMES);
    let host = Host::new(builder());
    for name in ["North", "NORTH"] {
        host.ok(|tx| tx.enqueue(NAMES, Name(name.into())));
    }
    let host = host.restarted(builder()).unwrap();
    let claims = host.ok(|tx| tx.claim(NAMES, 9));
    assert_eq!(claims.len(), 1);
    host.ok(|tx| tx.finish(&claims[0], Next::done()));
}
