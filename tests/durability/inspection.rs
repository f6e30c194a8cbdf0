//! Reading stored rows without their types.

use orchstate::{EncodingError, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::record;
use crate::recorder::{Recorder, to_bytes};
use crate::tables::{Password, builder, image, item, note, put, remove};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Login {
    id: u8,
    secret: String,
}

record!(Login, "logins", id: u8, fn redacted(&self) -> Option<Self> {
    Some(Self { id: self.id, secret: String::new() })
});

fn lines(reader: &State, stored: &[u8]) -> Vec<Value> {
    Vec::from_iter(reader.inspect(stored).map(|row| json!(row.unwrap())))
}

#[test]
fn a_journal_and_an_image_show_their_rows() {
    let host = Recorder::new(builder());
    put(&host.state, item(1, 0));
    put(&host.state, note(7, "hello"));
    remove(&host.state, 1);
    let mut noted = json!({
        "revision": 2, "table": "notes", "key": 7, "removed": false,
        "created": 2, "modified": 2, "record": {"id": 7, "text": "hello"},
    });
    let removed = json!({"revision": 3, "table": "items", "key": 1, "removed": true});
    let journal = to_bytes(&host.journal());
    assert_eq!(
        lines(&State::new(), &journal)[1..],
        [noted.clone(), removed]
    );
    noted["revision"] = 3.into();
    assert_eq!(lines(&State::new(), &image(&host.state)), [noted]);

    let torn = Vec::from_iter(State::new().inspect(&journal[..journal.len() - 1]));
    assert!(matches!(
        torn[..],
        [Ok(_), Ok(_), Err(EncodingError::Truncated { .. })]
    ));
    assert!(
        State::new()
            .inspect(&b"hello"[..])
            .map(|row| row.is_err())
            .eq([true])
    );
}

#[test]
fn secrets_show_only_when_they_are_asked_for() {
    let (state, secret) = (builder().table::<Login>().build().unwrap(), || {
        "swordfish".into()
    });
    put(
        &state,
        Login {
            id: 1,
            secret: secret(),
        },
    );
    put(
        &state,
        Password {
            id: 1,
            text: secret(),
        },
    );
    let stored = image(&state);
    for (reader, login) in [
        (State::new(), Value::Null),
        (state, json!({"id": 1, "secret": ""})),
    ] {
        assert_eq!(lines(&reader, &stored)[0]["record"], login);
        let rows = Vec::from_iter(reader.inspect(&*stored).map(Result::unwrap));
        assert!(rows.iter().map(|row| row.is_private()).eq([false, true]));
        for row in rows {
            assert!(!format!("{row:?}{}", json!(row)).contains("swordfish"));
            assert!(json!(row.with_secrets()).to_string().contains("swordfish"));
        }
    }
}

#[test]
#[cfg(all(feature = "fleet", feature = "stack"))]
fn of_format_1_only_tables_that_are_known_to_be_public_show() {
    let rows = State::new().inspect(&include_bytes!("format1/image.bin")[..]);
    let (private, public): (Vec<_>, Vec<_>) =
        rows.map(Result::unwrap).partition(|row| row.is_private());
    assert!(private.iter().any(|row| row.table() == "items"));
    assert!(public.iter().any(|row| row.table() == "machines"));
    assert!(
        !json!([private, public])
            .to_string()
            .contains("nonce_digest")
    );
}
