//! Damaged bytes give an error or a usable state, and never a panic or a hang.

use std::sync::LazyLock;

use orchstate::{ChangeSet, EncodingError, Error, State};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::frames::{self, CHANGE_SET, HEADER, IMAGE};
use crate::operations::{Step, step, transact};
use crate::reading::{everything, tear_down};
use crate::recorder::{Recorder, encoding, refusal, replay};
use crate::tables::{self, builder, note, put};
use crate::{samples, support};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// An image and a journal with rows in every table.
static SAMPLE: LazyLock<(Vec<u8>, Vec<u8>)> = LazyLock::new(samples::fresh);

fn occupied() -> State {
    let state = tables::state();
    put(&state, note(9, "from before"));
    state
}

#[test]
fn every_truncation_of_an_image_is_called_truncated() {
    let state = occupied();
    let before = tables::image(&state);
    let assert_truncated = |bytes: &[u8]| {
        let error = encoding(state.restore(bytes).unwrap_err());
        assert_eq!(error, EncodingError::Truncated { what: "an image" });
    };
    let small = occupied();
    put(&small, tables::item(1, 1));
    let small = tables::image(&small);
    (0..small.len()).for_each(|length| assert_truncated(&small[..length]));

    // Decoding all the earlier parts for each cut of the large one would take minutes.
    let mut start = 0;
    for part in frames::split(&SAMPLE.0) {
        (0..part.len()).for_each(|length| assert_truncated(&part[..length]));
        for length in [0, HEADER, part.len() - 1] {
            assert_truncated(&SAMPLE.0[..start + length]);
        }
        start += part.len();
    }
    assert_eq!(tables::image(&state), before);
}

#[test]
fn every_truncation_of_a_change_set_is_called_truncated() {
    let what = "a change set";
    for record in frames::split(&SAMPLE.1) {
        for length in 0..record.len() {
            let error = ChangeSet::from_bytes(&record[..length]);
            assert_eq!(error, Err(EncodingError::Truncated { what }));
        }
    }
    assert_eq!(ChangeSet::read_from(&mut &[][..]), Ok(None));
}

/// A host drops a truncated tail, so damage that passed for one would lose commits.
#[test]
fn no_flipped_bit_passes_or_is_mistaken_for_truncation() {
    let record = frames::split(&SAMPLE.1).swap_remove(0);
    for bit in 0..record.len() * 8 {
        let mut damaged = record.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        match ChangeSet::read_from(&mut &*damaged) {
            Err(EncodingError::Foreign { .. }) if bit / 8 < 4 => {}
            Err(EncodingError::Corrupt { .. }) => {}
            other => panic!("bit {bit}: {other:?}"),
        }
    }
}

#[test]
fn false_lengths_and_deep_nesting_are_refused_without_allocating() {
    let huge = |marker: u8| vec![marker, 0xff, 0xff, 0xff, 0xff];
    let mut lies = [0xc6, 0xc9, 0xdb, 0xdd, 0xdf].map(huge).to_vec();
    lies.extend([vec![0x91; 1_000_000], [0x81, 0].repeat(500_000)]);
    let state = tables::state();
    for lie in lies {
        let in_field = [b"\x82\xa2id\x01\xa4tags", &*lie].concat();
        for rows in [lie.clone(), frames::row(1, &lie), frames::row(1, &in_field)] {
            let image = frames::image(1, "items", 1, &rows);
            let error = encoding(refusal(&state, |state| state.restore(&*image)));
            assert!(
                matches!(error, EncodingError::UndecodableRow { .. }),
                "{error}"
            );
        }
        let in_sections = [b"\x94\x01\x92\0\0\x92\0\0", &*lie].concat();
        for payload in [lie, in_sections] {
            let error = ChangeSet::from_bytes(&frames::frame(CHANGE_SET, &payload));
            assert!(
                matches!(error, Err(EncodingError::Corrupt { .. })),
                "{error:?}"
            );
        }
    }

    let endless = frames::change_set("items", u64::MAX, &[]);
    refusal(&state, |state| replay(state, &endless));
    for length in [1 << 32, u64::MAX] {
        let mut frame = frames::frame(IMAGE, b"short");
        frame[8..16].copy_from_slice(&u64::to_le_bytes(length));
        frames::seal(&mut frame);
        let error = encoding(refusal(&state, |state| state.restore(&*frame)));
        assert!(matches!(error, EncodingError::Truncated { .. }), "{error}");
    }
    // Other tests share the heap, but together they stay far below what any of these claims.
    assert!(HEAP.peak_usage() < 1 << 30);
}

