//! `prepare` and `apply`: a change set takes effect on its parent, or not at all.

use orchstate::{ChangeSet, EncodingError, Error, Revision, State, StoreError};

use crate::frames;
use crate::recorder::{Recorder, encoding, refusal, replay};
use crate::tables::{self, Item, Note, Password, builder, item, next, note, put, started};

fn history(commits: u32) -> Vec<ChangeSet> {
    let host = Recorder::new(builder());
    (0..commits).for_each(|value| put(&host.state, item(1, value)));
    host.journal()
}

fn prepared(state: &State, text: &str) -> ChangeSet {
    let ((), changes) = state.prepare(|tx| tx.put(note(1, text))).unwrap();
    changes.unwrap()
}

#[track_caller]
fn refused(state: &State, changes: &ChangeSet) -> StoreError {
    match refusal(state, |state| state.apply(changes)) {
        Error::Store(error) => error,
        other => panic!("{other}"),
    }
}

#[test]
fn a_prepared_transaction_shows_only_once_it_is_applied() {
    let host = Recorder::new(builder());
    let mut watcher = started(host.state.watch_all());
    let changes = prepared(&host.state, "a");
    assert_eq!(changes.parent(), host.state.snapshot().position());
    assert_eq!(host.state.snapshot().count::<Note>(), 0);
    assert!(watcher.try_recv().unwrap().is_none());

    assert_eq!(host.state.apply(&changes), Ok(Revision::new(1)));
    assert_eq!(host.state.snapshot().get::<Note>(&1).unwrap().text, "a");
    assert_eq!(next(&mut watcher).position(), changes.position());
    assert_eq!(host.journal(), []);
    assert_eq!(
        host.state.prepare(|tx| tx.put(note(1, "a"))),
        Ok(((), None))
    );
}

#[test]
fn repeated_reordered_and_foreign_change_sets_are_told_apart() {
    let (ours, theirs, state) = (history(4), history(4), tables::state());
    state.apply(&ours[0]).unwrap();
    state.apply(&ours[1]).unwrap();
    let [first, current, third, fourth] = [1, 2, 3, 4].map(Revision::new);
    let stale = |revision| StoreError::Stale { revision, current };
    for (changes, expected) in [
        (&ours[1], StoreError::AlreadyApplied { revision: current }),
        (&ours[0], stale(first)),
        (&theirs[1], stale(current)),
        (&theirs[2], StoreError::Diverged { revision: third }),
        (
            &ours[3],
            StoreError::Gap {
                revision: fourth,
                current,
            },
        ),
    ] {
        assert_eq!(refused(&state, changes), expected);
    }
    assert_eq!(state.apply(&ours[2]), Ok(third));
}

#[test]
fn the_loser_of_two_equal_transactions_knows_that_it_lost() {
    let state = tables::state();
    let (winner, loser) = (prepared(&state, "same"), prepared(&state, "same"));
    state.apply(&winner).unwrap();
    assert!(matches!(refused(&state, &loser), StoreError::Stale { .. }));
}

#[test]
fn a_revision_that_is_reached_again_after_a_restore_is_another_position() {
    let state = builder().replica().build().unwrap();
    let empty = tables::image(&state);
    state.apply(&prepared(&state, "first")).unwrap();
    let delayed = prepared(&state, "late");
    state.restore(&*empty).unwrap();
    state.apply(&prepared(&state, "first")).unwrap();
    assert!(matches!(
        refused(&state, &delayed),
        StoreError::Diverged { .. }
    ));
}

#[test]
#[cfg(all(feature = "fleet", feature = "stack"))]
fn a_replica_takes_only_change_sets_and_reads_no_clock() {
    let builder = builder().replica().clock(|| panic!("the clock was read"));
    let replica = builder.build().unwrap();
    let error = refusal(&replica, |state| state.transact(|tx| tx.put(item(1, 1))));
    assert_eq!(error, StoreError::Replica.into());
    replay(&replica, &crate::samples::fresh().1).unwrap();
    replica.apply(&prepared(&replica, "mine")).unwrap();
    assert_eq!(replica.snapshot().get::<Note>(&1).unwrap().text, "mine");
}

