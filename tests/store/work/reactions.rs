//! `on_change`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use orchstate::work::WorkError;
use orchstate::{Error, State, StateBuilder, Transaction};
use parking_lot::Mutex;

use super::host::{Host, SYNC};
use crate::tables::{self, Item, Note, builder, item, note, put, quiet_panic};

type Calls = Arc<Mutex<Vec<String>>>;

fn recording(calls: &Calls) -> StateBuilder {
    let calls = Arc::clone(calls);
    builder().on_change::<Item>(move |tx, change| {
        assert_eq!(change.revision.get(), tx.revision().get() + 1);
        assert_eq!(tx.get::<Item>(change.key).as_ref(), change.new);
        let [old, new] = [change.old, change.new].map(|row| row.map(|row| row.value));
        calls.lock().push(format!("{} {old:?} {new:?}", change.key));
        Ok(())
    })
}

#[test]
fn it_runs_once_for_each_net_change_in_key_order() {
    let calls = Calls::default();
    let host = Host::new(recording(&calls));
    host.ok(|tx| (1..=3).try_for_each(|id| tx.put(item(id, 0))));
    calls.lock().clear();
    host.ok(|tx| {
        tx.remove::<Item>(&3)?;
        (1..=300).try_for_each(|value| tx.put(item(1, value)))?;
        [item(2, 5), item(2, 0), item(4, 0)]
            .into_iter()
            .try_for_each(|it| tx.put(it))?;
        tx.remove::<Item>(&4)?;
        let undone = tx.atomically(|tx| tx.put(item(5, 0)).and_then(|()| tx.insert(item(1, 0))));
        assert!(undone.is_err());
        tx.put(note(1, "another table"))
    });
    assert_eq!(*calls.lock(), ["1 Some(0) Some(300)", "3 Some(0) None"]);
}

#[tokio::test]
async fn it_runs_however_a_transaction_commits_and_never_on_a_replay() {
    let calls = Calls::default();
    let state = recording(&calls).build().unwrap();
    let mut tx = state.begin().unwrap();
    tx.put(item(1, 0)).and_then(|()| tx.commit()).unwrap();
    state
        .stage(|tx| tx.put(item(2, 0)))
        .unwrap()
        .wait()
        .unwrap();
    state.transact_async(|tx| tx.put(item(3, 0))).await.unwrap();
    let ((), changes) = state.prepare(|tx| tx.put(item(4, 0))).unwrap();
    assert_eq!(calls.lock().len(), 4);
    state.apply(&changes.unwrap()).unwrap();
    state.restore(&*tables::image(&state)).unwrap();
    put(&state, note(1, ""));
    assert_eq!(calls.lock().len(), 4);
}

#[test]
fn its_writes_are_in_the_same_commit_and_cause_further_calls() {
    let builder = (builder().queue(SYNC))
        .on_change::<Note>(|tx, change| tx.enqueue(SYNC, *change.key))
        .on_change::<Item>(|tx, change| tx.put(note(*change.key, "first")))
        .on_change::<Item>(|tx, change| {
            tx.update(change.key, |note: &mut Note| note.text += " second")
        });
    let host = Host::new(builder);
    let ((), revision) = host
        .state
        .transact_with_revision(|tx| tx.put(item(7, 0)))
        .unwrap();
    let note = host.state.snapshot().get::<Note>(&7).unwrap();
    assert_eq!((note.text.as_str(), revision.get()), ("first second", 1));
    assert_eq!(host.claimed_keys(), [7]);
}

#[test]
fn a_call_sees_what_earlier_calls_of_its_round_have_written() {
    let calls = Calls::default();
    let host = Host::new(
        recording(&calls)
            .on_change::<Item>(|tx, change| tx.remove::<Item>(&(change.key + 1)).map(drop)),
    );
    host.ok(|tx| (1..=3).try_for_each(|id| tx.put(item(id, 0))));
    assert_eq!(*calls.lock(), ["1 None Some(0)", "3 None Some(0)"]);
}

#[test]
fn its_error_or_panic_aborts_the_transaction_and_leaves_the_state_usable() {
    let state = builder().on_change::<Item>(|tx, change| {
        tx.put(note(*change.key, "half"))?;
        match change.key {
            1 => Err(WorkError::refused("no item 1").into()),
            2 => quiet_panic(),
            3 => tx.expire().map(drop),
            _ => Ok(()),
        }
    });
    let state = state.build().unwrap();
    let write = |id| state.transact(|tx| tx.put(item(0, 0)).and_then(|()| tx.put(item(id, 0))));
    assert_eq!(write(1).unwrap_err().to_string(), "no item 1");
    assert!(catch_unwind(AssertUnwindSafe(|| write(2))).is_err());
    assert_eq!(write(3), Err(WorkError::NestedExpire.into()));
    assert_eq!(state.snapshot().revision().get(), 0);
    assert_eq!((write(4), state.snapshot().count::<Note>()), (Ok(()), 2));
}

#[test]
fn a_chain_that_never_ends_is_refused_with_the_names_of_its_tables() {
    let bump = |tx: &mut Transaction<'_>| tx.update(&0, |item: &mut Item| item.value += 1);
    let state = (builder().on_change::<tables::Password>(|tx, _| tx.put(item(0, 0))))
        .on_change::<Item>(|tx, change| tx.put(note(0, &change.new.unwrap().value.to_string())))
        .on_change::<Note>(move |tx, _| bump(tx));
    let (state, text) = (state.build().unwrap(), String::new());
    let error = state.transact(|tx| tx.put(tables::Password { id: 0, text }));
    assert_eq!(
        error.unwrap_err().to_string(),
        r#"cannot commit: `on_change` keeps writing to the tables ["items", "notes"], past the limit of 1000 rounds"#
    );
    assert_eq!(state.snapshot().revision().get(), 0);
}

#[test]
fn a_cascade_through_stored_rows_may_be_of_any_depth() {
    let host = Host::new(builder().on_change::<Item>(|tx, change| match change.new {
        Some(_) => Ok(()),
        None => tx.remove::<Item>(&(change.key + 1)).map(drop),
    }));
    host.ok(|tx| (0..5000).try_for_each(|id| tx.put(item(id, 0))));
    host.ok(|tx| tx.remove::<Item>(&0));
    assert_eq!(host.state.snapshot().count::<Item>(), 0);
}

#[test]
fn a_function_for_a_table_that_is_not_registered_is_refused() {
    let error = State::builder().on_change::<Item>(|_, _| Ok(())).build();
    assert!(matches!(
        error,
        Err(Error::Store(orchstate::StoreError::UnknownTable {
            table: "items"
        }))
    ));
}

#[test]
#[cfg(feature = "fleet")]
fn a_host_removes_its_own_rows_with_a_unit() {
    let host = Host::new(builder().on_change::<orchstate::Unit>(|tx, change| {
        let id = change.key.number() as u16;
        match change.new {
            Some(_) => tx.put(item(id, 0)),
            None => tx.remove::<Item>(&id).map(drop),
        }
    }));
    let db = host.ok(|tx| tx.add_application(orchstate::ApplicationSpec::new("db")));
    host.ok(|tx| tx.add_unit(&db).and_then(|_| tx.add_unit(&db)));
    assert_eq!(host.state.snapshot().count::<Item>(), 2);
    host.ok(|tx| tx.destroy_application(&db));
    assert_eq!(host.state.snapshot().count::<Item>(), 0);
}
