//! Tests that fail each system call in turn, and that cut the power before each call.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::power::DiskModel;
use super::support::{Files, builder, count, counted, dir_with, files, open, tempdir, undivided};
use super::{Directory, Error, Hooked, hook};
use crate::files::Call;

struct Disk {
    model: DiskModel,
    calls: usize,
    fails: Box<dyn Fn(usize) -> bool + Send>,
    /// The counter's value after the last acknowledged commit.
    acknowledged: u64,
    /// The files that a power cut before each call could have left, each with the count that was
    /// acknowledged by then.
    cuts: Option<BTreeSet<(Files, u64)>>,
}

fn watched(
    dir: &Path,
    fails: impl Fn(usize) -> bool + Send + 'static,
) -> (Arc<Mutex<Disk>>, Hooked) {
    let disk = Arc::new(Mutex::new(Disk {
        model: DiskModel::new(dir),
        calls: 0,
        fails: Box::new(fails),
        acknowledged: 0,
        cuts: None,
    }));
    let shared = Arc::clone(&disk);
    let hooked = hook(dir, move |call, path| {
        let disk = &mut *shared.lock();
        if let Some(cuts) = &mut disk.cuts {
            cuts.extend((disk.model.outcomes().into_iter()).map(|left| (left, disk.acknowledged)));
        }
        let fails = (disk.fails)(disk.calls);
        disk.calls += 1;
        disk.model.record(call, path, !fails);
        match fails {
            true => Err(io::Error::other("the disk failed")),
            false => Ok(()),
        }
    });
    (disk, hooked)
}

/// Opens a directory, commits, takes images and closes it. A failure after the opening does not
/// stop the run.
fn run_host(dir: &Path, disk: &Mutex<Disk>) {
    let Ok(directory) = Directory::open(dir, builder()) else {
        return;
    };
    for step in 0..7 {
        match count(directory.state(), 0) {
            Ok(count) => disk.lock().acknowledged = count,
            Err(error) => assert!(error.to_string().ends_with("the disk failed"), "{error}"),
        }
        if step % 3 == 1 {
            let taken = directory.checkpoint();
            assert_eq!(taken.err(), directory.status().image_failure);
        }
    }
    let status = directory.status();
    assert_eq!(
        status.journal_failure.is_some(),
        directory.state().stats().halted.is_some()
    );
    let failure = status.journal_failure.or(status.image_failure);
    assert!(directory.close().is_err() || failure.is_none());
}

/// Returns three starting points: an empty directory, a directory of an earlier release, and a
/// directory whose host was killed during a write, just after a checkpoint had created the next
/// segment.
fn starts() -> [Files; 3] {
    let dir = tempdir();
    let directory = open(dir.path());
    (0..3).for_each(|_| drop(count(directory.state(), 0)));
    let mut killed = files(dir.path());
    killed.get_mut("journal.1").unwrap().extend(b"ORCH");
    killed.insert("journal.2".into(), Vec::new());
    [Files::new(), undivided(3), killed]
}

#[track_caller]
fn assert_keeps(left: &Files, acknowledged: u64) {
    let dir = dir_with(left);
    assert!(
        counted(&open(dir.path()), 0) >= acknowledged,
        "{:?}",
        left.keys()
    );
}

#[test]
fn no_acknowledged_commit_is_lost_whenever_the_power_is_cut() {
    for start in starts() {
        let dir = dir_with(&start);
        let (disk, _hooked) = watched(dir.path(), |_| false);
        disk.lock().cuts = Some(BTreeSet::new());
        run_host(dir.path(), &disk);
        let cuts = disk.lock().cuts.take().unwrap();
        println!("{} outcomes of a power cut", cuts.len());
        assert!(cuts.len() > 50);
        (cuts.iter()).for_each(|(left, acknowledged)| assert_keeps(left, *acknowledged));
    }
}

#[test]
#[ignore = "slow"]
fn no_acknowledged_commit_is_lost_whichever_call_fails_once_or_from_then_on() {
    for (start, lasts) in starts()
        .iter()
        .flat_map(|start| [(start, false), (start, true)])
    {
        for failing in 0.. {
            let dir = dir_with(start);
            let fails = move |call| call == failing || (lasts && call > failing);
            let (disk, _hooked) = watched(dir.path(), fails);
            run_host(dir.path(), &disk);
            let (calls, acknowledged) = {
                let mut disk = disk.lock();
                disk.fails = Box::new(|_| false);
                (disk.calls, disk.acknowledged)
            };

            // The host is restarted without a reboot, commits once more, and then loses its power.
            let directory = open(dir.path());
            assert!(counted(&directory, 0) >= acknowledged);
            let acknowledged = count(directory.state(), 0).unwrap();
            let outcomes = BTreeSet::from_iter(disk.lock().model.outcomes());
            (outcomes.iter()).for_each(|left| assert_keeps(left, acknowledged));
            if calls <= failing {
                println!("{calls} calls");
                assert!(calls > 40);
                break;
            }
        }
    }
}

