//! The host of `examples/durable`: killed, torn, damaged and run twice.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

use orchstate::{Snapshot, State};
use parking_lot::RwLock;
use tempfile::{TempDir, tempdir};

use crate::durable::work::{self, Meter};
use crate::durable::{disk, files as faulty};
use crate::frames;

const DIR: &str = "ORCHSTATE_DURABLE_DIR";

type File<'a> = (&'a str, &'a [u8]);
type Files = BTreeMap<String, Vec<u8>>;

/// A child holds every open file of its parent until it has started, locks included. So a
/// directory that was just unlocked must not be opened meanwhile.
static SPAWNING: RwLock<()> = RwLock::new(());

#[test]
#[ignore = "another test runs this as its child process"]
fn child() {
    if let Some(dir) = std::env::var_os(DIR) {
        let Err(error) = work::run(dir.as_ref(), 16);
        panic!("{error}");
    }
}

/// Runs the host, kills it after reading `count` lines, and returns all that it had printed.
fn run_and_kill(dir: &Path, count: usize) -> Vec<String> {
    let spawning = SPAWNING.write();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "durable_host::child", "--ignored", "--quiet"])
        .env(DIR, dir)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(spawning);
    let output = BufReader::new(child.stdout.take().unwrap()).lines();
    // The harness's own line comes just before the host starts, so a count of 0 hits recovery.
    let mut output = output
        .map(Result::unwrap)
        .skip_while(|line| !line.starts_with("running"));
    let mut lines: Vec<_> = output.by_ref().take(1 + count).skip(1).collect();
    child.kill().unwrap();
    lines.extend(output);
    assert_eq!(child.wait().unwrap().signal(), Some(9), "{lines:?}");
    lines
}

/// The host, in this process. Dropping it waits until its files are at rest.
struct Host(Option<(State, JoinHandle<std::io::Result<()>>)>);

impl Host {
    fn state(&self) -> &State {
        &self.0.as_ref().unwrap().0
    }

    fn snapshot(&self) -> Snapshot {
        self.state().snapshot()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let (state, disk) = self.0.take().unwrap();
        drop(state);
        let _fails_only_on_purpose = disk.join().unwrap();
    }
}

fn try_open(dir: &Path) -> std::io::Result<Host> {
    let _no_child_starting = SPAWNING.read();
    disk::open(dir, work::builder()).map(Some).map(Host)
}

fn open(dir: &Path) -> Host {
    try_open(dir).unwrap()
}

fn revision(host: &Host) -> u64 {
    host.snapshot().revision().get()
}

fn run_to(host: &mut Host, last: u64) {
    for _ in revision(host)..last {
        work::step(host.state()).unwrap();
    }
    assert_eq!(revision(host), last);
}

/// What a state holds, apart from times, nonces and what makes its ids unique.
fn outline(view: &Snapshot) -> String {
    let machines = Vec::from_iter(
        view.machines()
            .map(|row| (row.id(), row.life(), row.instance())),
    );
    let units = Vec::from_iter(view.units().map(|row| (row.id(), row.life())));
    let hooks = Vec::from_iter(view.hooks_in_flight().map(|row| (row.unit(), row.kind())));
    let stacks = Vec::from_iter(view.stacks().map(|row| (row.id(), row.state())));
    let actions = Vec::from_iter(view.actions_in_flight().map(|row| (row.kind(), row.name())));
    format!("{:?}", (machines, units, hooks, stacks, actions))
}

fn files(dir: &Path) -> Files {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let read = |entry: fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            fs::read(entry.path()).unwrap(),
        )
    };
    entries.map(read).collect()
}

