//! Writing an image and restoring it.

use std::io::{self, Read, Write};

use orchstate::{EncodingError, Error, State, StoreError};

use crate::frames;
use crate::recorder::{encoding, refusal};
use crate::tables::{self, Item, Note, image, item, next, note, put, started};

/// A state whose image has several parts.
fn large() -> State {
    let (state, text) = (tables::state(), "x".repeat(100_000));
    (0..10).for_each(|id| put(&state, note(id, &text)));
    state
}

#[test]
fn a_restore_replaces_everything_and_tells_every_watcher() {
    let source = tables::state();
    put(&source, item(1, 1));
    put(&source, item(2, 1));
    put(&source, item(1, 2));
    let state = large();
    let idle = state.watch_key::<Item>(&99).unwrap();
    let mut watchers = [state.watch_all(), idle].map(started);
    let before = state.snapshot();

    let revision = state.restore(&*image(&source)).unwrap();
    assert!(revision > before.revision());
    let row = state.snapshot().get::<Item>(&1).unwrap();
    assert_eq!(
        (row.created_revision().get(), row.modified_revision().get()),
        (1, 3)
    );
    assert_eq!(
        (state.snapshot().count::<Note>(), before.count::<Note>()),
        (0, 10)
    );
    for event in watchers.iter_mut().map(next) {
        assert!(event.is_snapshot());
        assert_eq!(event.position(), state.snapshot().position());
    }
}

/// Commits to the state each time that it is written to.
struct Meddler<'a>(&'a State, Vec<Vec<u8>>);

impl Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        put(self.0, note(9, &self.1.len().to_string()));
        self.1.push(bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_image_streams_in_parts_while_commits_go_on() {
    let state = large();
    let (expected, mut writer) = (image(&state), Meddler(&state, Vec::new()));
    state.snapshot().write_image(&mut writer).unwrap();
    assert!(writer.1.iter().all(|part| part.len() < 400_000));
    assert!(writer.1.concat() == expected);
    assert!(state.snapshot().revision().get() > 13);
}

#[test]
fn a_restore_reads_no_byte_past_the_image() {
    let bytes = [&*image(&large()), b"next"].concat();
    let mut reader = &*bytes;
    tables::state().restore(&mut reader).unwrap();
    assert_eq!(reader, b"next");
}

#[test]
fn parts_that_are_missing_repeated_reordered_or_mixed_are_refused() {
    let (ours, theirs) = (
        frames::split(&image(&large())),
        frames::split(&image(&large())),
    );
    let state = large();
    let message = |edit: &dyn Fn(&mut Vec<Vec<u8>>)| {
        let mut parts = ours.clone();
        edit(&mut parts);
        refusal(&state, |state| state.restore(&*parts.concat())).to_string()
    };
    let disorder = "its parts are missing, repeated or out of order";
    assert!(message(&|parts| _ = parts.remove(0)).ends_with(disorder));
    assert!(message(&|parts| parts.insert(1, ours[1].clone())).ends_with(disorder));
    assert!(message(&|parts| parts.swap(1, 2)).ends_with(disorder));
    assert!(message(&|parts| _ = parts.pop()).ends_with("truncated"));
    assert!(message(&|parts| parts[1] = theirs[1].clone()).ends_with("different images"));
}

#[test]
fn rows_that_no_state_could_have_written_are_refused() {
    let row = |id| frames::row(id, &frames::pack(note(id, "")));
    let misfiled = frames::row(2, &frames::pack(note(1, "")));
    for (revision, rows, expected) in [
        (0, row(1), "a row has impossible revisions"),
        (u64::MAX, row(1), "no history is that long"),
        (1, [row(1), row(2)].concat(), "more rows than it declares"),
        (1, misfiled, "the record has another key"),
    ] {
        let image = frames::image(revision, "notes", 1, &rows);
        let error = refusal(&tables::state(), |state| state.restore(&*image));
        assert!(error.to_string().ends_with(expected), "{error}");
    }
}

#[test]
fn rows_that_break_a_unique_index_are_refused() {
    let named = |id| Item {
        name: Some(7),
        ..item(id, 0)
    };
    let rows = [1, 2].map(|id| frames::row(id, &frames::pack(named(id))));
    let image = frames::image(1, "items", 2, &rows.concat());
    let error = refusal(&large(), |state| state.restore(&*image));
    assert!(matches!(
        error,
        Error::Store(StoreError::NotUnique { index: "name", .. })
    ));
}

struct Unplugged;

impl Read for Unplugged {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::BrokenPipe.into())
    }
}

#[test]
fn a_failing_reader_or_writer_is_not_mistaken_for_damage() {
    let state = large();
    let bytes = image(&state);
    let errors = [
        encoding(refusal(&state, |state| {
            state.restore(bytes[..500_000].chain(Unplugged))
        })),
        state.snapshot().write_image(&mut [0; 100][..]).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, EncodingError::Io { .. }), "{error}");
    }
}

#[test]
fn a_digest_follows_rows_and_revisions_but_not_stamps() {
    let digest = |values: &[u32]| {
        let state = tables::state();
        (values.iter()).for_each(|value| put(&state, item(1, *value)));
        state.snapshot().digest().unwrap()
    };
    assert_eq!(digest(&[1, 2]), digest(&[3, 2]));
    assert_ne!(digest(&[1, 2]), digest(&[1, 3]));
    assert_ne!(digest(&[1, 2]), digest(&[2]));
}
