//! The host of `examples/durable`: killed, run for long, and started on the directories of earlier releases.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use orchstate::Snapshot;
use orchstate_disk::Directory;
use tempfile::{TempDir, tempdir};

use crate::durable::work::{self, Meter};

const DIR: &str = "ORCHSTATE_DURABLE_DIR";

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
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "durable_host::child", "--ignored", "--quiet"])
        .env(DIR, dir)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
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

fn open(dir: &Path) -> Directory {
    work::open(dir).unwrap()
}

fn run_to(directory: &Directory, last: u64) {
    for _ in directory.status().revision.get()..last {
        work::step(directory.state()).unwrap();
    }
    assert_eq!(directory.status().revision.get(), last);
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

/// A copy of a directory, which need not exist.
fn copy_of(dir: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    for entry in fs::read_dir(dir).into_iter().flatten().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

/// `ORCHSTATE_KILLS` asks for a longer run.
#[test]
#[ignore = "slow"]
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
        let view = open(copy_of(&dir).path()).state().snapshot();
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
    println!("{kills} kills, and {recovered} commits");
}

/// Each sample is what that release's example left when it was killed, after it had printed this revision.
#[test]
fn the_directories_of_earlier_releases_open_and_their_work_goes_on() {
    for (release, acknowledged) in [("0.1.0", 106), ("0.2.0", 519)] {
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/directories");
        let dir = copy_of(&samples.join(release));
        let directory = open(dir.path());
        let recovered = directory.status().revision.get();
        assert!(recovered >= acknowledged, "{release}");
        run_to(&directory, recovered + 100);
        let view = directory.state().snapshot();
        view.check_invariants().unwrap();
        directory.close().unwrap();
        assert_eq!(open(dir.path()).state().snapshot().digest(), view.digest());
    }
}

#[test]
#[ignore = "slow"]
fn the_files_stay_small() {
    let dir = tempdir().unwrap();
    let mut largest_images = [0, 0];
    for last in (25..=1000).step_by(25) {
        let directory = open(dir.path());
        run_to(&directory, last);
        let image = crate::tables::image(directory.state()).len();
        directory.close().unwrap();
        let largest = &mut largest_images[usize::from(last > 500)];
        *largest = image.max(*largest);
        for entry in fs::read_dir(dir.path()).unwrap() {
            assert!(entry.unwrap().metadata().unwrap().len() < 100_000);
        }
    }
    // Images catch the cycle of work at different points, but do not grow from one to the next.
    let [earlier, later] = largest_images;
    assert!(later < earlier + earlier / 4, "{earlier} to {later}");
}
