//! The mirror of a watcher.

use orchstate::testing::{FindingKind, Mirror};
use orchstate::{Row, State};

use crate::found;
use crate::tables::{Item, builder, item, put, remove};

#[test]
fn it_follows_a_watcher_through_lags_and_to_another_state() {
    let state = builder().log_capacity(1).build().unwrap();
    let mirror = Mirror::new(&state, State::watch_table::<Item>).unwrap();
    let mut mirror = mirror.expect(|it: &Row<Item>| Some(it.value));
    assert!(mirror.check(&state).unwrap()[0].is_snapshot());
    put(&state, item(1, 1));
    assert!(!mirror.check(&state).unwrap()[0].is_snapshot());
    (2..9).for_each(|id| put(&state, item(id, 1)));
    assert!(mirror.check(&state).unwrap()[0].is_snapshot());

    let fork = state.fork();
    mirror.reconnect(&fork).unwrap();
    remove(&fork, 1);
    assert!(!mirror.check(&fork).unwrap()[0].is_snapshot());
}

#[test]
fn a_watcher_that_misses_a_change_or_selects_other_rows_has_diverged() {
    let state = builder().build().unwrap();
    let by_group = || Mirror::new(&state, |it| it.watch_index(Item::BY_GROUP)).unwrap();
    let of_one = Mirror::new(&state, |it| it.watch_key::<Item>(&1)).unwrap();
    let mut mirrors = [
        by_group().keys_only(),
        by_group(),
        by_group()
            .keys_only()
            .expect(|it: &Row<Item>| Some(it.value)),
        of_one.expect(|it: &Row<Item>| (it.value == 1).then_some(())),
    ];
    put(&state, item(1, 1));
    mirrors
        .iter_mut()
        .for_each(|it| _ = it.check(&state).unwrap());
    put(
        &state,
        Item {
            value: 2,
            ..item(1, 1)
        },
    );
    assert!(mirrors[0].check(&state).is_ok());
    mirrors[1..]
        .iter_mut()
        .for_each(|it| assert_eq!(found(it.check(&state)), FindingKind::Diverged));

    remove(&state, 1);
    assert!(
        mirrors[1]
            .read()
            .unwrap_err()
            .detail
            .contains("does not follow")
    );
}
