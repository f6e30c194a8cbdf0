//! Backing up a running directory, and restoring the backup.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use orchstate_disk::{Directory, Error};

use crate::support::{builder, count, counted, dir_with, files, open, tempdir, undivided};

#[test]
fn a_backup_under_a_writer_restores_to_its_revision_in_a_new_history_each_time() {
    let (dir, root) = (dir_with(&undivided(3)), tempdir());
    let (directory, backup) = (open(dir.path()), root.path().join("backup"));
    let is_done = AtomicBool::new(false);
    let revision = thread::scope(|scope| {
        scope.spawn(|| {
            while count(directory.state(), 0).is_ok() && !is_done.load(Ordering::Relaxed) {}
        });
        let revision = directory
            .backup(&backup)
            .and_then(|_| directory.backup(&backup));
        is_done.store(true, Ordering::Relaxed);
        revision.unwrap()
    });
    assert!(files(root.path()).keys().eq(["backup"]));

    let mut highest = directory.status().revision;
    for name in ["first", "second"] {
        let path = root.path().join(name);
        let begins = Directory::restore(&backup, &path, builder()).unwrap();
        assert!(begins > highest);
        assert_eq!(count(open(&path).state(), 0), Ok(revision.get() + 1));
        highest = open(&path).status().revision;
        assert_eq!(highest.get(), begins.get() + 1);
    }
}

#[test]
fn neither_a_backup_nor_a_restore_replaces_the_files_of_a_state() {
    let dir = dir_with(&undivided(3));
    let (directory, backup) = (open(dir.path()), dir.path().join("backup"));
    directory.backup(&backup).unwrap();
    for name in ["image", "./journal.1", "journal.2", "acknowledged"] {
        let refused = directory.backup(dir.path().join(name));
        assert!(matches!(refused, Err(Error::Occupied { .. })), "{name}");
    }
    directory.close().unwrap();
    let before = files(dir.path());
    let refused = Directory::restore(&backup, dir.path(), builder());
    assert!(matches!(refused, Err(Error::Occupied { .. })));
    assert_eq!(files(dir.path()), before);
    assert_eq!(counted(&open(dir.path()), 0), 3);
}

#[test]
fn a_backup_that_is_damaged_or_missing_makes_no_directory() {
    let root = tempdir();
    let (backup, path) = (root.path().join("backup"), root.path().join("state"));
    let restore = || Directory::restore(&backup, &path, builder());
    assert!(matches!(restore(), Err(Error::Io { .. })));
    fs::write(&backup, &undivided(0)["image"][..30]).unwrap();
    assert!(restore().unwrap_err().to_string().ends_with("truncated"));
    assert!(!path.exists());
}

#[test]
fn a_backup_that_fails_leaves_no_file_and_halts_nothing() {
    let (dir, root) = (dir_with(&undivided(3)), tempdir());
    let (directory, taken) = (open(dir.path()), root.path().join("a directory"));
    fs::create_dir(&taken).unwrap();
    assert!(matches!(directory.backup(&taken), Err(Error::Io { .. })));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert_eq!(count(directory.state(), 0), Ok(4));
    directory.close().unwrap();
}
