//! Three releases of one program, whose tables change from each to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::migration::{Migration, SchemaVersion};
use orchstate::store::RecoveryError;
use orchstate::testing::{Crash, Journal, Tear};
use orchstate::{ChangeSet, EncodingError, Error, State, StateBuilder, StoreError, Transaction};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::recorder::{refusal, to_bytes};
use crate::tables::{Item, Note, image, item, next, note, put, started};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct NodeV0 {
    id: u16,
    address: String,
}
record!(NodeV0, "nodes", id: u16);

/// It has the address in two fields, and another key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct NodeV1 {
    host: String,
    port: u16,
}
record!(NodeV1, "nodes", host: String);

/// It is in a table of another name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Server {
    host: String,
    port: u16,
}
record!(Server, "servers", host: String);

fn version(number: u32) -> SchemaVersion {
    SchemaVersion::new(number)
}

fn split(old: &NodeV0) -> NodeV1 {
    let (host, port) = old.address.split_once(':').unwrap();
    let (host, port) = (host.into(), port.parse().unwrap());
    NodeV1 { host, port }
}

fn first() -> Migration {
    Migration::new(1).convert(split)
}

fn second() -> Migration {
    let rename = |old: &NodeV1| server(&old.host, old.port);
    Migration::new(2).convert(rename).drop_table::<Note>()
}

fn release(number: u32) -> StateBuilder {
    let builder = State::builder().table::<Item>();
    match number {
        0 => builder.table::<NodeV0>().table::<Note>(),
        1 => (builder.table::<NodeV1>().table::<Note>()).migration(first()),
        _ => (builder.table::<Server>().migration(first())).migration(second()),
    }
}

fn node(id: u16, address: &str) -> NodeV0 {
    let address = address.into();
    NodeV0 { id, address }
}

fn server(host: &str, port: u16) -> Server {
    let host = host.into();
    Server { host, port }
}

fn servers(state: &State) -> Vec<Server> {
    let view = state.snapshot();
    view.rows::<Server>()
        .map(|row| Server::clone(row))
        .collect()
}

/// What release 0 leaves: an image, and four commits after it.
fn old_data() -> (Journal, State) {
    let journal = Journal::new();
    let state = journal.open(release(0)).unwrap();
    put(&state, node(1, "a:80"));
    put(&state, node(2, "gone:1"));
    put(&state, note(1, "to be dropped"));
    journal.checkpoint(&state.snapshot()).unwrap();
    put(&state, node(3, "b:443"));
    put(&state, item(1, 7));
    state.transact(|tx| tx.remove::<NodeV0>(&2)).unwrap();
    put(&state, node(1, "a:8080"));
    (journal, state)
}

fn loaded(builder: StateBuilder, old: &State) -> State {
    let state = builder.build().unwrap();
    state.restore(&*image(old)).unwrap();
    state
}

