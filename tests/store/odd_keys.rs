//! A float made into a key in the usual way panics on NaN. That must cost only the call that
//! brought the NaN, and never a commit that is under way.

use std::cmp::Ordering;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use orchstate::{Index, Indexes, State};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{put, quiet_panic};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Float(f64);

impl Eq for Float {}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.partial_cmp(&other.0)).unwrap_or_else(|| quiet_panic())
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    at: Float,
    load: Float,
}

const BY_LOAD: Index<Sample, Float> = Index::new("load", |sample| sample.load);

record!(Sample, "samples", at: Float, fn indexes(indexes: &mut Indexes<Self>) {
    indexes.add(BY_LOAD);
});

fn state() -> State {
    State::builder().table::<Sample>().build().unwrap()
}

fn sample(at: f64, load: f64) -> Sample {
    let (at, load) = (Float(at), Float(load));
    Sample { at, load }
}

fn panics<T>(work: impl FnOnce() -> T) -> bool {
    catch_unwind(AssertUnwindSafe(work)).is_err()
}

#[test]
fn a_key_that_cannot_be_ordered_stays_out_even_of_an_empty_table() {
    let state = state();
    assert!(panics(|| put(&state, sample(f64::NAN, 0.5))));
    put(&state, sample(1.0, 0.5));
    assert_eq!(state.snapshot().count::<Sample>(), 1);
}

#[test]
fn watching_what_cannot_be_ordered_does_not_halt_the_next_commit() {
    let (state, nan) = (state(), Float(f64::NAN));
    // Never dropped, since that would compare the NaN again while a failure unwinds.
    let watchers = ManuallyDrop::new([
        catch_unwind(AssertUnwindSafe(|| state.watch_key::<Sample>(&nan))),
        catch_unwind(AssertUnwindSafe(|| state.watch_value(BY_LOAD, &nan))),
    ]);
    assert!(!panics(|| put(&state, sample(1.0, 0.5))));
    assert!(watchers.iter().all(Result::is_err));
}
