//! Tests on a disk that is full or slow.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, io, thread};

use orchstate::crossbeam_channel::bounded;

use super::support::{Meter, builder, count, counted, dir_with, files, open, tempdir, undivided};
use super::{Directory, Error, Options, hook};
use crate::files::Call;

fn used(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).unwrap();
    entries
        .filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()))
        .sum()
}

/// Refuses a call that would take the directory past `capacity` bytes. A refused write first fills
/// the remaining space.
fn check_room(dir: &Path, capacity: u64, call: Call, path: &Path) -> io::Result<()> {
    let free = capacity.saturating_sub(used(dir));
    match call {
        Call::Create if free == 0 => Err(io::ErrorKind::StorageFull.into()),
        Call::Write { offset, length }
            if offset + length as u64 > path.metadata()?.len() + free =>
        {
            let file = fs::File::options().write(true).open(path)?;
            file.set_len(path.metadata()?.len() + free)?;
            Err(io::ErrorKind::StorageFull.into())
        }
        _ => Ok(()),
    }
}

fn limited(dir: &Path, capacity: u64) -> super::Hooked {
    let own = dir.to_owned();
    hook(dir, move |call, path| {
        check_room(&own, capacity, call, path)
    })
}

fn is_image_write(call: Call, path: &Path) -> bool {
    matches!(call, Call::Write { .. }) && path.ends_with("image.new")
}

#[test]
fn a_full_disk_loses_nothing_and_opens_again_while_it_is_still_full() {
    for capacity in (1200..9000).step_by(611) {
        let dir = tempdir();
        let hooked = limited(dir.path(), capacity);
        let options = Options::new().journal_bytes(500);
        let directory = Directory::open_with(dir.path(), builder(), options).unwrap();
        let acknowledged = (0..)
            .take_while(|id| count(directory.state(), *id).is_ok())
            .count();
        let error = directory.close().unwrap_err();
        assert!(
            matches!(
                error,
                Error::Io {
                    kind: io::ErrorKind::StorageFull,
                    ..
                }
            ),
            "{error}"
        );
        assert!(!dir.path().join("image.new").exists());

        drop(hooked);
        let hooked = limited(dir.path(), used(dir.path()));
        let directory = open(dir.path());
        assert_eq!(directory.state().snapshot().count::<Meter>(), acknowledged);
        drop(hooked);
        count(directory.state(), 0).unwrap();
    }
}

#[test]
fn a_directory_whose_disk_filled_during_an_image_opens_again() {
    let current = dir_with(&undivided(3));
    open(current.path()).close().unwrap();
    for mut left in [undivided(3), files(current.path())] {
        left.insert("image.new".into(), vec![1; 5000]);
        let dir = dir_with(&left);
        let _hooked = limited(dir.path(), used(dir.path()));
        assert_eq!(count(open(dir.path()).state(), 0), Ok(4));
    }
}

#[test]
fn an_image_that_fills_the_disk_gives_way_to_a_commit() {
    let dir = tempdir();
    let directory = open(dir.path());
    let meters = |tx: &mut orchstate::Transaction<'_>| {
        (0..100).try_for_each(|id| tx.put(Meter { id, count: 0 }))
    };
    directory.state().transact(meters).unwrap();

    // The disk is full from the image's second write until the image's file is removed.
    let ((filled, is_filled), (refused, is_refused)) = (bounded(1), bounded(1));
    let (draft, writes) = (dir.path().join("image.new"), AtomicUsize::new(0));
    let _hooked = hook(dir.path(), move |call, path| {
        if is_image_write(call, path) && writes.fetch_add(1, Ordering::Relaxed) == 1 {
            filled.send(()).unwrap();
            is_refused.recv().unwrap();
        } else if !matches!(call, Call::Write { .. }) || path == draft || !draft.exists() {
            return Ok(());
        }
        _ = refused.try_send(());
        Err(io::ErrorKind::StorageFull.into())
    });
    thread::scope(|scope| {
        let image = scope.spawn(|| directory.checkpoint());
        is_filled.recv().unwrap();
        assert_eq!(count(directory.state(), 0), Ok(1));
        assert!(image.join().unwrap().is_err());
    });
    drop(directory);
    assert_eq!(counted(&open(dir.path()), 0), 1);
}

#[test]
fn commits_go_on_during_each_call_of_an_image() {
    let dir = tempdir();
    let directory = open(dir.path());
    count(directory.state(), 0).unwrap();
    let (state, imaging) = (directory.state().clone(), thread::current().id());
    let hooked = hook(dir.path(), move |_, _| {
        if thread::current().id() == imaging {
            thread::scope(|scope| scope.spawn(|| count(&state, 0).unwrap()).join().unwrap());
        }
        Ok(())
    });
    directory.checkpoint().unwrap();
    drop(hooked);
    let acknowledged = counted(&directory, 0);
    assert!(acknowledged > 10);
    directory.close().unwrap();
    assert_eq!(counted(&open(dir.path()), 0), acknowledged);
}

#[test]
fn a_lone_writer_makes_every_call_on_its_own_thread() {
    let dir = tempdir();
    let directory = open(dir.path());
    let writer = thread::current().id();
    let _hooked = hook(dir.path(), move |_, _| {
        match thread::current().id() == writer {
            true => Ok(()),
            false => Err(io::Error::other("another thread was woken")),
        }
    });
    (1..=20).for_each(|expected| assert_eq!(count(directory.state(), 0), Ok(expected)));
}

#[test]
fn the_commits_that_arrive_during_one_sync_share_the_next() {
    let dir = tempdir();
    let directory = open(dir.path());
    let (state, is_first) = (directory.state().clone(), AtomicBool::new(true));
    let syncs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&syncs);
    let _hooked = hook(dir.path(), move |call, _| {
        if call == Call::Sync {
            counter.fetch_add(1, Ordering::Relaxed);
            let waits = is_first.swap(false, Ordering::Relaxed);
            while waits && state.stats().staged_commits < 16 {
                thread::yield_now();
            }
        }
        Ok(())
    });
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| count(directory.state(), 0).unwrap());
        }
    });
    assert!(syncs.load(Ordering::Relaxed) <= 2);
}
