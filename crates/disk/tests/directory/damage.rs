//! Files that are truncated, zeroed, changed or missing, and accepting the loss.

use orchstate::{Revision, State, Timestamp};
use orchstate_disk::{Directory, Error};

use crate::support::{
    Files, builder, count, counted, dir_with, files, open, records, tempdir, undivided,
};

fn count_to(directory: &Directory, last: u64) {
    while count(directory.state(), 0).unwrap() < last {}
}

/// Returns the files after 8 commits, with an image at commit 4, for four endings: a killed host, a
/// clean close, a crash before the old segment is removed, and a crash before the image is in
/// place.
fn histories() -> [Files; 4] {
    let dir = tempdir();
    let directory = open(dir.path());
    count_to(&directory, 4);
    let before = files(dir.path());
    directory.checkpoint().unwrap();
    count_to(&directory, 8);
    let killed = files(dir.path());
    directory.close().unwrap();
    let with_old = |names: &[&str]| {
        let old = names
            .iter()
            .map(|name| (name.to_string(), before[*name].clone()));
        killed.clone().into_iter().chain(old).collect()
    };
    let (covered, unimaged) = (with_old(&["journal.1"]), with_old(&["journal.1", "image"]));
    [killed, files(dir.path()), covered, unimaged]
}

fn with(left: &Files, name: &str, bytes: impl Into<Option<Vec<u8>>>) -> Files {
    let mut left = left.clone();
    left.remove(name);
    left.extend(bytes.into().map(|bytes| (name.into(), bytes)));
    left
}

/// Opens the files, and returns the count or the refusal. Asserts that a refusal changed no file.
fn outcome(left: &Files) -> Result<u64, Error> {
    let dir = dir_with(left);
    let opened = Directory::open(dir.path(), builder());
    assert!(opened.is_ok() || files(dir.path()) == *left, "{opened:?}");
    opened.map(|directory| counted(&directory, 0))
}

/// Accepts the loss, and returns the count that was kept. Asserts that the new history continues
/// from that count.
fn salvaged(left: &Files) -> Result<u64, Error> {
    let dir = dir_with(left);
    let loss = Directory::accept_loss(dir.path(), builder())?.unwrap();
    let directory = open(dir.path());
    assert_eq!(directory.status().revision, loss.revision);
    assert!(loss.revision.get() > 1000);
    assert_eq!(count(directory.state(), 0), Ok(loss.kept.get() + 1));
    drop(directory);
    Ok(counted(&open(dir.path()), 0) - 1)
}

#[test]
#[ignore = "slow"]
fn any_file_cut_zeroed_changed_or_removed_gives_every_commit_or_a_refusal_that_changes_nothing() {
    let (mut opened, mut refused) = (0, 0);
    let step = std::env::var_os("ORCHSTATE_THOROUGH").map_or(13, |_| 1);
    for left in histories() {
        for (name, bytes) in &left {
            let places = (0..bytes.len()).step_by(step).chain([bytes.len() - 1]);
            let damages = places.flat_map(|at| {
                let [mut zeroed_from, mut zeroed_to, mut changed] = [(); 3].map(|()| bytes.clone());
                zeroed_from[at..].fill(0);
                zeroed_to[..=at].fill(0);
                changed[at] ^= 0x10;
                [bytes[..at].to_vec(), zeroed_from, zeroed_to, changed].map(Some)
            });
            for damaged in damages.chain([None]) {
                match outcome(&with(&left, name, damaged)) {
                    Ok(8) => opened += 1,
                    Err(
                        Error::Missing { .. } | Error::Damaged { .. } | Error::LostCommits { .. },
                    ) => refused += 1,
                    other => panic!("{name}: {other:?}"),
                }
            }
        }
    }
    println!("{opened} opened, {refused} refused");
    assert!(opened > 100 && refused > 100);
}

#[test]
fn a_journal_that_has_lost_990_of_its_1000_records_is_refused_until_the_loss_is_accepted() {
    let dir = dir_with(&undivided(1000));
    open(dir.path()).close().unwrap();
    let left = files(dir.path());
    let kept = records(&left["journal.1"])[..10].concat();
    let zeroed = [kept.clone(), vec![0; left["journal.1"].len() - kept.len()]].concat();
    for journal in [kept, zeroed] {
        let left = with(&left, "journal.1", journal.clone());
        let error = outcome(&left).unwrap_err().to_string();
        assert!(
            error.ends_with("ends at revision 10, but revision 1000 was acknowledged"),
            "{error}"
        );
        assert_eq!(salvaged(&left), Ok(10));

        let dir = dir_with(&left);
        let loss = Directory::accept_loss(dir.path(), builder()).unwrap();
        assert_eq!(loss.unwrap().acknowledged, Some(Revision::new(1000)));
        assert_eq!(files(dir.path())["journal.1.lost"], journal);
    }
}

