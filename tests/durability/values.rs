//! Which values of a host's own records come back as they were, and which cannot be stored.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;

use orchstate::{Record, Row, State, Timestamp, Writable};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use crate::recorder::{Recorder, encoding, refusal, replay, to_bytes};
use crate::tables::{self, builder, image, note, put};
use crate::{frames, record};

/// Why `record` can be neither journalled nor put in an image. The state must go on working.
fn unstorable<R: Writable + Clone>(record: R) -> String {
    let host = Recorder::new(builder().table::<R>());
    let error = refusal(&host.state, |state| {
        state.transact(|tx| tx.put(record.clone()))
    });
    put(&host.state, note(1, "still running"));
    assert_eq!(host.journal().len(), 1);

    let state = State::builder().table::<R>().build().unwrap();
    if cfg!(debug_assertions) {
        let plain = refusal(&state, |state| state.transact(|tx| tx.put(record)));
        assert_eq!(plain, error);
    } else {
        put(&state, record);
        let imaged = state.snapshot().write_image(Vec::new());
        assert_eq!(imaged, Err(encoding(error.clone())));
    }
    error.to_string()
}

#[test]
fn a_row_that_would_not_decode_again_is_refused_when_it_is_written() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Keyless {
        #[serde(skip)]
        id: u16,
        weight: f32,
    }
    record!(Keyless, "keyless", id: u16);

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        inner: Holder<u128>,
    }
    let inner = holding(1);
    let message = unstorable(holding(Flat { inner }));
    let expected = r#"cannot encode row 1 of table "holders": it would not decode again"#;
    assert!(message.starts_with(expected), "{message}");

    // With a NaN in it, only its key can be compared.
    let (id, weight) = (1, f32::NAN);
    assert!(unstorable(Keyless { id, weight }).ends_with("it would decode with another key"));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder<T> {
    id: u16,
    pub value: T,
}

impl<T: Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Record
    for Holder<T>
{
    const TABLE: &'static str = "holders";
    type Key = u16;

    fn key(&self) -> u16 {
        self.id
    }
}

impl<T> Writable for Holder<T> where Self: Record {}

pub fn holding<T>(value: T) -> Holder<T> {
    Holder { id: 1, value }
}

/// What comes back for `record` from a journal, and from an image.
fn recovered<R: Writable<Key = u16>>(record: R) -> [Row<R>; 2] {
    let [host, replayed, restored] = [(); 3].map(|()| Recorder::new(builder().table::<R>()));
    put(&host.state, record);
    replay(&replayed.state, &to_bytes(&host.journal())).unwrap();
    restored.state.restore(&*image(&host.state)).unwrap();
    [replayed, restored].map(|copy| copy.state.snapshot().get::<R>(&1).unwrap().clone())
}

#[test]
fn awkward_values_come_back_as_they_were() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Shape {
        Unit,
        Wrapper(Option<u8>),
        Pair(i8, char),
        Named { bytes: ByteBuf },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        inner: Holder<Timestamp>,
        #[serde(flatten)]
        rest: HashMap<String, f32>,
    }

    let bytes = ByteBuf::from([0, 0xff]);
    let record = holding((
        (u128::MAX, i128::MIN, f64::INFINITY, f32::MIN_POSITIVE),
        [None, Some(Some(0))],
        [Shape::Unit, Shape::Wrapper(None), Shape::Pair(-1, 'é')],
        Some(Shape::Named { bytes }),
        HashMap::from([((1, false), IpAddr::from([10, 0, 0, 1]))]),
        Flat {
            inner: holding(Timestamp::UNIX_EPOCH),
            rest: (0..9).map(|n| (n.to_string(), 0.1)).collect(),
        },
        json!([null, u64::MAX, -1, 1.0]),
    ));
    for row in recovered(record.clone()) {
        assert_eq!(*row, record);
    }
    for row in recovered(holding(f64::NAN)) {
        assert!(row.value.is_nan());
    }
}

