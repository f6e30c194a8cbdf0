//! One checker for each point of the contract, over random histories.

use orchstate::{Event, WatchError};
use proptest::prelude::*;

use crate::script::{Heard, History, Read, Reader, script};
use crate::selection::{Delta, Rows, Selection, apply, deltas, typed};
use crate::support::config;

fn heard(read: &Read) -> Option<&Heard> {
    read.result.as_ref().ok()?.as_ref()
}

/// The matching changes that the reader had not yet heard at this read.
fn owed(history: &History, reader: &Reader, reached: u64, read: &Read) -> Vec<Delta> {
    history.deltas(reader.selection, reached, read.at)
}

fn commit_size(history: &History, revision: u64) -> usize {
    let size = |selection| {
        history
            .deltas(selection, revision.saturating_sub(1), revision)
            .len()
    };
    size(Selection::All) + size(Selection::Passwords)
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn a_snapshot_is_followed_by_exactly_the_matching_commits(script in script()) {
        let history = script.play();
        for (reader, reached, read) in history.reads().filter(|(_, _, read)| !read.stopped) {
            match (heard(read), reached) {
                (Some(heard), _) if heard.is_snapshot => {
                    let rows = heard.deltas.iter().map(|delta| (delta.key, delta.new.clone().unwrap()));
                    prop_assert!(rows.eq(reader.selection.rows(&history.models[read.at as usize])));
                    prop_assert_eq!(heard.revision, read.at);
                }
                (Some(heard), Some(reached)) => {
                    prop_assert_eq!(&heard.deltas, &owed(&history, reader, reached, read));
                    prop_assert_eq!(heard.deltas.last().map(|delta| delta.revision), Some(heard.revision));
                }
                (None, Some(reached)) => prop_assert_eq!(owed(&history, reader, reached, read), []),
                (_, None) => prop_assert!(false, "the first event must be a snapshot, ready at once"),
            }
            if let Some(Heard { held: Some(event), deltas: then, .. }) = heard(read) {
                prop_assert_eq!(&deltas(event), then, "an event never changes");
            }
        }
    }

    #[test]
    fn whoever_is_woken_for_a_revision_reads_it(script in script()) {
        let history = script.play();
        for (reader, _, read) in history.reads() {
            prop_assert!(heard(read).is_none_or(|heard| heard.revision <= read.at));
            let woken_at = read.woken_at.as_ref().and_then(|at| at.lock().unwrap().first().copied());
            if let Some(seen) = woken_at.filter(|seen| Some(*seen) != reader.left_at) {
                prop_assert!(seen > read.at);
                prop_assert_ne!(history.deltas(reader.selection, seen - 1, seen), []);
            }
        }
    }

    #[test]
    fn a_commit_wakes_those_whose_selection_it_touches_and_no_others(script in script()) {
        let history = script.play();
        for reader in history.readers.iter().filter(|reader| reader.left_at.is_none()) {
            for (read, next) in reader.reads.iter().zip(&reader.reads[1..]) {
                let Some(woken_at) = &read.woken_at else { continue };
                // The next read may take the waker's place.
                let mut woken_at = woken_at.lock().unwrap().clone();
                prop_assert!(woken_at.len() <= 1, "wake-ups are one-shot");
                woken_at.retain(|at| *at <= next.at);
                let touches = history.deltas(reader.selection, read.at, next.at);
                prop_assert_eq!(woken_at.first(), touches.first().map(|delta| &delta.revision));
            }
        }
    }

    #[test]
    fn the_log_is_bounded_and_only_a_watcher_that_missed_something_starts_afresh(script in script()) {
        let history = script.play();
        let mut total = 0;
        for stats in &history.stats[1..] {
            let revision = stats.revision.get();
            let held = (0..stats.log_commits as u64).map(|back| commit_size(&history, revision - back));
            prop_assert_eq!(stats.log_changes, held.sum::<usize>());
            prop_assert!(stats.log_commits == 1 || stats.log_changes <= script.capacity);
            total += commit_size(&history, revision);
            prop_assert!(stats.log_commits >= 1 && (total > script.capacity || stats.log_changes == total));
        }
        for (reader, reached, read) in history.reads().filter(|(reader, ..)| reader.resumed.is_none()) {
            if let Some((heard, reached)) = heard(read).zip(reached) {
                let missed = owed(&history, reader, reached, read).first().map(|delta| delta.revision);
                prop_assert_eq!(heard.is_snapshot, missed.is_some_and(|missed| missed < read.oldest));
            }
        }
    }

    #[test]
    fn a_watcher_resumes_exactly_when_the_log_can_serve_it(script in script()) {
        let history = script.play();
        for reader in &history.readers {
            let first = reader.reads.first().filter(|read| !read.stopped);
            let Some(((from, oldest), read)) = reader.resumed.zip(first) else { continue };
            let owed = owed(&history, reader, from, read);
            let lost = from + 1 < oldest || owed.first().is_some_and(|delta| delta.revision < read.oldest);
            prop_assert_eq!(heard(read).is_some_and(|heard| heard.is_snapshot), lost);
            if !lost {
                prop_assert_eq!(heard(read).map_or(Vec::new(), |heard| heard.deltas.clone()), owed);
            }
        }
    }

    #[test]
    fn every_way_of_reading_folds_to_the_state_and_a_channel_is_ready_when_a_read_is(script in script()) {
        let history = script.play();
        for reader in &history.readers {
            let rows = |revision: u64| reader.selection.rows(&history.models[revision as usize]);
            let mut mirror = reader.resumed.map_or(Rows::new(), |(from, _)| rows(from));
            for read in reader.reads.iter().filter(|read| !read.stopped) {
                let mut by_net = mirror.clone();
                if let Some(heard) = heard(read) {
                    mirror.retain(|_, _| !heard.is_snapshot);
                    apply(&mut mirror, heard.deltas.iter().cloned());
                    if let Some(Event::Changes(changes)) = &heard.held {
                        apply(&mut by_net, changes.net().iter().map(typed));
                        prop_assert_eq!(&by_net, &mirror);
                    }
                }
                reader.selection.assert_mirrors(&mirror, &rows(read.at));
            }
            for read in &reader.reads {
                prop_assert!(read.ready.is_none_or(|ready| ready != matches!(read.result, Ok(None))));
            }
        }
    }

    #[test]
    fn a_watcher_ends_at_once_when_stopped_and_after_the_last_commit_when_closed(script in script()) {
        let history = script.play();
        for (reader, reached, read) in history.reads() {
            match read.result {
                _ if read.stopped => prop_assert_eq!(read.result.as_ref().err(), Some(&WatchError::Stopped)),
                Err(error) => {
                    prop_assert!(error == WatchError::Closed && read.closed);
                    prop_assert_eq!(owed(&history, reader, reached.unwrap(), read), []);
                }
                Ok(None) => prop_assert!(!read.closed),
                Ok(Some(_)) => {}
            }
        }
        for reader in history.readers.iter().filter(|reader| reader.left_at.is_none()) {
            prop_assert!(reader.reads.last().unwrap().result.is_err());
        }
    }
}
