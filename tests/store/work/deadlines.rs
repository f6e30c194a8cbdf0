//! A host's own deadlines and counters.

use std::time::Duration;

use orchstate::work::{Deadline, WorkError};
use orchstate::{Error, StateBuilder};

use serde::{Deserialize, Serialize};

use super::host::{Host, SYNC, seconds};
use crate::tables::{Item, Note, builder, item, note, quiet_panic};

const SILENT: Deadline<u16> = Deadline::new("silent");
const OTHER: Deadline<u16> = Deadline::new("other");

fn enqueuing() -> StateBuilder {
    (builder().queue(SYNC))
        .on_deadline(SILENT, |tx, key| tx.enqueue(SYNC, key))
        .on_deadline(OTHER, |tx, key| tx.enqueue(SYNC, key))
}

#[test]
fn deadlines_are_set_moved_and_cleared_and_come_in_the_order_of_their_times() {
    let host = Host::new(enqueuing());
    host.ok(|tx| {
        (1..=3).try_for_each(|key| tx.set_deadline(SILENT, key, seconds(10)))?;
        tx.set_deadline_at(OTHER, 4, tx.now() + seconds(12))?;
        tx.set_deadline(OTHER, 5, Duration::MAX)
    });
    host.advance(seconds(9));
    host.ok(|tx| {
        tx.set_deadline(SILENT, 1, seconds(10))
            .and_then(|()| tx.clear_deadline(SILENT, 2))
    });
    assert_eq!((host.expire(), host.next_deadline()), (0, Some(seconds(1))));
    assert_eq!(
        host.state.snapshot().deadline(SILENT, &1),
        Ok(Some(host.state.now() + seconds(10)))
    );
    let host = host.restarted(enqueuing()).unwrap();
    host.advance(seconds(10));
    assert_eq!((host.expire(), host.expire()), (3, 0));
    assert_eq!(host.claimed_keys(), [3, 4, 1]);
}

#[test]
fn a_clock_that_is_set_back_moves_a_time_of_day_and_no_time_to_live() {
    let host = Host::new(enqueuing());
    host.ok(|tx| tx.set_deadline(SILENT, 1, seconds(60)));
    host.ok(|tx| tx.set_deadline_at(SILENT, 2, tx.now() + seconds(60)));
    host.set_back(seconds(3600));
    host.expire();
    host.advance(seconds(60));
    assert_eq!(
        (host.expire(), host.next_deadline()),
        (1, Some(seconds(3600)))
    );
}

#[test]
fn a_handler_may_set_its_own_deadline_again_and_clear_one_that_is_due() {
    let host = Host::new(builder().on_deadline(SILENT, |tx, key| {
        tx.clear_deadline(SILENT, key + 1)?;
        tx.set_deadline(SILENT, key, Duration::ZERO)
    }));
    host.ok(|tx| (1..=3).try_for_each(|key| tx.set_deadline(SILENT, key, Duration::ZERO)));
    assert_eq!((host.expire(), host.expire()), (2, 2));
}

#[test]
fn a_deadline_whose_handler_fails_in_any_way_is_parked_and_the_rest_commit() {
    let failing = builder().on_deadline(SILENT, |tx, key| {
        tx.put(item(key, 0))?;
        match key {
            1 => Err(WorkError::refused("no such node").into()),
            2 => quiet_panic(),
            3 => tx.expire().map(drop),
            _ => Ok(()),
        }
    });
    let failing = failing.on_change::<Item>(|tx, change| match change.key {
        4 => Err(WorkError::refused("item 4 is in use").into()),
        _ => tx.insert(note(*change.key, "once")),
    });
    let host = Host::new(enqueuing());
    host.ok(|tx| (0..6).try_for_each(|key| tx.set_deadline(SILENT, key, Duration::ZERO)));
    host.ok(|tx| tx.set_deadline(OTHER, 9, Duration::ZERO));
    let host = host.restarted(failing).unwrap();
    assert_eq!((host.expire(), host.next_deadline()), (7, None));

    let view = host.state.snapshot();
    assert!(view.rows::<Item>().map(|it| it.id).eq([0, 5]) && view.count::<Note>() == 2);
    let parked = view
        .parked_deadlines()
        .map(|it| format!("{} {:?}: {}", it.name(), it.key(SILENT), it.reason()));
    assert_eq!(
        Vec::from_iter(parked),
        [
            "other None: it has no handler",
            "silent Some(1): no such node",
            "silent Some(2): its handler panicked",
            "silent Some(3): cannot expire: it was called from `on_change` or the handler of a deadline",
            "silent Some(4): item 4 is in use",
        ]
    );
    host.ok(|tx| {
        tx.clear_deadline(OTHER, 9)
            .and_then(|()| tx.set_deadline(SILENT, 1, seconds(1)))
    });
    assert_eq!(host.state.snapshot().parked_deadlines().count(), 3);
}