type Work = fn(&mut Transaction<'_>) -> Result<(), Error>;

fn proposal(state: &State, work: Work) -> ChangeSet {
    state.prepare(work).unwrap().1.unwrap()
}

#[test]
fn an_image_and_a_journal_of_old_commits_are_migrated_in_one_commit_and_only_once() {
    let (journal, old) = old_data();
    for _restart in 0..2 {
        let state = journal.open(release(2)).unwrap();
        let view = state.snapshot();
        assert_eq!(servers(&state), [server("a", 8080), server("b", 443)]);
        assert_eq!(view.revision().get(), old.snapshot().revision().get() + 1);
        assert_eq!(view.data_version(), version(2));
        assert_eq!(view.get::<Item>(&1), old.snapshot().get::<Item>(&1));
        let retired = [
            view.count::<NodeV0>(),
            view.count::<NodeV1>(),
            view.count::<Note>(),
        ];
        assert_eq!(retired, [0; 3]);
        journal.check_kept(&view, release(2)).unwrap();
    }
}

#[test]
fn a_journal_with_the_commits_of_every_release_recovers() {
    let (journal, _) = old_data();
    put(&journal.open(release(1)).unwrap(), split(&node(0, "c:22")));
    put(&journal.open(release(2)).unwrap(), server("d", 23));
    for moment in journal.moments() {
        let state = moment.open(release(2)).unwrap();
        moment.check_kept(&state.snapshot(), release(2)).unwrap();
        assert!(state.snapshot().get::<Server>("a").is_some());
    }
    assert_eq!(servers(&journal.open(release(2)).unwrap()).len(), 4);
}

#[test]
fn a_crash_in_the_commit_of_a_migration_leaves_data_that_either_release_opens() {
    let ((journal, old), tear) = (old_data(), Tear::Part(200));
    journal.crash(Crash { after: 0, tear });
    assert!(journal.open(release(2)).is_err());
    assert!(image(&journal.open(release(0)).unwrap()) == image(&old));
    assert_eq!(servers(&journal.open(release(2)).unwrap()).len(), 2);
}

#[test]
fn a_migration_that_fails_takes_the_earlier_ones_back_with_it() {
    let (_, old) = old_data();
    let clashing = Migration::new(2).convert(|_: &NodeV1| server("same", 0));
    let builder = State::builder().table::<Item>().table::<Server>();
    let state = loaded(
        builder
            .migration(clashing.drop_table::<Note>())
            .migration(first()),
        &old,
    );
    let error = refusal(&state, |state| state.transact(|tx| tx.migrate()));
    assert_eq!(
        error.to_string(),
        r#"cannot migrate to schema version 2: cannot insert row "same" into table "servers": it already exists"#
    );

    let ignored = refusal(&state, |state| {
        state.transact(|tx| {
            assert!(tx.migrate().is_err());
            assert_eq!((tx.count::<NodeV0>(), tx.count::<NodeV1>()), (2, 0));
            Ok(())
        })
    });
    assert!(matches!(
        ignored,
        Error::Store(StoreError::NeedsMigration { .. })
    ));
}

#[test]
fn data_that_needs_a_migration_takes_no_other_transaction() {
    let state = loaded(release(2), &old_data().1);
    let (data, program) = (version(0), version(2));
    let expected = Error::from(StoreError::NeedsMigration { data, program });
    let attempts: [Work; 5] = [
        |_| Ok(()),
        |_| Err(StoreError::Closed.into()),
        |tx| tx.put(server("a", 1)),
        |tx| tx.put(item(2, 0)),
        |tx| tx.next_id("jobs").map(drop),
    ];
    for attempt in attempts {
        assert_eq!(refusal(&state, |state| state.transact(attempt)), expected);
        assert_eq!(refusal(&state, |state| state.prepare(attempt)), expected);
    }
    assert!(state.snapshot().needs_migration());
}

#[test]
fn a_program_that_is_older_than_its_data_names_both_versions() {
    let (journal, _) = old_data();
    let new = journal.open(release(2)).unwrap();
    for number in [0, 1] {
        let (data, program) = (version(2), version(number));
        let expected = EncodingError::NewerSchema { data, program };
        let state = release(number).build().unwrap();
        assert_eq!(
            refusal(&state, |state| state.restore(&*image(&new))),
            expected.clone().into()
        );
        let error = journal.open(release(number)).unwrap_err();
        assert!(
            matches!(error, Error::Recovery(RecoveryError::Journal { cause, .. }) if cause == expected)
        );
    }
}

#[test]
fn a_program_can_forget_its_early_migrations_and_then_refuses_data_that_needs_them() {
    let forgetful = || (State::builder().table::<Item>().table::<Server>()).migration(second());
    let ((journal, old), state) = (old_data(), forgetful().build().unwrap());
    let (data, oldest) = (version(0), version(1));
    let error = refusal(&state, |state| state.restore(&*image(&old)));
    assert_eq!(error, EncodingError::OlderSchema { data, oldest }.into());

    let between = journal.open(release(1)).unwrap();
    journal.checkpoint(&between.snapshot()).unwrap();
    assert_eq!(servers(&journal.open(forgetful()).unwrap()).len(), 2);
}

#[test]
fn a_new_state_starts_at_its_programs_version_and_runs_no_migration() {
    let builder = || release(2).migration(Migration::new(3).run(|_| panic!("it has no old data")));
    let journal = Journal::new();
    let state = journal.open(builder()).unwrap();
    assert_eq!(state.snapshot().revision().get(), 0);
    let mut watcher = started(state.watch_all());
    put(&state, server("a", 1));
    assert!(!next(&mut watcher).is_snapshot());
    let reopened = journal.open(builder()).unwrap();
    assert_eq!(reopened.snapshot().data_version(), version(3));
    assert!(image(&reopened) == image(&state));
}

#[test]
fn an_upgraded_follower_keeps_old_data_whole_until_its_leader_migrates() {
    let leader = loaded(release(0).replica(), &old_data().1);
    let follower = loaded(release(2).replica(), &leader);
    let changes = proposal(&leader, |tx| tx.put(node(4, "c:22")));
    for replica in [&leader, &follower] {
        replica.apply(&changes).unwrap();
    }
    assert!(image(&follower) == image(&leader));

    // The next leader has only the first of the follower's migrations.
    let (between, mut outbox) = release(1).replica().build_with_outbox().unwrap();
    between.restore(&*image(&follower)).unwrap();
    let migrated = between.stage(|tx| tx.migrate()).unwrap();
    let later = between.stage(|tx| tx.remove::<NodeV1>("b")).unwrap();
    let batch = outbox.recv().unwrap();
    let refused = refusal(&leader, |leader| leader.apply(batch.iter().next().unwrap()));
    assert!(matches!(
        refused,
        Error::Encoding(EncodingError::NewerSchema { .. })
    ));
    for changes in &batch {
        between.apply(changes).unwrap();
        follower.apply(changes).unwrap();
    }
    batch.confirm();
    assert!(migrated.wait().is_ok() && later.wait().unwrap().is_some());
    assert!(image(&follower) == image(&between));

    follower
        .apply(&proposal(&follower, |tx| tx.migrate()))
        .unwrap();
    assert_eq!(servers(&follower), [server("a", 8080), server("c", 22)]);
}

#[test]
fn watchers_start_over_from_a_migration() {
    let (_, old) = old_data();
    let [leader, follower] = [(); 2].map(|()| loaded(release(1), &old));
    let mut watcher = started(follower.watch_all());
    follower
        .apply(&proposal(&leader, |tx| tx.migrate()))
        .unwrap();
    assert!(next(&mut watcher).is_snapshot());

    // A client of the old program has rows under keys that no change will ever remove.
    let mut resumed = follower.watch_all().resume(old.snapshot().position());
    assert!(next(&mut resumed).is_snapshot());
    put(&follower, item(2, 0));
    assert!(!next(&mut watcher).is_snapshot());
}

#[test]
fn on_change_does_not_take_converted_rows_for_new_ones() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let builder = release(2).on_change::<Server>(move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    let state = loaded(builder, &old_data().1);
    (state.transact(|tx| tx.migrate().and_then(|()| tx.put(server("c", 1))))).unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[test]
fn a_backup_of_an_older_release_is_migrated_as_it_is_restored() {
    let state = release(2).build().unwrap();
    state.restore_backup(&*image(&old_data().1)).unwrap();
    assert_eq!(servers(&loaded(release(2), &state)).len(), 2);
    put(&state, server("c", 1));
}

#[test]
fn a_type_of_another_version_cannot_be_written() {
    let is_refused = |error| matches!(error, Error::Store(StoreError::OtherVersion { .. }));
    let state = release(1).build().unwrap();
    assert!(is_refused(
        state.transact(|tx| tx.put(node(1, "a:1"))).unwrap_err()
    ));

    let early = Migration::new(1).run(|tx| tx.put(split(&node(1, "a:1"))));
    let builder = State::builder()
        .table::<Item>()
        .table::<Note>()
        .table::<NodeV1>();
    let builder = builder
        .migration(early)
        .migration(Migration::new(2).convert(split));
    let error = loaded(builder, &old_data().1).transact(|tx| tx.migrate());
    assert!(matches!(error, Err(Error::Migration { cause, .. }) if is_refused((*cause).clone())));
}

#[test]
fn a_migration_that_reads_a_type_of_another_version_fails_and_drops_nothing() {
    let copy_from_wrong_type = Migration::new(2).drop_table::<NodeV1>().run(|tx| {
        let nodes = Vec::from_iter(tx.rows::<NodeV0>().map(|node| split(node)));
        (nodes.iter()).try_for_each(|node| tx.insert(server(&node.host, node.port)))
    });
    let builder = State::builder()
        .table::<Item>()
        .table::<Note>()
        .table::<Server>();
    let builder = builder.migration(first()).migration(copy_from_wrong_type);
    let state = loaded(builder, &old_data().1);
    let error = state.transact(|tx| tx.migrate()).unwrap_err().to_string();
    assert!(
        error.contains("NodeV0") && error.contains("version 2 has no such type"),
        "{error}"
    );
    assert_eq!(state.snapshot().count::<NodeV0>(), 2);

    let unregistered = first().run(|tx| tx.put(item(9, tx.count::<Server>() as _)));
    let builder = State::builder()
        .table::<Item>()
        .table::<Note>()
        .table::<NodeV1>();
    let state = loaded(builder.migration(unregistered), &old_data().1);
    let error = state.transact(|tx| tx.migrate()).unwrap_err().to_string();
    assert!(error.contains("Server"), "{error}");
}

#[test]
fn a_migration_that_reads_the_table_that_a_later_one_renames_to_fails() {
    let too_early = first().run(|tx| tx.put(item(9, tx.count::<Server>() as _)));
    let builder = State::builder().table::<Item>().table::<Server>();
    let builder = builder.migration(too_early).migration(second());
    let state = loaded(builder, &old_data().1);
    let error = state.transact(|tx| tx.migrate()).unwrap_err().to_string();
    assert!(
        error.contains("Server") && error.contains("version 1 has no such type"),
        "{error}"
    );
}

#[test]
fn migrations_that_do_not_fit_together_are_refused_when_the_state_is_built() {
    let next = || Migration::new(3);
    for (migration, reason) in [
        (Migration::new(0), "one more than 0"),
        (Migration::new(2), "one more than 2"),
        (Migration::new(4), "one more than 2"),
        (next().drop_table::<Item>(), "registered or retired already"),
        (next().drop_table::<Note>(), "registered or retired already"),
        (
            next().convert(|_: &crate::tables::Password| note(1, "")),
            "not the type of table \"notes\"",
        ),
    ] {
        let error = release(2).migration(migration).build().unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_dump_does_not_read_a_row_as_a_type_of_another_version() {
    let (journal, _) = old_data();
    let state = release(1).build().unwrap();
    let bytes = to_bytes(&journal.commits());
    let row = state.inspect(&*bytes).next().unwrap().unwrap();
    assert_eq!(serde_json::json!(row)["record"]["address"], "b:443");
}