#[test]
fn a_torn_record_that_was_never_acknowledged_is_dropped() {
    let dir = tempdir();
    let directory = open(dir.path());
    count_to(&directory, 2);
    let before = files(dir.path());
    count_to(&directory, 3);
    let journal = &files(dir.path())["journal.1"];
    for length in before["journal.1"].len()..journal.len() {
        let dir = dir_with(&with(&before, "journal.1", journal[..length].to_vec()));
        assert_eq!(count(open(dir.path()).state(), 0), Ok(3));
        assert_eq!(outcome(&files(dir.path())), Ok(3));
    }
}

#[test]
fn a_refusal_names_the_file_and_what_is_wrong_with_it() {
    let ([left, .., unimaged], [other, ..]) = (histories(), histories());
    let (image, journal) = (&left["image"], records(&left["journal.2"]));
    let select = |order: &[usize]| Some(order.iter().flat_map(|at| journal[*at].clone()).collect());
    let mut changed = left["journal.2"].clone();
    changed[journal[0].len() + 30] ^= 1;
    let second = format!(
        "at byte {}: cannot decode a change set: the data is corrupt",
        journal[0].len()
    );
    for (left, name, damaged, cause) in [
        (&left, "image", None, "missing"),
        (&left, "journal.2", None, "missing"),
        (&left, "acknowledged", None, "missing"),
        (&left, "acknowledged", Some(vec![0; 1024]), "checksum"),
        (&left, "image", Some(Vec::new()), "truncated"),
        (
            &left,
            "image",
            Some([image, &b"x"[..]].concat()),
            "other bytes follow",
        ),
        (&unimaged, "journal.2", Some(changed), &second),
        (&left, "journal.2", select(&[1, 2, 3]), "gap"),
        (
            &left,
            "journal.2",
            select(&[0, 1, 1, 2, 3]),
            "already applied",
        ),
        (
            &left,
            "journal.2",
            Some(other["journal.2"].clone()),
            "another history",
        ),
        (
            &left,
            "journal.2",
            Some(unimaged["journal.1"][..100].to_vec()),
            "does not lead to the image",
        ),
        (&undivided(0), "journal", None, "missing"),
        (&undivided(0), "image", None, "missing"),
    ] {
        let error = outcome(&with(left, name, damaged)).unwrap_err().to_string();
        assert!(
            error.contains(&format!("/{name}: ")) && error.contains(cause),
            "{cause}: {error}"
        );
    }
    let only_a_draft = Files::from([("image.new".into(), image.clone())]);
    assert!(matches!(outcome(&only_a_draft), Err(Error::Missing { .. })));
}

#[test]
fn accepting_a_loss_keeps_every_commit_before_the_damage() {
    let [left, _, covered, unimaged] = histories();
    let changed = |left: &Files, name: &str, record: usize| {
        let mut records = records(&left[name]);
        records[record][30] ^= 1;
        with(left, name, records.concat())
    };
    assert_eq!(salvaged(&changed(&left, "journal.2", 2)), Ok(6));
    assert_eq!(salvaged(&with(&left, "journal.2", None)), Ok(4));
    assert_eq!(salvaged(&with(&left, "acknowledged", None)), Ok(8));
    assert_eq!(salvaged(&changed(&covered, "journal.1", 2)), Ok(8));
    assert_eq!(salvaged(&changed(&unimaged, "journal.1", 2)), Ok(2));
    assert_eq!(salvaged(&with(&unimaged, "image", None)), Ok(8));
    assert!(matches!(
        salvaged(&with(&left, "image", None)),
        Err(Error::Missing { .. })
    ));
}

#[test]
fn no_loss_is_accepted_from_sound_files_a_wrong_program_or_a_wrong_clock() {
    let [.., sound] = histories();
    let dir = dir_with(&sound);
    assert_eq!(Directory::accept_loss(dir.path(), builder()), Ok(None));
    assert_eq!(files(dir.path()), sound);

    let damaged = with(&sound, "journal.2", None);
    let dir = dir_with(&damaged);
    let without_the_table = Directory::accept_loss(dir.path(), State::builder());
    assert!(matches!(without_the_table, Err(Error::State { .. })));
    let in_1970 = Directory::accept_loss(dir.path(), builder().clock(|| Timestamp::UNIX_EPOCH));
    assert!(matches!(in_1970, Err(Error::ClockBehind { .. })));
    assert_eq!(files(dir.path()), damaged);
}