#[test]
fn a_row_that_would_come_back_different_is_refused_when_it_is_written() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Amount {
        Percent(u8),
        Bytes(u64),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Forgetful {
        #[serde(skip)]
        uses: u8,
    }

    for message in [
        unstorable(holding(Amount::Bytes(50))),
        unstorable(holding(Forgetful { uses: 1 })),
    ] {
        assert!(message.contains("as a different value"), "{message}");
    }
    for row in recovered(holding(Forgetful { uses: 0 })) {
        assert_eq!(row.value.uses, 0);
    }
}

/// The record comes back whole here, but under the wrong key, which no replay would accept.
#[test]
fn a_key_that_would_come_back_different_is_refused_when_it_is_written() {
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Size {
        Small(u8),
        Large(u64),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Quota {
        bytes: u64,
    }
    impl Record for Quota {
        const TABLE: &'static str = "quotas";
        type Key = Size;

        fn key(&self) -> Size {
            Size::Large(self.bytes)
        }
    }
    impl Writable for Quota {}

    let message = unstorable(Quota { bytes: 1 });
    assert!(message.contains("as a different value"), "{message}");
}

#[test]
fn a_row_may_nest_256_deep_and_no_deeper() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Nested {
        id: u16,
        value: Value,
    }
    record!(Nested, "nested", id: u16);

    let nested = |depth| Nested {
        id: 1,
        value: (1..depth).fold(json!(0), |inner, _| Value::Array(vec![inner])),
    };
    let [host, copy] = [(); 2].map(|()| Recorder::new(builder().table::<Nested>()));
    put(&host.state, nested(256));
    replay(&copy.state, &to_bytes(&host.journal())).unwrap();
    assert_eq!(
        *copy.state.snapshot().get::<Nested>(&1).unwrap(),
        nested(256)
    );
    assert!(unstorable(nested(257)).ends_with("it is nested more than 256 deep"));
}

#[test]
fn a_row_that_nests_without_end_is_refused_before_the_stack_runs_out() {
    #[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
    enum Endless {
        List,
        Some,
        Newtype,
    }

    impl Serialize for Endless {
        fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::List => to.collect_seq([self]),
                Self::Some => to.serialize_some(self),
                Self::Newtype => to.serialize_newtype_struct("Endless", self),
            }
        }
    }
    for endless in [Endless::List, Endless::Some, Endless::Newtype] {
        let builder = || builder().table::<Holder<Endless>>();
        let error = refusal(&Recorder::new(builder()).state, |state| {
            state.transact(|tx| tx.put(holding(endless)))
        });
        let error = error.to_string();
        assert!(error.ends_with("it is nested more than 256 deep"));

        // A row that is applied is only measured.
        let names = tables::builder().table::<Holder<String>>().build().unwrap();
        let prepared = names.prepare(|tx| tx.put(holding(format!("{endless:?}"))));
        let state = builder().build().unwrap();
        state.apply(&prepared.unwrap().1.unwrap()).unwrap();
        assert!(state.snapshot().write_image(&mut Vec::new()).is_err());
    }
}

#[test]
fn a_state_with_no_journal_encodes_only_in_a_debug_build() {
    thread_local!(static ENCODED: Cell<u32> = const { Cell::new(0) });

    // The log measures a row by serializing it into nothing. Only encoding reads it back.
    fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
        ENCODED.set(ENCODED.get() + 1);
        u16::deserialize(deserializer)
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counted {
        #[serde(deserialize_with = "count")]
        id: u16,
    }
    record!(Counted, "counted", id: u16);

    let state = State::builder().table::<Counted>().build().unwrap();
    let mut watcher = tables::started(state.watch_all());
    put(&state, Counted { id: 1 });
    assert_eq!(tables::next(&mut watcher).rows::<Counted>().count(), 1);
    assert_eq!(ENCODED.take(), u32::from(cfg!(debug_assertions)));

    put(
        &Recorder::new(builder().table::<Counted>()).state,
        Counted { id: 1 },
    );
    assert_eq!(ENCODED.get(), 1);
}

