//! Timestamps, and a transaction's time.

use std::time::Duration;

use orchstate::{State, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record;

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn a_time_is_read_in_any_zone_and_printed_in_utc() {
    for (text, utc) in [
        ("2020-01-01T00:00:00Z", "2020-01-01T00:00:00Z"),
        ("2020-01-01 00:00:00.5Z", "2020-01-01T00:00:00.500000000Z"),
        ("2020-01-01t00:00:00z", "2020-01-01T00:00:00Z"),
        ("2020-01-01T00:00:00+00:00", "2020-01-01T00:00:00Z"),
        ("2020-01-01T00:00:00+05:30", "2019-12-31T18:30:00Z"),
        (
            "2020-01-01T00:00:00.25-08:00",
            "2020-01-01T08:00:00.250000000Z",
        ),
    ] {
        assert_eq!(at(text).to_string(), utc);
        assert_eq!(Timestamp::deserialize(json!(text)).unwrap(), at(utc));
    }
}

#[test]
fn anything_else_is_refused_by_name() {
    for text in [
        "",
        "2020-01-01",
        "2020-01-01T00:00:00",
        "2020-01-01T00:00:00ZjunkZ",
        "2020-01-01T00:00:00Z+00:00",
        "2020-01-01T00:00:00.Z",
        "2020-01-01T00:00:00.1+junk+00:00",
        "2020-01-01T00:00:00+24:00",
        "2020-01-01T00:00:00+1:00",
        "2020-01-01T00:00:0éZ",
        "2020-02-30T00:00:00Z",
        "1970-01-01T00:00:00+00:01",
        "2600-01-01T00:00:00Z",
    ] {
        let error = text.parse::<Timestamp>().expect_err(text).to_string();
        assert!(error.starts_with(&format!("cannot read {text:?} as a time")));
        assert!(Timestamp::deserialize(json!(text)).is_err());
    }
}

#[test]
fn arithmetic_stops_at_the_ends() {
    let (noon, hour) = (at("2020-01-01T12:00:00Z"), Duration::from_secs(3600));
    assert_eq!(noon - hour, at("2020-01-01T11:00:00Z"));
    assert_eq!(
        [noon - (noon - hour), noon - (noon + hour)],
        [hour, Duration::ZERO]
    );
    assert_eq!(noon - Duration::MAX, Timestamp::UNIX_EPOCH);
    let mut last = noon;
    last += Duration::MAX;
    assert_eq!(at(&last.to_string()), last + hour);
    last -= hour;
    assert_eq!(noon + Duration::MAX - last, hour);
}

#[test]
fn the_time_can_be_read_in_the_arguments_of_a_write() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Node {
        id: u8,
        expires: Timestamp,
    }
    record!(Node, "nodes", id: u8);

    let clock = || at("2020-01-01T00:00:00Z");
    let state = State::builder()
        .table::<Node>()
        .clock(clock)
        .build()
        .unwrap();
    state
        .transact(|tx| {
            tx.put(Node {
                id: 0,
                expires: tx.now(),
            })
        })
        .unwrap();
    assert_eq!(state.snapshot().get::<Node>(&0).unwrap().expires, clock());
}
