//! One watcher of several selections, and positions that know their selection.

use orchstate::{ChangeKind, Error, State, StoreError, Watcher};

use crate::tables::{Item, Note, image, item, next, note, put, started, state};

fn in_group(id: u16, group: u8) -> Item {
    Item {
        group,
        ..item(id, 0)
    }
}

fn group(state: &State, group: u8) -> Watcher {
    state.watch_value(Item::BY_GROUP, &group).unwrap()
}

fn tenant(state: &State, number: u8) -> Watcher {
    let own_note = state.watch_key::<Note>(&number.into()).unwrap();
    (state.watch_together([group(state, number), own_note])).unwrap()
}

#[test]
fn a_tenant_gets_its_own_rows_of_a_commit_to_several_tables_as_one_event() -> Result<(), Error> {
    let state = state();
    let mut watcher = started(tenant(&state, 1));
    state.transact(|tx| {
        (0..3).try_for_each(|n| tx.put(in_group(10 + n, n as u8)).and(tx.put(note(n, "a"))))
    })?;
    let event = next(&mut watcher);
    let heard = event.iter().map(|it| format!("{} {:?}", it.table, it.key));
    assert!(heard.eq(["items 11", "notes 1"]));
    assert!(watcher.try_recv()?.is_none());
    Ok(())
}

#[test]
fn a_row_that_moves_between_two_parts_is_updated_and_never_removed() -> Result<(), Error> {
    let state = state();
    put(&state, in_group(1, 1));
    let mut watcher = started(state.watch_together([group(&state, 1), group(&state, 2)])?);
    (2..=3).for_each(|group| put(&state, in_group(1, group)));
    let kinds = Vec::from_iter(next(&mut watcher).iter().map(|change| change.kind()));
    assert_eq!(kinds, [ChangeKind::Updated, ChangeKind::Removed]);
    Ok(())
}

#[test]
fn a_position_of_another_selection_leads_to_a_snapshot_and_that_of_the_state_serves_any() {
    let state = state();
    put(&state, note(1, "a"));
    let selections: [fn(&State) -> Watcher; 8] = [
        |state| state.watch_tables(["items"]).unwrap(),
        |state| state.watch_tables(["items", "notes"]).unwrap(),
        |state| state.watch_key::<Item>(&1).unwrap(),
        |state| state.watch_value(Item::BY_TAG, &1).unwrap(),
        |state| state.watch_index(Item::BY_GROUP).unwrap(),
        |state| group(state, 1),
        |state| tenant(state, 1),
        |state| tenant(state, 2),
    ];
    for (from, first) in selections.iter().enumerate() {
        let mut watcher = first(&state);
        for position in [next(&mut watcher).position(), watcher.position()] {
            let token = position.to_string();
            for (to, second) in selections.iter().enumerate() {
                let event = second(&state).resume(token.parse().unwrap()).try_recv();
                let is_snapshot = event.unwrap().is_some_and(|event| event.is_snapshot());
                assert_eq!(is_snapshot, from != to, "{from} to {to}");
            }
        }
        let mut resumed = first(&state).resume(state.snapshot().position());
        assert!(resumed.try_recv().unwrap().is_none());
    }
    assert_eq!(state.stats().lags, 0);
}

#[test]
fn a_position_serves_the_same_parts_in_any_order_on_another_replica() -> Result<(), Error> {
    let (leader, follower) = (state(), state());
    put(&leader, in_group(1, 1));
    follower.restore(&*image(&leader))?;
    let position =
        next(&mut leader.watch_together([1, 2, 3].map(|n| group(&leader, n)))?).position();

    let some = follower.watch_together([3, 1].map(|n| group(&follower, n)))?;
    let all = follower.watch_together([group(&follower, 2), group(&follower, 1), some])?;
    assert!(all.resume(position).try_recv()?.is_none());
    Ok(())
}

#[test]
fn the_parts_go_on_when_a_watcher_of_them_together_is_dropped_and_it_when_they_are() {
    let state = state();
    let [mut part, mut whole, other] =
        [group(&state, 1), tenant(&state, 1), tenant(&state, 1)].map(started);
    drop(other);
    put(&state, in_group(1, 1));
    assert_eq!(
        [&mut part, &mut whole].map(|it| next(it).iter().count()),
        [1, 1]
    );
    drop(part);
    put(&state, in_group(2, 1));
    let mut part = started(group(&state, 1));
    assert_eq!(next(&mut whole).iter().count(), 1);
    drop(whole);
    put(&state, in_group(3, 1));
    assert!(next(&mut part).rows::<Item>().map(|it| *it.key).eq([3]));
}