#[test]
#[cfg(feature = "stack")]
fn nulls_and_extreme_numbers_in_a_stack_are_stored_exactly() {
    let odd = json!([null, {"a": null}, 1.0, -0.0, 1e300, u64::MAX, i64::MIN, "", [], {}]);
    let template = json!({
        "heat_template_version": "2021-04-16",
        "parameters": {"odd": {"type": "json", "default": odd}},
        "resources": {"A": {"type": "Thing", "properties": {"none": null, "odd": {"get_param": "odd"}}}},
        "outputs": {"none": {"value": null}, "odd": {"value": {"get_attr": ["A", "odd"]}}},
    });
    let spec = orchstate::StackSpec::new(serde_json::from_value(template).unwrap());
    let host = Recorder::new(builder());
    let stack = host
        .state
        .transact(|tx| tx.create_stack("odd", spec))
        .unwrap();
    let action = host
        .state
        .transact(|tx| tx.claim_actions(1))
        .unwrap()
        .remove(0);
    let outcome = orchstate::Outcome::created("a").attributes(action.properties().clone());
    host.state
        .transact(|tx| tx.report(action.id(), outcome))
        .unwrap();

    let replayed = tables::state();
    replay(&replayed, &to_bytes(&host.journal())).unwrap();
    let outputs = ["none", "odd"].map(|name| replayed.snapshot().output(&stack, name).unwrap());
    assert_eq!(outputs, [Value::Null, odd]);
}

#[test]
fn nested_nulls_and_addresses_in_tagged_enums_come_back_as_they_were() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Target {
        Host {
            address: IpAddr,
            since: Timestamp,
            note: Option<Value>,
        },
    }

    let nulls = holding((
        Some(Value::Null),
        [None, Some(None), Some(Some(None)), Some(Some(Some(())))],
    ));
    let (address, since, note) = (
        [10, 0, 0, 1].into(),
        Timestamp::UNIX_EPOCH,
        Some(Value::Null),
    );
    let tagged = holding((
        Target::Host {
            address,
            since,
            note,
        },
        u128::MAX,
        -1_i128,
    ));
    assert!(recovered(nulls.clone()).iter().all(|row| **row == nulls));
    assert!(recovered(tagged.clone()).iter().all(|row| **row == tagged));
}