#[test]
fn a_close_and_an_image_note_the_last_revision_so_that_it_outlasts_a_power_cut() {
    let endings: [fn(Directory) -> Option<Directory>; 2] = [
        |directory| directory.close().map(|()| None).unwrap(),
        |directory| directory.checkpoint().map(|_| Some(directory)).unwrap(),
    ];
    for end in endings {
        let dir = tempdir();
        let (disk, _hooked) = watched(dir.path(), |_| false);
        let directory = open(dir.path());
        let before = files(dir.path());
        count(directory.state(), 0).unwrap();
        let _running = end(directory);
        for mut left in disk.lock().model.outcomes() {
            left.insert("image".into(), before["image"].clone());
            let segments = left
                .iter_mut()
                .filter(|(name, _)| name.starts_with("journal"));
            segments.for_each(|(_, bytes)| bytes.clear());
            let refused = Directory::open(dir_with(&left).path(), builder());
            assert!(matches!(refused, Err(Error::LostCommits { .. })));
        }
    }
}

#[test]
fn a_failed_image_halts_nothing_leaves_no_file_and_shows_in_the_status() {
    let dir = tempdir();
    let directory = open(dir.path());
    let kinds: [fn(Call) -> bool; 4] = [
        |call| call == Call::Create,
        |call| matches!(call, Call::Write { .. }),
        |call| call == Call::Sync,
        |call| call == Call::Rename,
    ];
    for is_failing in kinds {
        let hooked = hook(dir.path(), move |call, path| {
            match is_failing(call) && path.file_stem().is_some_and(|stem| stem == "image") {
                true => Err(io::Error::other("the disk failed")),
                false => Ok(()),
            }
        });
        count(directory.state(), 0).unwrap();
        let error = directory.checkpoint().unwrap_err();
        assert!(error.to_string().contains("image"), "{error}");
        assert_eq!(directory.status().image_failure, Some(error));
        assert!(!dir.path().join("image.new").exists());
        count(directory.state(), 0).unwrap();
        drop(hooked);
    }
    directory.checkpoint().unwrap();
    assert_eq!(
        (directory.status().image_failure, files(dir.path()).len()),
        (None, 3)
    );
}

#[test]
fn a_restore_that_fails_or_is_cut_off_never_leaves_an_empty_state() {
    let (source, backups) = (dir_with(&undivided(3)), tempdir());
    let backup = backups.path().join("backup");
    open(source.path()).backup(&backup).unwrap();
    for failing in 0.. {
        let dir = tempdir();
        let (disk, hooked) = watched(dir.path(), move |call| call == failing);
        disk.lock().cuts = Some(BTreeSet::new());
        let restored = Directory::restore(&backup, dir.path(), builder());
        drop(hooked);
        for (left, _) in disk
            .lock()
            .cuts
            .take()
            .unwrap()
            .iter()
            .filter(|(left, _)| !left.is_empty())
        {
            let opened = Directory::open(dir_with(left).path(), builder());
            assert!(
                opened.is_err() || counted(&opened.unwrap(), 0) == 3,
                "{:?}",
                left.keys()
            );
        }
        if restored.is_ok() {
            (disk.lock().model.outcomes().iter()).for_each(|left| assert_keeps(left, 3));
            break;
        }
        assert_eq!(files(dir.path()), Files::new());
    }
}

#[test]
fn accepting_a_loss_can_be_cut_off_at_any_call_and_done_again() {
    let [.., mut damaged] = starts();
    let journal = damaged.get_mut("journal.1").unwrap();
    journal.truncate(journal.len() - 10);
    let dir = dir_with(&damaged);
    let (disk, _hooked) = watched(dir.path(), |_| false);
    disk.lock().cuts = Some(BTreeSet::new());
    Directory::accept_loss(dir.path(), builder()).unwrap();
    for (left, _) in disk.lock().cuts.take().unwrap() {
        let dir = dir_with(&left);
        Directory::accept_loss(dir.path(), builder()).unwrap();
        let directory = open(dir.path());
        assert_eq!(counted(&directory, 0), 2);
        assert!(directory.status().revision.get() > 3);
    }
}
