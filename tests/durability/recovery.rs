//! Recovery in one call: what it takes for a torn tail, and what it refuses.

use std::io;

use orchstate::store::{Recovery, RecoveryError};
use orchstate::{EncodingError, Error, Revision, State, StoreError};

use crate::frames;
use crate::recorder::{Recorder, refusal, to_bytes};
use crate::tables::{self, builder, image, item, put};

/// The image at each revision from 0 to 4, and the journal. Each record's last field is a zero.
fn history() -> (Vec<Vec<u8>>, Vec<u8>) {
    let host = Recorder::new(builder());
    let mut images = vec![image(&host.state)];
    for id in 0..4 {
        put(&host.state, item(id, 0));
        images.push(image(&host.state));
    }
    (images, to_bytes(&host.journal()))
}

fn recover(image: &[u8], journal: &[u8]) -> (State, Recovery) {
    let state = tables::state();
    let recovery = state.recover(image, journal).unwrap();
    (state, recovery)
}

#[track_caller]
fn refused(image: &[u8], journal: &[u8]) -> RecoveryError {
    match refusal(&tables::state(), |state| state.recover(image, journal)) {
        Error::Recovery(error) => error,
        other => panic!("{other}"),
    }
}

#[test]
fn any_image_goes_with_any_journal_that_reaches_it() {
    let (images, journal) = history();
    let records = frames::split(&journal);
    for (at, stored) in images.iter().enumerate() {
        for first in 0..=at {
            let journal = records[first..].concat();
            let (state, recovery) = recover(stored, &journal);
            assert_eq!(image(&state), images[4]);
            let found = (
                recovery.revision.get(),
                recovery.journal_length,
                recovery.torn_bytes,
            );
            assert_eq!(found, (4, journal.len() as u64, 0));
        }
    }
}

#[test]
fn a_journal_that_is_cut_at_any_byte_keeps_its_whole_records_with_or_without_zeros_after() {
    let (images, journal) = history();
    let lengths = frames::split(&journal)
        .into_iter()
        .map(|record| record.len());
    let ends = Vec::from_iter(lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    }));
    for cut in crate::support::sample(0..=journal.len()) {
        let whole = ends.partition_point(|end| *end <= cut);
        let length = ends[..whole].last().map_or(0, |end| *end);
        for zeros in [0, 1, 30, journal.len() - cut, 20_000] {
            let torn = [&journal[..cut], &vec![0; zeros]].concat();
            let (state, recovery) = recover(&images[0], &torn);
            assert_eq!(image(&state), images[whole], "{cut} and {zeros}");
            let found = (recovery.journal_length, recovery.torn_bytes);
            assert_eq!(found, (length as u64, (torn.len() - length) as u64));
        }
    }
}

#[test]
fn a_changed_bit_is_never_taken_for_a_torn_tail() {
    let (images, journal) = history();
    let records = frames::split(&journal);
    let starts = Vec::from_iter((0..4).map(|count| records[..count].concat().len()));
    let bits = (0..journal.len() * 8).step_by(crate::support::stride() as usize);
    for (at, bit) in bits.map(|bit| (bit / 8, bit % 8)) {
        let mut damaged = journal.clone();
        damaged[at] ^= 1 << bit;
        for zeros in [0, 100] {
            damaged.resize(journal.len() + zeros, 0);
            let error = refused(&images[0], &damaged);
            let start = starts[starts.partition_point(|start| *start <= at) - 1] as u64;
            assert!(
                matches!(error, RecoveryError::Journal { offset, .. } if offset == start),
                "{error}"
            );
        }
    }
}

#[test]
fn a_changed_bit_in_a_last_record_of_format_1_that_ends_in_a_zero_is_damage() {
    let row = frames::row(1, &frames::pack(item(1, 0)));
    let mut journal = frames::change_set("items", 1, &row);
    assert_eq!(recover(&[], &journal).1.revision.get(), 1);
    journal[frames::HEADER + 2] ^= 1;
    assert!(matches!(
        refused(&[], &journal),
        RecoveryError::Journal { offset: 0, .. }
    ));
}

#[test]
fn zeros_before_a_whole_record_are_damage() {
    let (images, journal) = history();
    let mut records = frames::split(&journal);
    records[2].fill(0);
    let error = refused(&images[0], &records.concat());
    assert!(
        matches!(error, RecoveryError::Journal { offset, .. } if offset == records[..2].concat().len() as u64)
    );
}

#[test]
fn an_image_and_a_journal_that_do_not_belong_together_are_refused() {
    let ((images, journal), (_, foreign)) = (history(), history());
    let (own, foreign) = (frames::split(&journal), frames::split(&foreign));
    for journal in [&foreign[..1], &foreign[..3], &foreign[..], &own[..2]] {
        let error = refused(&images[3], &journal.concat());
        assert!(matches!(error, RecoveryError::Unrelated { image } if image.get() == 3));
    }
    let cause = |image, journal: &[Vec<u8>]| match refused(image, &journal.concat()) {
        RecoveryError::JournalRefused { cause, .. } => cause,
        other => panic!("{other}"),
    };
    assert!(matches!(
        cause(&images[3], &foreign[3..]),
        StoreError::Diverged { .. }
    ));
    assert!(matches!(
        cause(&images[1], &own[2..]),
        StoreError::Gap { .. }
    ));
    let swapped = refused(&journal, &images[0]);
    assert!(matches!(
        swapped,
        RecoveryError::Image {
            cause: EncodingError::Foreign { .. }
        }
    ));
}

#[test]
fn an_empty_image_will_do_only_with_a_journal_from_the_first_commit() {
    let (images, journal) = history();
    let state = tables::state();
    assert_eq!(
        state
            .recover(io::empty(), &*journal)
            .unwrap()
            .revision
            .get(),
        4
    );
    assert_eq!(image(&state), images[4]);
    for journal in [&[][..], &frames::split(&journal)[1]] {
        let cause = EncodingError::Truncated { what: "an image" };
        assert_eq!(refused(&[], journal), RecoveryError::Image { cause });
    }
}

#[test]
fn a_reader_that_fails_is_not_taken_for_a_torn_tail() {
    struct Failing;

    impl io::Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("bad sector"))
        }
    }

    let (images, journal) = history();
    for start in [&journal[..30], &journal, &[0; 99]] {
        let error = tables::state().recover(&*images[0], io::Read::chain(start, Failing));
        assert!(error.unwrap_err().to_string().ends_with("bad sector"));
    }
}

#[test]
fn a_journal_that_ends_before_an_acknowledged_revision_is_refused() {
    let host = Recorder::new(builder());
    let empty = image(&host.state);
    (0..1000).for_each(|id| put(&host.state, item(id, 0)));
    let (whole, kept) = (to_bytes(&host.journal()), to_bytes(&host.journal()[..10]));
    let zeroed = [kept.clone(), vec![0; whole.len() - kept.len()]].concat();
    let (reached, acknowledged) = (Revision::new(10), Revision::new(1000));
    for journal in [kept, zeroed] {
        let error = refusal(&tables::state(), |state| {
            state.recover_through(&*empty, &*journal, acknowledged)
        });
        assert_eq!(
            error,
            RecoveryError::EndsEarly {
                reached,
                acknowledged
            }
            .into()
        );
    }
    for noted in [reached, acknowledged] {
        let recovery = tables::state().recover_through(&*empty, &*whole, noted);
        assert_eq!(recovery.unwrap().revision, acknowledged);
    }
}