#[test]
fn equal_records_give_equal_bytes_and_digests_however_they_were_built() {
    let stored = |numbers: Vec<i32>, fraction: &str| {
        let json = numbers
            .iter()
            .map(|n| format!(r#""k{n}": {{"b": {fraction}, "a": {n}}}"#));
        let json = format!("{{{}}}", Vec::from_iter(json).join(","));
        let record = holding((
            HashMap::<_, _>::from_iter(numbers.iter().map(|n| (*n, n.to_string()))),
            HashSet::<_>::from_iter(numbers),
            serde_json::from_str::<Value>(&json).unwrap(),
        ));
        let (state, bytes) = journalled(record);
        (bytes, image(&state), state.snapshot().digest().unwrap())
    };
    let first = stored((-20..20).collect(), "1.5");
    assert!(first == stored((-20..20).rev().collect(), "1.5"));
    assert_eq!(first.2, stored((-20..20).rev().collect(), "15e-1").2);
}

/// A seeded state with one record, and its journal.
fn journalled<R: Writable>(record: R) -> (State, Vec<u8>) {
    let host = Recorder::new(builder().table::<R>().seed(1));
    put(&host.state, record);
    (host.state.clone(), to_bytes(&host.journal()))
}

/// rmp-serde wrote format 1, and no feature of serde_json touches these types.
#[test]
fn a_record_has_the_bytes_that_another_messagepack_writer_gives_it() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Unit;
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Shape {
        Unit,
        Wrapper(Unit),
        Pair(i8, char),
        Named { bytes: ByteBuf },
    }

    let bytes = ByteBuf::from([7; 300]);
    let shapes = vec![
        Shape::Unit,
        Shape::Wrapper(Unit),
        Shape::Pair(-100, 'é'),
        Shape::Named { bytes },
    ];
    let numbers = (0..64).flat_map(|bit| [1_i64 << bit, !(1 << bit)]);
    let texts = [0, 31, 32, 256, 70_000].map(|length| ("x".repeat(length), Some(0.1_f32)));
    let record = holding((
        shapes,
        Vec::from_iter(numbers),
        BTreeMap::from(texts),
        u128::MAX >> 1,
        (),
    ));
    let has = |journal: Vec<u8>, part: Vec<u8>| journal.windows(part.len()).any(|it| it == part);
    assert!(has(
        journalled(record.clone()).1,
        crate::frames::pack(&record)
    ));
    assert!(recovered(record.clone()).iter().all(|row| **row == record));

    let json: Value = serde_json::from_str(r#"{"b": [1, -2, 2.5], "a": null}"#).unwrap();
    let plain = holding(BTreeMap::from([("a", None), ("b", Some((1, -2, 2.5)))]));
    assert!(has(journalled(holding(json)).1, crate::frames::pack(plain)));
}

#[test]
fn a_map_with_an_order_of_its_own_keeps_it() {
    #[derive(Clone, Debug, PartialEq)]
    struct Ordered(Vec<(String, Value)>);

    impl Serialize for Ordered {
        fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeMap;
            let mut map = to.serialize_map(Some(self.0.len()))?;
            (self.0.iter()).try_for_each(|(key, value)| map.serialize_entry(key, value))?;
            map.end()
        }
    }

    impl<'de> Deserialize<'de> for Ordered {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_map(Self(Vec::new()))
        }
    }

    impl<'de> de::Visitor<'de> for Ordered {
        type Value = Self;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
            let entries = std::iter::from_fn(|| map.next_entry().transpose());
            entries.collect::<Result<_, _>>().map(Self)
        }
    }

    let record = holding(Ordered(vec![
        ("z".into(), json!(1)),
        ("a".into(), json!(2)),
    ]));
    assert!(recovered(record.clone()).iter().all(|row| **row == record));
}

/// These differ only with serde_json's `arbitrary_precision`, which CI also runs this under.
#[test]
fn a_json_number_comes_back_as_it_was_spelt_and_excuses_no_other_difference() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Size {
        Megabytes(u64),
        Gigabytes(u64),
    }

    for text in ["1", "1.1", "1.10", "1e2", "-0"] {
        let number: Value = serde_json::from_str(text).unwrap();
        for row in recovered(holding(number.clone())) {
            assert_eq!(row.value.to_string(), number.to_string());
        }
        let reason = unstorable(holding((Size::Gigabytes(4), number)));
        assert!(reason.contains("a different value"), "{reason}");
    }
}

#[test]
fn an_extension_that_format_1_stored_is_read_and_stored_again() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename = "_ExtStruct")]
    struct Extension((i8, ByteBuf));

    for (kind, length) in [(1, 1), (5, 1), (-1, 4), (2, 3), (7, 300)] {
        let extension = Extension((kind, vec![9; length].into()));
        let record = holding((extension.clone(), (kind != 1).then_some(extension)));
        let row = frames::row(record.key(), &frames::pack(&record));
        let state = State::builder().table::<Holder<(Extension, Option<Extension>)>>();
        let state = state.build().unwrap();
        let stored = frames::image(1, Holder::<()>::TABLE, 1, &row);
        assert!(state.inspect(&*stored).map(|row| row.is_ok()).eq([true]));
        state.restore(&*stored).unwrap();
        state.restore(&*image(&state)).unwrap();
        assert_eq!(
            state.snapshot().get(&record.key()).as_deref(),
            Some(&record)
        );
    }
}
