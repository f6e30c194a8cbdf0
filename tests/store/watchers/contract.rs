//! One checker for each point of the contract, over random histories.

use orchstate::{Event, WatchError};
use proptest::prelude::*;

use super::script::{Heard, History, Read, Reader, script};
use super::selection::{Delta, Rows, Selection, apply, deltas, typed};
use crate::support::config;

fn heard(read: &Read) -> Option<&Heard> {
    read.result.as_ref().ok()?.as_ref()
}

/// The matching changes that the reader had not yet heard at this read.
fn owed(history: &History, reader: &Reader, reached: u64, read: &Read) -> Vec<Delta> {
    history.deltas(reader.selection, reached, read.at)
}

/// Whether one of a selection's own tables has changed so much since `from` that its log may have
/// dropped some of that. It drops a segment at a time.
fn may_be_lost(
    history: &History,
    capacity: usize,
    selection: Selection,
    from: u64,
    at: u64,
) -> bool {
    let held = capacity.saturating_sub((capacity / 16).max(1));
    (selection.tables().iter()).any(|table| history.deltas(*table, from, at).len() > held)
}

/// The same for what a reader is owed at a read, which starts at the first commit that touched it.
fn may_lag(history: &History, capacity: usize, reader: &Reader, reached: u64, read: &Read) -> bool {
    let first = owed(history, reader, reached, read)
        .first()
        .map(|delta| delta.revision - 1);
    first.is_some_and(|from| may_be_lost(history, capacity, reader.selection, from, read.at))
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
                // Its net changes must fold to the state, which is checked below.
                (_, Some(reached)) if reader.is_net && may_lag(&history, script.capacity, reader, reached, read) => {}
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
    fn each_log_is_bounded_and_a_watcher_starts_afresh_only_through_its_own_tables(script in script()) {
        let history = script.play();
        for stats in &history.stats[1..] {
            let at = stats.revision.get();
            let (mut least, mut most) = (0, 0);
            for table in [Selection::Items, Selection::Notes, Selection::Passwords] {
                let deltas = history.deltas(table, 0, at);
                let newest = deltas.chunk_by(|a, b| a.revision == b.revision).next_back().map_or(0, <[_]>::len);
                let all = deltas.len();
                least += if all <= script.capacity { all } else { 0 };
                // The newest commit is kept whatever its size, with the segment that it starts in.
                most += all.min(script.capacity.max(newest + script.capacity / 16));
            }
            prop_assert!((least..=most).contains(&stats.log_changes));
        }
        for (reader, reached, read) in history.reads().filter(|(reader, ..)| reader.resumed.is_none()) {
            if let Some(reached) = reached.filter(|_| heard(read).is_some_and(|heard| heard.is_snapshot)) {
                prop_assert!(!reader.is_net && may_lag(&history, script.capacity, reader, reached, read));
            }
        }
    }

    #[test]
    fn a_watcher_resumes_whenever_its_own_tables_logs_can_serve_it(script in script()) {
        let history = script.play();
        for reader in &history.readers {
            let first = reader.reads.first().filter(|read| !read.stopped);
            let Some((from, read)) = reader.resumed.zip(first) else { continue };
            if heard(read).is_some_and(|heard| heard.is_snapshot) {
                prop_assert!(may_be_lost(&history, script.capacity, reader.selection, from, read.at));
            } else {
                let heard = heard(read).map_or(Vec::new(), |heard| heard.deltas.clone());
                prop_assert_eq!(heard, owed(&history, reader, from, read));
            }
        }
    }

    #[test]
    fn a_position_is_the_newest_that_misses_nothing(script in script()) {
        let history = script.play();
        for (reader, reached, read) in history.reads().filter(|(_, _, read)| !read.stopped) {
            if heard(read).is_some_and(|heard| heard.is_snapshot) {
                prop_assert_eq!(read.position, None);
            } else if let Some(reached) = reached.filter(|_| !reader.is_net) {
                let first = owed(&history, reader, reached, read).first().map(|delta| delta.revision);
                prop_assert_eq!(read.position, Some(first.map_or(read.at, |first| first - 1)));
            }
        }
    }

    #[test]
    fn every_way_of_reading_folds_to_the_state_and_a_channel_is_ready_when_a_read_is(script in script()) {
        let history = script.play();
        for reader in &history.readers {
            let rows = |revision: u64| reader.selection.rows(&history.models[revision as usize]);
            let mut mirror = reader.resumed.map_or(Rows::new(), rows);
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
            // Net changes may cancel out.
            for read in reader.reads.iter().filter(|_| !reader.is_net) {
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
                    prop_assert!(reader.is_net || owed(&history, reader, reached.unwrap(), read).is_empty());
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
