//! Stored bytes that are read as another type than they were written as.

use std::collections::HashMap;

use orchstate::{EncodingError, Error, Record, State};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::frames;
use crate::tables::{image, put};
use crate::values::{Holder, holding};

fn state_of<T>() -> State
where
    Holder<T>: Record,
{
    State::builder().table::<Holder<T>>().build().unwrap()
}

/// What a stored `Old` loads as, or `None` if its row is refused.
fn reread<Old, New: Clone>(value: Old) -> Option<New>
where
    Holder<Old>: Record,
    Holder<New>: Record,
{
    let state = state_of::<Old>();
    put(&state, holding(value));
    load(&image(&state))
}

fn load<T: Clone>(image: &[u8]) -> Option<T>
where
    Holder<T>: Record,
{
    let state = state_of::<T>();
    match state.restore(image) {
        Ok(_) => Some((state.snapshot().rows::<Holder<T>>().next().unwrap().value).clone()),
        Err(Error::Encoding(EncodingError::UndecodableRow { .. })) => None,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn bytes_are_not_cut_to_fit_an_array() {
    assert_eq!(reread(ByteBuf::from([1, 2, 3, 4])), Some([1_u8, 2, 3, 4]));
    assert_eq!(reread(ByteBuf::from([7; 6])), None::<[u8; 4]>);
    assert_eq!(reread(ByteBuf::from([7; 3])), None::<[u8; 4]>);
    assert_eq!(reread([7_u8; 6]), None::<[u8; 4]>);
}

#[test]
fn a_number_is_not_wrapped_to_fit_another_sign() {
    assert_eq!(reread(-1_i128), None::<u128>);
    assert_eq!(reread(u128::MAX), None::<i128>);
    assert_eq!(reread(-1_i64), None::<u128>);
    assert_eq!(reread(i128::MAX), Some(u128::MAX >> 1));
    assert_eq!(reread(u128::MAX >> 1), Some(i128::MAX));
}

#[test]
fn a_wide_number_that_an_earlier_format_stored_without_its_sign_still_loads() {
    let row = frames::row(1, &frames::pack(holding(u128::MAX)));
    let stored = frames::image(1, "holders", 1, &row);
    assert_eq!(load(&stored), Some(u128::MAX));
    assert_eq!(load(&stored), Some(-1_i128));
}

#[test]
fn a_number_is_not_rounded_to_fit_a_float() {
    assert_eq!(reread(0.1_f64), None::<f32>);
    assert_eq!(reread(1e300_f64), None::<f32>);
    assert_eq!(reread(u64::MAX), None::<f64>);
    assert_eq!(reread(-16_777_217_i32), None::<f32>);
    assert_eq!(reread(0.5_f64), Some(0.5_f32));
    assert_eq!(reread(-16_777_217_i32), Some(-16_777_217_f64));
}

#[test]
fn a_hash_map_that_is_written_as_a_list_has_the_same_digest_after_a_restore() {
    #[derive(Debug, PartialEq)]
    struct Pairs(HashMap<u16, u16>);
    impl Serialize for Pairs {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.iter().map(|(key, value)| [key, value]))
        }
    }
    impl<'de> Deserialize<'de> for Pairs {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Vec::deserialize(deserializer).map(|pairs| Self(HashMap::from_iter(pairs)))
        }
    }

    let (state, restored) = (state_of::<Pairs>(), state_of::<Pairs>());
    put(&state, holding(Pairs((0..50).zip(50..).collect())));
    restored.restore(&*image(&state)).unwrap();
    assert_eq!(state.snapshot().digest(), restored.snapshot().digest());
}

#[test]
fn a_list_of_hash_maps_keeps_its_order_in_a_digest() {
    let digest = |keys: [u8; 2]| {
        let state = state_of::<Vec<HashMap<u8, ()>>>();
        let maps = Vec::from(keys.map(|key| HashMap::from([(key, ())])));
        put(&state, holding(maps));
        state.snapshot().digest().unwrap()
    };
    assert_ne!(digest([1, 2]), digest([2, 1]));
}