#[test]
fn an_expire_that_is_taken_back_loses_no_call_of_on_change_and_invents_none() {
    let builder = builder().on_deadline(SILENT, |tx, key| tx.put(item(key, 0)));
    let host = Host::new(builder.on_change::<Item>(|tx, change| tx.insert(note(*change.key, ""))));
    host.ok(|tx| {
        tx.put(item(1, 0))?;
        tx.set_deadline(SILENT, 2, Duration::ZERO)?;
        let undone =
            tx.atomically(|tx| tx.expire().and::<()>(Err(WorkError::refused("no").into())));
        undone.or(Ok::<_, Error>(()))
    });
    assert!(host.state.snapshot().rows::<Note>().map(|it| it.id).eq([1]));
}

#[test]
fn a_deadline_with_no_handler_or_with_two_is_refused() {
    assert_eq!(
        Host::new(builder()).refusal(|tx| tx.set_deadline(SILENT, 1, seconds(1))),
        r#"cannot use deadline "silent": `StateBuilder::on_deadline` gave it no handler for keys of type u16"#
    );
    let twice = enqueuing().on_deadline(SILENT, |_, _| Ok(())).build();
    assert!(
        twice
            .unwrap_err()
            .to_string()
            .ends_with("is declared twice")
    );
}

#[test]
fn counters_leave_no_gap_survive_a_restart_and_share_no_name_with_the_crate() {
    let host = Host::with(SYNC);
    host.enqueue([1]);
    drop(host.claim_one());
    assert_eq!(host.state.begin().unwrap().next_id("jobs"), Ok(0));
    assert_eq!(
        host.ok(|tx| Ok([tx.next_id("jobs")?, tx.next_id("orchstate.claims")?])),
        [0, 0]
    );
    assert_eq!(
        host.restarted(builder())
            .unwrap()
            .ok(|tx| tx.next_id("jobs")),
        1
    );
}

#[test]
fn a_deadline_whose_handler_writes_a_row_that_cannot_be_stored_is_parked() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Lossy {
        id: u16,
        #[serde(skip)]
        lost: bool,
    }
    crate::record!(Lossy, "lossy", id: u16);

    let host = Host::new(builder().table::<Lossy>().on_deadline(SILENT, |tx, id| {
        tx.insert(Lossy { id, lost: id == 1 })?;
        tx.update(&id, |row: &mut Lossy| row.lost |= id == 2)
    }));
    host.ok(|tx| (0..4).try_for_each(|key| tx.set_deadline(SILENT, key, Duration::ZERO)));
    assert_eq!(host.expire(), 4);
    let view = host.state.snapshot();
    assert!(view.rows::<Lossy>().map(|row| row.id).eq([0, 3]));
    let parked = Vec::from_iter(view.parked_deadlines());
    assert!(
        parked
            .iter()
            .map(|parked| parked.key(SILENT))
            .eq([Some(1), Some(2)])
    );
    assert!(parked[0].reason().contains("skipped field"), "{parked:?}");
}

#[test]
fn a_deadline_whose_keys_have_another_type_now_is_not_loaded() {
    let host = Host::new(enqueuing());
    host.ok(|tx| tx.set_deadline(SILENT, 1, seconds(1)));
    let retyped = builder().on_deadline(Deadline::<String>::new("silent"), |_, _| Ok(()));
    let refusal = host.restarted(retyped).err().unwrap().to_string();
    assert!(
        refusal.contains(r#"the type that deadline "silent" now has"#),
        "{refusal}"
    );
}
