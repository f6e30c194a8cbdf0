//! How a host's own record types may change.

use std::fmt::Debug;

use orchstate::{EncodingError, Error, Index, Indexes, State, StoreError};
use serde::de::{self};
use serde::{Deserialize, Deserializer, Serialize};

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
fn a_field_that_the_record_denies_is_not_mistaken_for_a_bad_value() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        id: u16,
    }
    record!(Strict, "notes", id: u16);

    for error in refusals_of_a_note(&State::builder().table::<Strict>().build().unwrap()) {
        let expected = "it has a field that its type does not know";
        assert!(error.to_string().ends_with(expected), "{error}");
    }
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
        let expected = r#"cannot decode row 7 of table "notes": a value is not u8"#;
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn a_records_own_complaint_is_not_repeated_since_it_may_quote_a_secret() {
    fn hex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        let text = String::deserialize(deserializer)?;
        Err(de::Error::custom(format!(
            "bad token, expected hex but got {text}"
        )))
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Token {
        id: u16,
        #[serde(deserialize_with = "hex")]
        text: String,
    }
    record!(Token, "notes", id: u16);

    for error in refusals_of_a_note(&State::builder().table::<Token>().build().unwrap()) {
        let message = error.to_string();
        assert!(message.ends_with("not valid for its type"), "{message}");
    }
}

#[test]
fn a_new_unique_index_is_held_against_the_whole_journal_but_only_the_rows_of_an_image() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Distinct {
        id: u16,
        text: String,
    }
    record!(Distinct, "notes", id: u16, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Index::new("text", |note: &Self| note.text.clone()).unique());
    });

    let old = Recorder::new(builder());
    put(&old.state, note(1, "same"));
    put(&old.state, note(2, "same"));
    let clashing = image(&old.state);
    put(&old.state, note(2, "other"));

    let new = State::builder().table::<Distinct>().build().unwrap();
    for error in [
        refusal(&new, |new| new.restore(&*clashing)),
        replay(&new, &to_bytes(&old.journal())).unwrap_err(),
    ] {
        assert!(matches!(error, Error::Store(StoreError::NotUnique { .. })));
    }
    new.restore(&*image(&old.state)).unwrap();
}
