//! A host's own record types: how they evolve, and what cannot be stored.

use std::cell::Cell;
use std::net::IpAddr;

use orchstate::{EncodingError, State, Writable};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::record;
use crate::recorder::{Recorder, encoding, refusal, replay, to_bytes};
use crate::tables::{self, builder, image, note, put};

/// The errors from the journal and from the image of one note, in a state that cannot take it.
fn refusals_of_a_note(state: &State) -> [EncodingError; 2] {
    let host = Recorder::new(builder());
    put(&host.state, note(7, "swordfish"));
    let errors = [
        refusal(state, |state| replay(state, &to_bytes(&host.journal()))),
        refusal(state, |state| state.restore(&*image(&host.state))),
    ];
    errors.map(encoding)
}

#[test]
fn a_record_can_gain_lose_and_reorder_fields() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        #[serde(default)]
        pinned: bool,
        id: u16,
    }
    record!(Later, "notes", id: u16);

    let old = tables::state();
    put(&old, note(7, "dropped"));
    let new = State::builder().table::<Later>().build().unwrap();
    new.restore(&*image(&old)).unwrap();
    assert!(!new.snapshot().get::<Later>(&7).unwrap().pinned);
}

#[test]
fn an_unknown_table_is_named() {
    for error in refusals_of_a_note(&State::new()) {
        let table = "notes".into();
        assert_eq!(error, EncodingError::UnknownTable { table });
    }
}

#[test]
fn an_undecodable_row_is_named_but_not_quoted() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Retyped {
        id: u16,
        text: u8,
    }
    record!(Retyped, "notes", id: u16);

    for error in refusals_of_a_note(&State::builder().table::<Retyped>().build().unwrap()) {
        let expected = r#"cannot decode row 7 of table "notes": a value is not valid for its type"#;
        assert_eq!(error.to_string(), expected);
    }
}

/// Why `record` can be neither journalled nor put in an image. The state must go on working.
fn unstorable<R: Writable + Clone>(record: R) -> String {
    let host = Recorder::new(builder().table::<R>());
    let error = refusal(&host.state, |state| {
        state.transact(|tx| tx.put(record.clone()))
    });
    put(&host.state, note(1, "still running"));
    assert_eq!(host.journal().len(), 1);

    let state = State::builder().table::<R>().build().unwrap();
    put(&state, record);
    assert_eq!(
        state.snapshot().write_image(Vec::new()),
        Err(encoding(error.clone()))
    );
    error.to_string()
}

#[test]
fn a_row_that_would_not_decode_again_is_refused_when_it_is_written() {
    // Serde writes the address in its compact form here, and then insists on reading text.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Target {
        Host { address: IpAddr },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Route {
        id: u16,
        target: Target,
    }
    record!(Route, "routes", id: u16);

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Keyless {
        #[serde(skip)]
        id: u16,
    }
    record!(Keyless, "keyless", id: u16);

    let address = [10, 0, 0, 1].into();
    let message = unstorable(Route {
        id: 1,
        target: Target::Host { address },
    });
    let expected = r#"cannot encode row 1 of table "routes": it would not decode again"#;
    assert!(message.starts_with(expected), "{message}");
    assert!(unstorable(Keyless { id: 1 }).ends_with("it would decode with another key"));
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
fn a_state_with_no_journal_encodes_nothing() {
    thread_local!(static ENCODED: Cell<u32> = const { Cell::new(0) });

    fn count<S: Serializer>(id: &u16, serializer: S) -> Result<S::Ok, S::Error> {
        ENCODED.set(ENCODED.get() + 1);
        id.serialize(serializer)
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counted {
        #[serde(serialize_with = "count")]
        id: u16,
    }
    record!(Counted, "counted", id: u16);

    let state = State::builder().table::<Counted>().build().unwrap();
    let mut watcher = tables::started(state.watch_all());
    put(&state, Counted { id: 1 });
    assert_eq!(tables::next(&mut watcher).rows::<Counted>().count(), 1);
    assert_eq!(ENCODED.get(), 0);

    put(
        &Recorder::new(builder().table::<Counted>()).state,
        Counted { id: 1 },
    );
    assert_eq!(ENCODED.get(), 1);
}
