//! Watchers that lend their changes. The contract's checkers cover them too.

use std::time::Duration;

use orchstate::{Error, StoreError, WatchError, Watcher};

use crate::tables::{Item, Note, image, item, next, put, started, state};

#[test]
fn only_a_watcher_of_one_table_takes_its_type() -> Result<(), Error> {
    let state = state();
    for (watcher, tables) in [
        (state.watch_table::<Note>()?, vec!["notes"]),
        (
            state.watch_tables(["items", "notes"])?,
            vec!["items", "notes"],
        ),
        (state.watch_together([])?, vec![]),
    ] {
        assert!(matches!(
            watcher.typed::<Item>(),
            Err(Error::Store(StoreError::WrongWatcherType { table: "items", watched })) if watched == tables
        ));
    }
    Ok(())
}

#[test]
fn each_way_of_reading_lends_every_change_once_with_its_position() -> Result<(), Error> {
    let state = state();
    let mut typed = started(state.watch_table::<Item>()?).typed::<Item>()?;
    let mut owned = started(state.watch_table::<Item>()?);
    for value in 0..200 {
        put(&state, item(0, value));
        let lent = match value % 4 {
            0 => typed.try_recv()?.unwrap(),
            1 => typed.recv()?,
            2 => typed.recv_timeout(Duration::ZERO)?.unwrap(),
            _ => futures::executor::block_on(typed.recv_async())?,
        };
        let event = next(&mut owned);
        assert!(!lent.is_snapshot() && lent.iter().eq(event.rows::<Item>()));
        assert_eq!(lent.position().to_string(), event.position().to_string());
    }
    put(&state, item(1, 0));
    assert_eq!(next(&mut Watcher::from(typed)).iter().count(), 1);
    Ok(())
}

#[test]
fn a_watcher_that_keeps_up_still_hears_of_a_restore_a_stop_and_the_end() -> Result<(), Error> {
    let state = state();
    let backup = image(&state);
    let watch = || started(state.watch_table::<Item>().unwrap()).typed::<Item>();
    let (mut stopped, mut other) = (watch()?, watch()?);
    for value in 0..3 {
        put(&state, item(0, value));
        assert_eq!(stopped.recv()?.revision(), other.recv()?.revision());
    }
    stopped.stopper().stop();
    put(&state, item(0, 9));
    assert_eq!(stopped.try_recv().err(), Some(WatchError::Stopped));
    state.restore(&*backup)?;
    drop(state);
    assert!(other.recv()?.is_snapshot());
    assert_eq!(other.recv().err(), Some(WatchError::Closed));
    Ok(())
}

#[test]
fn a_task_that_reads_one_can_be_spawned() -> Result<(), Error> {
    let state = state();
    let mut items = state.watch_table::<Item>()?.typed::<Item>()?;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(async move {
        loop {
            for change in items.recv_async().await.unwrap() {
                tokio::task::yield_now().await;
                if *change.key == 7 {
                    return change.revision.get();
                }
            }
        }
    });
    put(&state, item(7, 0));
    assert_eq!(runtime.block_on(task).unwrap(), 1);
    Ok(())
}
