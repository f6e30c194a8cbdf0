//! Random transactions beside the naive model.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, RangeBounds};
use std::panic::{AssertUnwindSafe, catch_unwind};

use orchstate::{Index, Record, Row, Snapshot, State, Transaction, View};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::model::{self, Ending, Model, Stored, Table, Write};
use crate::support::config;
use crate::tables::{Item, item, state};

type Bounds<T> = (Bound<T>, Bound<T>);

fn bounds<T: std::fmt::Debug + Clone, S: Strategy<Value = T> + Clone>(
    values: S,
) -> impl Strategy<Value = Bounds<T>> {
    let bound = prop_oneof![
        values.clone().prop_map(Bound::Included),
        values.prop_map(Bound::Excluded),
        Just(Bound::Unbounded),
    ];
    (bound.clone(), bound)
}

/// What to read after each write. Each bit of `ends` picks the end that one row is taken from.
#[derive(Clone, Debug)]
struct Probe {
    keys: Bounds<u16>,
    values: Bounds<u8>,
    ends: u32,
}

fn probe(span: u16) -> impl Strategy<Value = Probe> {
    (bounds(0..span), bounds(0..4u8), any::<u32>()).prop_map(|(keys, values, ends)| Probe {
        keys,
        values,
        ends,
    })
}

#[track_caller]
fn assert_same<'a, R: Record + Clone>(
    mut rows: impl DoubleEndedIterator<Item = &'a Row<R>>,
    expected: impl Iterator<Item = &'a Stored<R>>,
    ends: u32,
) {
    let mut expected: VecDeque<_> = expected.collect();
    for turn in 0..expected.len() as u32 + 2 {
        let (row, wanted) = match ends.rotate_right(turn) & 1 {
            0 => (rows.next(), expected.pop_front()),
            _ => (rows.next_back(), expected.pop_back()),
        };
        assert_eq!(row.map(Stored::from).as_ref(), wanted);
    }
}

fn check_table<R: Record<Key = u16> + Clone>(view: &View, table: &Table<R>, probe: &Probe) {
    assert_eq!(view.count::<R>(), table.len());
    assert_same(view.rows::<R>(), table.values(), probe.ends);
    let within = table.iter().filter(|(id, _)| probe.keys.contains(*id));
    assert_same(
        view.range::<R>(probe.keys),
        within.map(|(_, row)| row),
        probe.ends,
    );
    for id in 0..8 {
        assert_eq!(
            view.get::<R>(&id).as_ref().map(Stored::from).as_ref(),
            table.get(&id)
        );
    }
}

fn check(view: &View, model: &Model, probe: &Probe) {
    check_table(view, &model.items, probe);
    check_table(view, &model.notes, probe);
    let check_index = |index: Index<Item, u8>, values: fn(&Item) -> Vec<u8>| {
        let entries: BTreeMap<_, _> = (model.items.iter())
            .flat_map(|(id, row)| {
                values(&row.record)
                    .into_iter()
                    .map(move |v| ((v, *id), row))
            })
            .collect();
        let under = |values: Bounds<u8>| {
            let within = entries
                .iter()
                .filter(move |((value, _), _)| values.contains(value));
            within.map(|(_, row)| *row)
        };
        assert_same(
            view.find_range(index, probe.values).unwrap(),
            under(probe.values),
            probe.ends,
        );
        for value in 0..4 {
            let only = (Bound::Included(value), Bound::Included(value));
            assert_same(view.find(index, &value).unwrap(), under(only), probe.ends);
        }
    };
    check_index(Item::BY_GROUP, |item| vec![item.group]);
    check_index(Item::BY_TAG, |item| item.tags.clone());
    check_index(Item::BY_NAME, |item| item.name.into_iter().collect());
}

type Step = (Vec<Write>, Ending, Probe, bool);

fn steps(span: u16, count: usize) -> impl Strategy<Value = Vec<Step>> {
    vec(
        (
            vec(model::write(span), 0..6),
            model::ending(),
            probe(span),
            any::<bool>(),
        ),
        1..count,
    )
}

fn run(steps: Vec<Step>) {
    let (state, mut committed) = (state(), Model::default());
    let mut held: Vec<(Snapshot, Model, Probe)> = Vec::new();
    for (writes, ending, probe, hold) in steps {
        let mut model = committed.clone();
        let mut finished = false;
        let work = |tx: &mut Transaction<'_>| {
            for write in &writes {
                assert_eq!(write.run(tx), model.run(write, &committed), "{write:?}");
                check(tx, &model, &probe);
            }
            finished = true;
            ending.end()
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| state.transact_with(work).is_ok()));
        assert!(finished);
        assert_eq!(outcome.unwrap_or(false), ending == Ending::Succeed);
        if ending == Ending::Succeed {
            model.commit(&committed);
            committed = model;
        }
        let snapshot = state.snapshot();
        assert_eq!(snapshot.revision().get(), committed.revision);
        check(&snapshot, &committed, &probe);
        if hold {
            held.push((snapshot, committed.clone(), probe));
        }
    }
    for (snapshot, model, probe) in held {
        check(&snapshot, &model, &probe);
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn small_transactions_agree_with_the_model(steps in steps(12, 16)) {
        run(steps);
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn bulk_transactions_agree_with_the_model(steps in steps(700, 10)) {
        run(steps);
    }

    /// Grows and shrinks a table of several levels, so that nodes split, merge and even out.
    #[test]
    fn a_large_table_stays_in_order_under_scattered_writes(seed: u64, probes in vec(probe(4000), 6)) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (state, mut ids) = (state(), BTreeSet::new());
        let mut held = Vec::new();
        for (probe, keep_one_in) in probes.iter().zip([1, 2, 9, 1, 60, u32::MAX]) {
            let mut order: Vec<u16> = (0..4000).collect();
            match random.u8(..3) {
                0 => random.shuffle(&mut order),
                1 => order.reverse(),
                _ => {}
            }
            for chunk in order.chunks(100) {
                write_chunk(&state, chunk, &mut ids, || random.u32(..keep_one_in) == 0);
            }
            held.push((state.snapshot(), ids.clone(), probe));
        }
        for (snapshot, ids, probe) in held {
            let within = || ids.iter().copied().filter(|id| probe.keys.contains(id));
            let rows = || snapshot.range::<Item>(probe.keys).map(|row| row.id);
            prop_assert!(rows().eq(within()) && rows().rev().eq(within().rev()));
            prop_assert_eq!(snapshot.count::<Item>(), ids.len());
            prop_assert!((0..4000).all(|id| snapshot.get::<Item>(&id).is_some() == ids.contains(&id)));
            let indexed = snapshot.find(Item::BY_GROUP, &0).unwrap();
            prop_assert!(indexed.map(|row| &row.id).eq(&ids));
        }
    }
}

fn write_chunk(
    state: &State,
    chunk: &[u16],
    ids: &mut BTreeSet<u16>,
    mut keep: impl FnMut() -> bool,
) {
    let mut tx = state.begin().unwrap();
    for &id in chunk {
        if keep() {
            tx.put(item(id, 0)).unwrap();
            ids.insert(id);
        } else {
            assert_eq!(tx.remove::<Item>(&id).unwrap().is_some(), ids.remove(&id));
        }
    }
    tx.commit().unwrap();
}