#[test]
fn a_unique_value_can_move_between_rows_in_one_change_set() {
    let named = |id, name| Item {
        name,
        ..item(id, 0)
    };
    let host = Recorder::new(builder());
    put(&host.state, named(2, Some(7)));
    let hand_over = host.state.transact(|tx| {
        tx.put(named(2, None))?;
        tx.put(named(1, Some(7)))
    });
    hand_over.unwrap();
    let copy = tables::state();
    (host.journal().iter()).for_each(|changes| _ = copy.apply(changes).unwrap());
    let snapshot = copy.snapshot();
    let holders = snapshot.find(Item::BY_NAME, &7).unwrap();
    assert!(holders.map(|item| item.id).eq([1]));
}

#[test]
fn a_change_set_serializes_as_it_is_and_is_checked_on_the_way_in() {
    let changes = history(1).remove(0);
    let json = serde_json::to_string(&changes).unwrap();
    assert_eq!(serde_json::from_str::<ChangeSet>(&json).unwrap(), changes);
    let mut packed = rmp_serde::to_vec(&changes).unwrap();
    assert_eq!(
        rmp_serde::from_slice::<ChangeSet>(&packed).unwrap(),
        changes
    );
    *packed.last_mut().unwrap() ^= 1;
    let error = rmp_serde::from_slice::<ChangeSet>(&packed).unwrap_err();
    assert!(error.to_string().contains("corrupt"), "{error}");
}

#[test]
fn other_data_and_newer_formats_are_named() {
    let message = |bytes: &[u8]| ChangeSet::from_bytes(bytes).unwrap_err().to_string();
    let mut bytes = history(1)[0].as_bytes().to_vec();
    assert!(message(b"{}").ends_with("the data is not in this crate's format"));
    assert!(message(&tables::image(&tables::state())).ends_with("the data is an image"));
    assert!(message(&bytes.repeat(2)).ends_with("other bytes follow it"));
    let error = refusal(&tables::state(), |state| state.restore(&*bytes));
    assert!(error.to_string().ends_with("the data is a change set"));

    bytes[4] = 4;
    frames::seal(&mut bytes);
    let (version, supported) = (4, 3);
    let newer = EncodingError::NewerFormat { version, supported };
    assert_eq!(ChangeSet::from_bytes(&bytes), Err(newer.clone()));
    assert_eq!(
        encoding(refusal(&tables::state(), |state| state.restore(&*bytes))),
        newer
    );
}

#[test]
fn a_change_set_written_from_the_manual_applies() {
    let row = frames::row(1, &frames::pack(note(1, "by the book")));
    let state = tables::state();
    replay(&state, &frames::change_set("notes", 1, &row)).unwrap();
    assert_eq!(
        state.snapshot().get::<Note>(&1).unwrap().text,
        "by the book"
    );
}

#[test]
fn only_the_bytes_show_a_secret() {
    let text = "swordfish".into();
    let prepared = tables::state().prepare(|tx| tx.put(Password { id: 1, text }));
    let changes = prepared.unwrap().1.unwrap();
    assert!(String::from_utf8_lossy(changes.as_bytes()).contains("swordfish"));
    let shown = format!("{changes} {changes:?}");
    assert!(
        !shown.contains("swordfish") && !shown.contains("115, 119"),
        "{shown}"
    );
}

#[test]
fn a_position_from_one_replica_resumes_on_another() {
    let (journal, one, other) = (history(2), tables::state(), tables::state());
    one.apply(&journal[0]).unwrap();
    let position = next(&mut one.watch_all()).position();
    (journal.iter()).for_each(|changes| _ = other.apply(changes).unwrap());
    let event = next(&mut other.watch_all().resume(position));
    assert!(!event.is_snapshot());
    assert_eq!((event.revision().get(), event.iter().count()), (2, 1));
}