#[derive(Clone, Debug)]
enum Mutation {
    AnyByte(u8),
    /// Mostly leaves a row that decodes, but points elsewhere or miscounts.
    SmallNumber(u8),
    DropFrame,
}

fn mutations() -> impl Strategy<Value = Vec<(Index, Mutation)>> {
    let mutation = prop_oneof![
        2 => (1..=u8::MAX).prop_map(Mutation::AnyByte),
        8 => prop_oneof![1..4u8, 1..16u8].prop_map(Mutation::SmallNumber),
        1 => Just(Mutation::DropFrame),
    ];
    prop::collection::vec((any::<Index>(), mutation), 1..3)
}

/// Mutates `bytes` and makes the checksums right again.
fn mutate(bytes: &[u8], mutations: &[(Index, Mutation)], is_image: bool) -> Vec<u8> {
    let mut frames = frames::split(bytes);
    for (place, mutation) in mutations {
        let payloads = frames.iter_mut().flat_map(|frame| &mut frame[HEADER..]);
        match *mutation {
            Mutation::AnyByte(mask) => **place.get_mut(&mut payloads.collect::<Vec<_>>()) ^= mask,
            Mutation::SmallNumber(mask) => {
                let numbers = payloads.filter(|byte| matches!(**byte, 0..16 | b'0'..=b'9'));
                **place.get_mut(&mut numbers.collect::<Vec<_>>()) ^= mask;
            }
            // Takes a table out of an image, and numbers the later parts anew.
            Mutation::DropFrame if is_image => {
                frames.remove(place.index(frames.len() - 1));
                renumber(&mut frames);
            }
            Mutation::DropFrame => _ = frames.remove(place.index(frames.len())),
        }
    }
    frames.iter_mut().for_each(|frame| frames::seal(frame));
    frames.concat()
}

fn renumber(parts: &mut [Vec<u8>]) {
    type Part = (
        u64,
        (u64, u64),
        usize,
        Option<(String, u64, serde_bytes::ByteBuf)>,
    );
    for (number, frame) in parts.iter_mut().enumerate() {
        if let Ok((revision, stamp, _, section)) = rmp_serde::from_slice::<Part>(&frame[HEADER..]) {
            *frame = frames::frame(IMAGE, &frames::pack((revision, stamp, number, section)));
        }
    }
}

/// Loads damaged bytes, and then reads, watches and operates on whatever came of them.
fn exercise(load: impl FnOnce(&State) -> Result<(), Error>, steps: &[Step]) {
    let host = Recorder::new(builder());
    let state = &host.state;
    let mut watcher = tables::started(state.watch_all());
    if load(state).is_err() && state.snapshot().revision().get() == 0 {
        assert_eq!(tables::image(state), tables::image(&tables::state()));
        return;
    }
    everything(&state.snapshot());
    for (now, step) in steps.chunks(1).enumerate() {
        host.set_clock(now * 2);
        transact(state, step).unwrap();
    }
    everything(&state.snapshot());
    host.set_clock(1000);
    tear_down(state);
    while let Some(event) = watcher.try_recv().unwrap() {
        serde_json::to_string(&event).unwrap();
    }
    // Whatever it has come to, it can be stored and recovered.
    tables::state().restore(&*tables::image(state)).unwrap();
}

proptest! {
    #![proptest_config(support::config(64))]

    #[test]
    fn a_changed_byte_is_noticed(place: Index, mask in 1..=u8::MAX) {
        let (mut image, mut journal) = SAMPLE.clone();
        *place.get_mut(&mut image) ^= mask;
        *place.get_mut(&mut journal) ^= mask;
        let errors = [
            refusal(&occupied(), |state| state.restore(&*image)),
            replay(&tables::state(), &journal).unwrap_err(),
        ];
        for error in errors.map(encoding) {
            let noticed =
                matches!(error, EncodingError::Corrupt { .. } | EncodingError::Foreign { .. });
            prop_assert!(noticed, "{error}");
        }
    }

    #[test]
    fn an_image_with_right_checksums_and_wrong_contents_is_refused_or_usable(
        mutations in mutations(),
        steps in prop::collection::vec(step(), 0..30),
    ) {
        let image = mutate(&SAMPLE.0, &mutations, true);
        exercise(|state| state.restore(&*image).map(drop), &steps);
    }

    #[test]
    fn a_journal_with_right_checksums_and_wrong_contents_is_refused_or_usable(
        mutations in mutations(),
        steps in prop::collection::vec(step(), 0..30),
    ) {
        let journal = mutate(&SAMPLE.1, &mutations, false);
        exercise(|state| replay(state, &journal), &steps);
    }
}