fn dir_with(files: &[File<'_>]) -> TempDir {
    let dir = tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    dir
}

/// The files just before the host takes its first image, and a few commits after.
struct AroundAnImage {
    before: Files,
    after: Files,
    /// The revision of that image.
    revision: u64,
}

const LATER: u64 = 5;

fn around_an_image() -> AroundAnImage {
    let dir = tempdir().unwrap();
    drop(open(dir.path()));
    let journal = dir.path().join("journal");
    let first_image = files(dir.path())["image"].clone();
    // The trim replaces the journal, so this name keeps the old one.
    let (mut host, kept) = (open(dir.path()), tempdir().unwrap());
    fs::hard_link(&journal, kept.path().join("journal")).unwrap();
    let mut revision = 0;
    while fs::metadata(kept.path().join("journal")).unwrap().len() <= 64 * 1024 {
        revision += 1;
        run_to(&mut host, revision);
    }
    drop(host);
    let mut before = files(kept.path());
    before.insert("image".into(), first_image);
    run_to(&mut open(dir.path()), revision + LATER);
    AroundAnImage {
        before,
        after: files(dir.path()),
        revision,
    }
}

/// `ORCHSTATE_KILLS` asks for a longer run.
#[test]
fn no_acknowledged_commit_is_lost_however_often_the_host_is_killed() {
    let kills = std::env::var("ORCHSTATE_KILLS").map_or(30, |text| text.parse().unwrap());
    let (root, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let dir = root.path().join("made/on/demand");
    let (unbroken, mut steps) = (work::builder().build().unwrap(), 0);
    let (mut recovered, mut found_work_in_flight) = (0, false);
    for round in 0..kills {
        let lines = run_and_kill(&dir, if round == 0 { 0 } else { random.usize(..60) });
        let mut acknowledged = recovered;
        for (number, line) in lines.iter().enumerate() {
            if number == 0 {
                assert_eq!(*line, format!("recovered {recovered}"));
                continue;
            }
            let committed = line.strip_prefix("committed ").unwrap().parse().unwrap();
            assert!(std::mem::replace(&mut acknowledged, committed) < committed);
        }

        // Check a copy, so that the next child finds the files as the kill left them.
        let left = if dir.exists() {
            files(&dir)
        } else {
            Files::new()
        };
        let left = Vec::from_iter(left.iter().map(|(name, bytes)| (&**name, &**bytes)));
        let view = open(dir_with(&left).path()).snapshot();
        recovered = view.revision().get();
        assert!(recovered >= acknowledged);

        // Each commit is a count on a meter, or else a step.
        let counted: u64 = view.rows::<Meter>().map(|meter| meter.count).sum();
        for _ in std::mem::replace(&mut steps, recovered - counted)..steps {
            work::step(&unbroken).unwrap();
        }
        assert_eq!(outline(&view), outline(&unbroken.snapshot()));
        found_work_in_flight |= view.hooks_in_flight().next().is_some();
    }
    assert!(found_work_in_flight);
}

#[test]
fn no_acknowledged_commit_is_lost_whichever_call_on_the_disk_fails() {
    let AroundAnImage {
        before,
        revision: image,
        ..
    } = around_an_image();
    let records = frames::split(&before["journal"]);
    let journal = records[..records.len() - 2].concat();
    let starts: [(&[File<'_>], u64); 2] = [
        (&[], 0),
        (
            &[("image", &before["image"]), ("journal", &journal)],
            image - 2,
        ),
    ];
    for (left, start) in starts {
        for failing in 0.. {
            let (dir, mut acknowledged) = (dir_with(left), start);
            faulty::fail_call(dir.path(), failing);
            if let Ok(host) = try_open(dir.path()) {
                for _ in 0..6 {
                    match work::step(host.state()) {
                        Ok(revision) => acknowledged = revision.get(),
                        Err(error) => {
                            assert!(error.to_string().ends_with("the disk failed"), "{error}")
                        }
                    }
                }
                assert_eq!(revision(&host), acknowledged);
            }
            let has_failed = faulty::has_failed(dir.path());
            let mut host = open(dir.path());
            assert!((acknowledged..=acknowledged + 1).contains(&revision(&host)));
            run_to(&mut host, acknowledged + 2);
            if !has_failed {
                assert!(failing > 20 && acknowledged == start + 6);
                break;
            }
        }
    }
}

#[test]
fn a_restart_writes_the_journal_afresh_since_its_last_sync_may_have_failed() {
    let dir = tempdir().unwrap();
    run_to(&mut open(dir.path()), 3);
    let (path, records) = (
        dir.path().join("journal"),
        files(dir.path()).remove("journal"),
    );
    let old = fs::File::open(&path).unwrap();
    let _host = open(dir.path());
    assert_ne!(
        fs::metadata(&path).unwrap().ino(),
        old.metadata().unwrap().ino()
    );
    assert_eq!(fs::read(&path).ok(), records);
}

#[test]
fn a_torn_last_record_is_dropped() {
    let AroundAnImage {
        after,
        revision: image,
        ..
    } = around_an_image();
    let journal = &after["journal"];
    let last = frames::split(journal).pop().unwrap().len();
    for kept in [1, 4, 23, 24, 25, last - 1] {
        let torn = &journal[..journal.len() - last + kept];
        let dir = dir_with(&[("image", &after["image"]), ("journal", torn)]);
        let mut disk = open(dir.path());
        assert_eq!(revision(&disk), image + LATER - 1);
        run_to(&mut disk, image + LATER + 1);
        drop(disk);
        assert_eq!(revision(&open(dir.path())), image + LATER + 1);
    }
}

#[test]
fn a_crash_at_any_step_of_starting_or_taking_an_image_recovers() {
    let AroundAnImage {
        before,
        after,
        revision: image,
    } = around_an_image();
    let (empty, journal, new) = (&*before["image"], &*before["journal"], &*after["image"]);
    let crashes: [(&[File<'_>], u64); 7] = [
        (&[("journal.new", b"")], 0),
        (&[("journal.new", b""), ("image.new", &empty[..9])], 0),
        (&[("journal.new", b""), ("image", empty)], 0),
        (
            &[
                ("image", empty),
                ("journal", journal),
                ("image.new", &new[..99]),
            ],
            image,
        ),
        (
            &[("image", empty), ("journal", journal), ("image.new", new)],
            image,
        ),
        (
            &[("image", new), ("journal", journal), ("journal.copy", b"")],
            image,
        ),
        (&[("image", new), ("journal", b"")], image),
    ];
    for (left, expected) in crashes {
        let dir = dir_with(left);
        let mut disk = open(dir.path());
        assert_eq!(revision(&disk), expected);
        run_to(&mut disk, expected + 3);
        let digest = disk.snapshot().digest();
        drop(disk);
        assert_eq!(open(dir.path()).snapshot().digest(), digest);
    }
}

#[test]
fn any_other_damage_stops_the_host_and_changes_no_file() {
    let (AroundAnImage { before, after, .. }, other) = (around_an_image(), around_an_image());
    let (image, journal) = (&*after["image"], &*after["journal"]);
    let refused = |left: &[File<'_>], file: &str, cause: &str| {
        let dir = dir_with(left);
        let untouched = files(dir.path());
        let error = try_open(dir.path()).err().expect(cause).to_string();
        let path = dir.path().join(file).display().to_string();
        assert!(
            error.contains(&path) && error.contains(cause),
            "{cause}: {error}"
        );
        assert!(files(dir.path()) == untouched, "{error}");
    };
    let flipped =
        |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();

    refused(&[("image", image)], "journal", "No such file");
    refused(&[("image", &before["image"])], "journal", "No such file");
    refused(&[("journal", journal)], "image", "No such file");
    refused(&[("journal", b"")], "image", "No such file");
    refused(&[("image.new", image)], "image", "No such file");
    for (damaged, cause) in [
        (flipped(image, image.len() / 2), "corrupt"),
        (image[..image.len() - 1].to_vec(), "truncated"),
        (Vec::new(), "truncated"),
        ([image, b"x"].concat(), "other bytes follow"),
    ] {
        refused(&[("image", &damaged), ("journal", journal)], "image", cause);
    }
    let (records, old) = (frames::split(journal), frames::split(&before["journal"]));
    let select = |order: &[usize]| order.iter().flat_map(|at| records[*at].clone()).collect();
    for (damaged, cause) in [
        (flipped(journal, 10), "corrupt"),
        (flipped(journal, records[0].len() + 30), "corrupt"),
        (flipped(journal, journal.len() - 1), "corrupt"),
        (select(&[1, 2]), "gap"),
        (select(&[0, 2, 1]), "gap"),
        (select(&[0, 1, 1]), "already applied"),
        (other.after["journal"].clone(), "another history"),
        (
            other.before["journal"].clone(),
            "does not lead to the image",
        ),
        (old[..3].concat(), "does not lead to the image"),
        ([&old[..1], &old[2..]].concat().concat(), "gap"),
    ] {
        refused(&[("image", image), ("journal", &damaged)], "journal", cause);
    }
}

#[test]
fn a_second_host_on_one_directory_is_refused() {
    let dir = tempdir().unwrap();
    let _first = open(dir.path());
    let error = try_open(dir.path()).err().unwrap();
    assert!(error.to_string().ends_with("another host is running on it"));
}

#[test]
fn the_files_stay_small_and_private() {
    let dir = tempdir().unwrap();
    let mut largest_images = [0, 0];
    for last in (25..=1000).step_by(25) {
        run_to(&mut open(dir.path()), last);
        let image = fs::metadata(dir.path().join("image")).unwrap().len();
        let largest = &mut largest_images[usize::from(last > 500)];
        *largest = image.max(*largest);
        for entry in fs::read_dir(dir.path()).unwrap() {
            let file = entry.unwrap().metadata().unwrap();
            assert_eq!(file.permissions().mode() & 0o077, 0);
            assert!(file.len() < 100_000);
        }
    }
    // Images catch the cycle of work at different points, but do not grow from one to the next.
    let [earlier, later] = largest_images;
    assert!(later < earlier + earlier / 4, "{earlier} to {later}");
}
