//! Leases, backoffs and deadlines that formats 1 and 2 stored on the wall clock alone.
//!
//! Release 0.2.0 wrote `format2/periods.bin`. At the start of 2020 it granted a leader's lease of 60 s and three
//! claims of 60 s. It had one key back off for 100 s and put another off for 200 s. It set a deadline of 30 s, one
//! for an hour later by the clock, and a stack's timeout of 300 s. After 10 s it renewed the third claim, and
//! after 20 s it added a machine.

use std::time::Duration;

use orchstate::testing::ManualClock;
use orchstate::work::Standing;
use orchstate::{Error, Phase, State, Timestamp};

use crate::populate::{SILENT, SYNC};
use crate::samples::read;
use crate::tables::builder;

fn opened(sample: &str, time: Timestamp) -> Result<(State, ManualClock), Error> {
    let clock = ManualClock::new();
    clock.set(time);
    let builder = (builder().queue(SYNC)).on_deadline(SILENT, |_, _| Ok(()));
    let state = clock.install(builder).build()?;
    state.restore(&*read(sample))?;
    Ok((state, clock))
}

/// The seconds left to the lease, the claim, the backoff, the delay and the two deadlines.
fn seconds_left(state: &State) -> Result<[Option<u64>; 6], Error> {
    let view = state.snapshot();
    view.check_invariants().unwrap();
    let until = |key: &str| Ok::<_, Error>(view.queued(SYNC, key)?.and_then(|it| it.until));
    let ends = [
        view.lease(&"db".parse()?).map(|lease| lease.expires()),
        until("claimed")?,
        until("failed")?,
        until("postponed")?,
        view.deadline(SILENT, &1)?,
        view.deadline(SILENT, &2)?,
    ];
    Ok(ends.map(|end| Some((end? - state.now()).as_secs())))
}

fn after_start(seconds: u64) -> Timestamp {
    "2020-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs(seconds)
}

#[test]
fn the_time_of_format_2_starts_at_the_latest_that_it_stores() -> Result<(), Error> {
    let (state, _) = opened("format2/periods.bin", after_start(90))?;
    let left = [40, 50, 10, 110, 10, 3510].map(Some);
    assert_eq!(seconds_left(&state)?, left);
    assert_eq!(state.transact(|tx| tx.expire())?, 0);
    assert_eq!(seconds_left(&state)?, left);
    Ok(())
}

#[test]
fn a_status_that_is_dated_in_the_future_shortens_no_lease() -> Result<(), Error> {
    let (state, _) = opened("format2/periods.bin", after_start(15))?;
    assert_eq!(seconds_left(&state)?[..2], [Some(50), Some(60)]);
    Ok(())
}

#[test]
fn a_long_upgrade_ends_backoffs_and_dates_and_evicts_nobody() -> Result<(), Error> {
    let (state, clock) = opened("format2/periods.bin", after_start(86_400))?;
    assert_eq!(state.transact(|tx| tx.expire())?, 3);
    let left = [Some(40), Some(50), None, None, Some(10), None];
    assert_eq!(seconds_left(&state)?, left);

    let phase = || Ok::<_, Error>(state.snapshot().stack_named("shop")?.state());
    clock.advance(Duration::from_secs(279));
    state.transact(|tx| tx.expire())?;
    let claimed = state.snapshot().queued(SYNC, "claimed")?.unwrap();
    assert_eq!((claimed.standing, claimed.failures), (Standing::Waiting, 1));
    assert_eq!(seconds_left(&state)?, [None; 6]);
    assert_eq!(phase()?, Phase::CREATE_IN_PROGRESS);
    clock.advance(Duration::from_secs(1));
    state.transact(|tx| tx.expire())?;
    assert_eq!(phase()?, Phase::CREATE_FAILED);
    Ok(())
}

#[test]
fn format_1_keeps_the_ends_of_its_leases() -> Result<(), Error> {
    let time = Timestamp::UNIX_EPOCH + Duration::from_secs(29);
    let (state, clock) = opened("format1/image.bin", time)?;
    let db = "db".parse()?;
    assert!(state.transact(|tx| Ok(tx.lease(&db)))?.is_some());
    clock.advance(Duration::from_secs(1));
    assert!(state.transact(|tx| Ok(tx.lease(&db)))?.is_none());
    Ok(())
}
