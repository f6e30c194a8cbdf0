//! Opening, committing, taking images and closing.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{fs, thread};

use orchstate::{Record, Revision, State, StoreError, Writable};
use orchstate_disk::{Directory, Error, Options};
use serde::{Deserialize, Serialize};

use crate::support::{
    Files, Meter, builder, count, counted, dir_with, files, open, tempdir, undivided,
};

#[test]
fn each_commit_is_in_the_files_when_it_returns() {
    let root = tempdir();
    let dir = root.path().join("made/on/demand");
    let directory = open(&dir);
    for expected in 1..=3 {
        count(directory.state(), 0).unwrap();
        let copy = dir_with(&files(&dir));
        assert_eq!(counted(&open(copy.path()), 0), expected);
    }
}

#[test]
fn a_caller_that_does_not_block_is_served_too() {
    let dir = tempdir();
    let directory = open(dir.path());
    let stage = |id| directory.state().stage(|tx| tx.put(Meter { id, count: 7 }));
    stage(0).unwrap().wait().unwrap();
    let last = stage(1).unwrap();
    directory.close().unwrap();
    last.wait().unwrap();
    assert_eq!(counted(&open(dir.path()), 1), 7);
}

#[test]
fn a_panic_in_a_rows_destructor_leaves_no_later_commit_waiting() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Touchy(u8, #[serde(skip)] bool);
    impl PartialEq for Touchy {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }
    impl Drop for Touchy {
        fn drop(&mut self) {
            if self.1 {
                std::panic::resume_unwind(Box::new("on purpose"));
            }
        }
    }
    impl Record for Touchy {
        const TABLE: &'static str = "touchy";
        type Key = ();
        fn key(&self) {}
    }
    impl Writable for Touchy {}

    let dir = tempdir();
    let directory = Directory::open(
        dir.path(),
        State::builder().table::<Touchy>().log_capacity(1),
    )
    .unwrap();
    for version in 0..20 {
        let staged = directory
            .state()
            .stage(|tx| tx.put(Touchy(version, version == 0)));
        staged.unwrap().wait().unwrap();
    }
}

#[test]
fn images_keep_the_files_small_under_many_writers() {
    let dir = tempdir();
    let options = Options::new().journal_bytes(2000);
    let directory = Directory::open_with(dir.path(), builder(), options).unwrap();
    thread::scope(|scope| {
        for id in 0..8 {
            let directory = &directory;
            // Each writer continues until the directory has taken images by itself.
            scope.spawn(move || {
                while count(directory.state(), id).unwrap() < 50 || directory.status().images < 3 {}
            });
        }
    });
    let digest = directory.state().snapshot().digest();
    directory.close().unwrap();
    let left = files(dir.path());
    assert!(
        left.len() == 3 && left.values().all(|bytes| bytes.len() <= 2000),
        "{:?}",
        left.keys()
    );
    assert_eq!(open(dir.path()).state().snapshot().digest(), digest);
}

#[test]
fn a_host_that_lives_for_one_commit_gets_its_images_too() {
    let dir = tempdir();
    for _ in 0..20 {
        let options = Options::new().journal_bytes(300);
        let directory = Directory::open_with(dir.path(), builder(), options).unwrap();
        assert!(directory.status().journal_bytes <= 300);
        count(directory.state(), 0).unwrap();
    }
}

#[test]
fn the_status_follows_commits_and_checkpoints() {
    let dir = tempdir();
    let directory = open(dir.path());
    count(directory.state(), 0).unwrap();
    let length = |name: &str| files(dir.path())[name].len() as u64;
    let status = directory.status();
    assert_eq!(
        (status.revision.get(), status.journal_bytes),
        (1, length("journal.1"))
    );

    assert_eq!(directory.checkpoint(), Ok(status.revision));
    let status = directory.status();
    assert_eq!(
        (status.images, status.journal_bytes, status.image_bytes),
        (1, 0, length("image"))
    );
    assert!(
        files(dir.path())
            .keys()
            .eq(["acknowledged", "image", "journal.2"])
    );
}

#[test]
fn a_second_host_is_refused_until_the_first_has_closed() {
    let dir = tempdir();
    let first = open(dir.path());
    let path = dir.path().into();
    let locked = Error::Locked { path };
    assert_eq!(Directory::open(dir.path(), builder()).unwrap_err(), locked);
    assert_eq!(Directory::accept_loss(dir.path(), builder()), Err(locked));
    let _outlives_its_directory = first.state().clone();
    drop(first);
    drop(open(dir.path()));
}