#[test]
fn watchers_of_another_state_and_parts_of_a_watched_index_are_refused() -> Result<(), Error> {
    let (state, other) = (state(), state());
    let names = || state.watch_index(Item::BY_NAME);
    for parts in [[names()?, other.watch_all()], [names()?, group(&state, 1)]] {
        assert!(matches!(
            state.watch_together(parts),
            Err(Error::Store(StoreError::CannotWatchTogether { .. }))
        ));
    }
    assert!(
        state
            .watch_together([names()?, names()?, state.watch_table::<Note>()?])
            .is_ok()
    );
    assert_eq!(next(&mut state.watch_together([])?).iter().count(), 0);
    Ok(())
}

#[test]
fn the_net_changes_of_many_values_together_cost_no_more_for_each_value() -> Result<(), Error> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use orchstate::{Index, Indexes};

    static LISTINGS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Port {
        id: u16,
    }
    const BY_OWNER: Index<Port, u16> = Index::new("owner", |port| {
        LISTINGS.fetch_add(1, Relaxed);
        port.id
    });
    crate::record!(Port, "ports", id: u16, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(BY_OWNER);
    });

    let state = State::builder().table::<Port>().log_capacity(2).build()?;
    let even = (0..200)
        .rev()
        .map(|n| state.watch_value(BY_OWNER, &(2 * n)));
    let keys = [7, 3, 5].map(|id| state.watch_key::<Port>(&id));
    let parts = even.chain(keys).map(Result::unwrap);
    let mut watcher = started(state.watch_together(parts)?.net_on_lag());
    (0..400).for_each(|id| put(&state, Port { id }));

    LISTINGS.store(0, Relaxed);
    let event = next(&mut watcher);
    let selected = (0..400).filter(|id| id % 2 == 0 || [3, 5, 7].contains(id));
    assert!(!event.is_snapshot() && event.rows::<Port>().map(|it| *it.key).eq(selected));
    assert!(LISTINGS.load(Relaxed) <= 2 * 400);
    Ok(())
}

#[test]
fn a_watcher_of_many_keys_and_values_resumes_with_just_their_changes() -> Result<(), Error> {
    let state = state();
    let before = state.snapshot().position();
    (0..200).for_each(|id| put(&state, in_group(id, u8::from(id == 101))));
    let keys = (0..50).map(|n| state.watch_key::<Item>(&(2 * n)).unwrap());
    let together = state.watch_together(keys.chain([group(&state, 1)]))?;
    let event = next(&mut together.resume(before));
    let selected = (0..100).step_by(2).chain([101]);
    assert!(!event.is_snapshot() && event.rows::<Item>().map(|it| *it.key).eq(selected));
    Ok(())
}

#[test]
fn a_large_commit_waits_for_a_slow_tenant_while_others_read_it_come_and_go() -> Result<(), Error> {
    let state = crate::tables::builder().log_capacity(2).build()?;
    let [mut quick, mut slow] = [(); 2].map(|()| started(tenant(&state, 1)));
    state.transact(|tx| (0..10).try_for_each(|id| tx.put(in_group(id, 1))))?;
    assert!(!next(&mut quick).is_snapshot());
    drop((quick, started(tenant(&state, 1)), tenant(&state, 1)));
    assert!(!next(&mut slow).is_snapshot());
    assert_eq!(state.stats().log_changes, 0);
    Ok(())
}

#[test]
fn a_table_that_all_tenants_follow_takes_little_log_for_each_of_them() -> Result<(), Error> {
    let state = state();
    let view =
        |id| state.watch_together([state.watch_key::<Item>(&id)?, state.watch_table::<Note>()?]);
    let mut views = (0..1000)
        .map(|id| view(id).map(started))
        .collect::<Result<Vec<_>, _>>()?;
    state.transact(|tx| (0..320).try_for_each(|id| tx.put(note(id, "a"))))?;
    assert!(state.stats().log_bytes < 1000 * 320);
    for view in &mut views {
        assert!(next(view).rows::<Note>().map(|it| *it.key).eq(0..320));
    }
    Ok(())
}