#[test]
fn closing_under_writers_keeps_what_they_were_told_and_refuses_the_rest() {
    for _ in 0..10 {
        let dir = tempdir();
        let directory = open(dir.path());
        let state = directory.state().clone();
        let acknowledged = thread::scope(|scope| {
            let write = || std::iter::from_fn(|| count(&state, 0).ok()).last();
            let writers = [(); 4].map(|()| scope.spawn(write));
            state.wait_for(Revision::new(10)).unwrap();
            directory.close().unwrap();
            writers
                .map(|writer| writer.join().unwrap())
                .into_iter()
                .max()
                .unwrap()
        });
        assert_eq!(Some(counted(&open(dir.path()), 0)), acknowledged);
        let refused = count(&state, 0).unwrap_err();
        assert!(
            matches!(refused, orchstate::Error::Store(StoreError::Halted { cause }) if cause.ends_with("was closed"))
        );
    }
}

#[test]
fn only_the_owner_can_read_the_files() {
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (root, copied) = (tempdir(), dir_with(&undivided(1)));
    fs::set_permissions(
        copied.path().join("journal"),
        PermissionsExt::from_mode(0o644),
    )
    .unwrap();
    let _adopted = open(copied.path());
    let made = root.path().join("state");
    let directory = open(&made);
    count(directory.state(), 0).unwrap();
    directory.checkpoint().unwrap();
    directory.backup(made.join("backup")).unwrap();
    assert_eq!(mode(&made), 0o700);
    for dir in [&made, copied.path()] {
        (files(dir).keys()).for_each(|name| assert_eq!(mode(&dir.join(name)), 0o600, "{name}"));
    }
}

#[test]
fn a_builder_whose_commits_would_not_reach_the_directory_is_refused() {
    let dir = tempdir();
    let replica = Directory::open(dir.path(), builder().replica());
    assert!(matches!(replica, Err(Error::Replica { .. })));
    let journalled = State::builder().journal(|_| Ok::<_, String>(()));
    assert!(matches!(
        Directory::open(dir.path(), journalled),
        Err(Error::State { .. })
    ));
    assert_eq!(files(dir.path()), Files::new());
}

#[test]
fn a_crash_at_any_step_of_the_earlier_example_recovers() {
    let (empty, counted_to_3) = (undivided(0), undivided(3));
    let imaged = dir_with(&counted_to_3);
    open(imaged.path()).checkpoint().unwrap();
    let (first, image) = (&*empty["image"], &*files(imaged.path())["image"].clone());
    let journal = &*counted_to_3["journal"];
    type Left<'a> = &'a [(&'a str, &'a [u8])];
    let crashes: [(Left<'_>, u64); 7] = [
        (&[("journal.new", b"")], 0),
        (&[("journal.new", b""), ("image.new", &first[..9])], 0),
        (&[("journal.new", b""), ("image", first)], 0),
        (
            &[
                ("image", first),
                ("journal", journal),
                ("image.new", &image[..30]),
            ],
            3,
        ),
        (
            &[("image", first), ("journal", journal), ("image.new", image)],
            3,
        ),
        (
            &[
                ("image", image),
                ("journal", journal),
                ("journal.copy", b""),
            ],
            3,
        ),
        (&[("image", image), ("journal", b"")], 3),
    ];
    for (left, expected) in crashes {
        let dir = dir_with(
            &left
                .iter()
                .map(|(name, bytes)| (name.to_string(), bytes.to_vec()))
                .collect(),
        );
        assert_eq!(count(open(dir.path()).state(), 0), Ok(expected + 1));
        assert_eq!(counted(&open(dir.path()), 0), expected + 1);
        assert!(
            files(dir.path())
                .keys()
                .eq(["acknowledged", "image", "journal.1"])
        );
    }
}

#[test]
fn a_waker_that_blocks_on_the_journals_thread_is_refused_and_holds_up_no_writer() {
    struct Blocking(State, mpsc::Sender<Result<u64, orchstate::Error>>);

    impl Wake for Blocking {
        fn wake(self: Arc<Self>) {
            let _staged = self.0.stage(|tx| tx.next_id("staged"));
            drop(self.1.send(self.0.transact(|tx| tx.next_id("blocking"))));
        }
    }

    let root = tempdir();
    let directory = open(root.path());
    let (state, (sender, outcome)) = (directory.state(), mpsc::channel());
    let waker = Waker::from(Arc::new(Blocking(state.clone(), sender)));
    let revision = Revision::new(state.snapshot().revision().get() + 1);
    let mut next = Box::pin(state.wait_for_async(revision));
    let polled = next.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(polled.is_pending());
    let _ticket = state.stage(|tx| tx.next_id("first")).unwrap();
    assert_eq!(
        outcome.recv_timeout(Duration::from_secs(60)).unwrap(),
        Err(StoreError::HoldsBatch.into())
    );
    assert_eq!(state.transact(|tx| tx.next_id("staged")), Ok(1));
    drop(next);
    directory.close().unwrap();
}
