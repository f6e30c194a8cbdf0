//! Directories, restarts, images and backups.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use orchstate::State;
use orchstate_raft::{Config, DirectoryRefusal, Error, MembershipRefusal, Node};

use crate::membership::refusal;
use crate::support::{Cluster, Note, eventually, has_problem, id, note, notes, text, until};
use crate::wires::ANY_PORT;

fn unsuitable(outcome: Result<Node, Error>) -> DirectoryRefusal {
    match outcome {
        Err(Error::Directory { refusal, .. }) => refusal,
        other => panic!("{other:?}"),
    }
}

fn is_short(outcome: &Result<Node, Error>) -> bool {
    use DirectoryRefusal::ShortLog;
    matches!(
        outcome,
        Err(Error::Directory {
            refusal: ShortLog { .. },
            ..
        })
    )
}

/// Copies a node's files. A copy of an idle node has the files that a kill would leave.
fn copy_directory(from: &Path, to: &Path) {
    drop(fs::remove_dir_all(to));
    fs::create_dir_all(to.join("log")).unwrap();
    for path in log_files(from)
        .into_iter()
        .chain(["image", "synced"].map(|name| from.join(name)))
    {
        fs::copy(&path, to.join(path.strip_prefix(from).unwrap())).unwrap();
    }
}

pub fn log_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory.join("log"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some()).collect()
}

pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
#[ignore = "slow"]
async fn a_node_that_restarts_alone_never_goes_back() {
    let mut cluster = Cluster::of(3, notes).await;
    for has_image in [false, true] {
        cluster.put(u64::from(has_image), "before").await;
        for node in cluster.nodes.values().filter(|_| has_image) {
            node.compact().await.unwrap();
        }
        cluster.put(2 + u64::from(has_image), "after").await;
        let digest = cluster.settle().await.digest().unwrap();
        for number in 1..=3 {
            cluster.stop(number).await;
        }
        (1..=3).for_each(|number| cluster.wires.cut(number));
        for number in 1..=3 {
            assert_eq!(
                cluster
                    .open(number)
                    .await
                    .snapshot()
                    .unwrap()
                    .digest()
                    .unwrap(),
                digest
            );
        }
        cluster.wires.heal();
    }
    cluster.put(4, "").await;
}

#[tokio::test]
async fn a_follower_behind_the_log_gets_an_image_and_its_watcher_a_snapshot() {
    let mut cluster = Cluster::of(1, notes).await;
    let learner = cluster.add_learner(2).await;
    cluster.settle().await;
    let mut watcher = learner.watch(State::watch_table::<Note>).unwrap();
    watcher.try_recv().unwrap();
    // The leader keeps no entry for a node that is not a member.
    cluster.nodes[&1].remove(id(2)).await.unwrap();
    cluster.put(1, &"x".repeat(600_000)).await;
    cluster.nodes[&1].compact().await.unwrap();
    cluster.nodes[&1]
        .add_learner(id(2), learner.address())
        .await
        .unwrap();
    cluster.settle().await;
    assert!(watcher.recv_async().await.unwrap().is_snapshot());

    cluster.stop(2).await;
    cluster.wires.cut(2);
    assert_eq!(cluster.open(2).await.snapshot().unwrap().count::<Note>(), 1);
}

#[tokio::test]
async fn compacting_finishes_while_other_images_are_being_built() {
    let mut cluster = Cluster::empty(notes);
    cluster.adjust = |config| config.compact_after_bytes(1);
    let mut cluster = cluster.with_voters(1).await;
    let write_and_compact = async |id| {
        cluster.put(id, "").await;
        cluster.nodes[&1].compact().await.unwrap();
    };
    futures_util::future::join_all((0..20).map(write_and_compact)).await;
    cluster.stop(1).await;
    assert_eq!(
        cluster.open(1).await.snapshot().unwrap().count::<Note>(),
        20
    );
}

#[tokio::test]
async fn a_node_takes_images_by_itself_and_carries_on_when_one_fails() {
    let mut cluster = Cluster::empty(notes);
    cluster.adjust = |config| config.compact_after_bytes(10_000);
    let cluster = cluster.with_voters(1).await;
    let (node, image) = (&cluster.nodes[&1], cluster.directory(1).join("image"));
    cluster.put(1, &"x".repeat(20_000)).await;
    until("an image", || image.metadata().unwrap().len() > 20_000).await;
    node.compact().await.unwrap();

    // Put a directory at the image's path, since a file cannot be renamed over a directory.
    fs::remove_file(&image).unwrap();
    fs::create_dir(&image).unwrap();
    cluster.put(2, "").await;
    assert!(matches!(node.compact().await, Err(Error::File { .. })));
    has_problem(node, "the log cannot be compacted").await;
    assert_eq!(
        fs::read_dir(cluster.directory(1)).unwrap().count(),
        3,
        "a draft is left"
    );
    cluster.put(3, "").await;
    fs::remove_dir(&image).unwrap();
    node.compact().await.unwrap();
    assert_eq!(node.status().problems, [""; 0]);
}

#[tokio::test]
async fn a_directory_that_does_not_suit_the_call_is_refused() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "kept").await;
    assert_eq!(
        unsuitable(Node::open(cluster.config(1), notes()).await),
        DirectoryRefusal::Locked
    );
    cluster.stop(1).await;
    assert_eq!(
        unsuitable(Node::create(cluster.config(1), notes()).await),
        DirectoryRefusal::InCluster
    );
    let as_another = Config::new(
        cluster.directory(1),
        ANY_PORT,
        cluster.authority.issue(id(2)).unwrap(),
    );
    assert_eq!(
        unsuitable(Node::open(as_another, notes()).await),
        DirectoryRefusal::OtherNode(id(1))
    );
    fs::create_dir(cluster.directory(2)).unwrap();
    fs::write(cluster.directory(2).join("thesis.txt"), "").unwrap();
    assert_eq!(
        unsuitable(Node::open(cluster.config(2), notes()).await),
        DirectoryRefusal::NotEmpty
    );
    assert_eq!(
        text(&cluster.open(1).await.snapshot().unwrap(), 1).unwrap(),
        "kept"
    );
}

#[tokio::test]
async fn dropping_the_last_handle_frees_the_directory() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "kept").await;
    cluster.nodes.clear();
    let reopened = eventually("the lock", async || {
        Node::open(cluster.config(1), notes()).await.ok()
    })
    .await;
    cluster.adopt(reopened);
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "kept");
}

#[tokio::test]
async fn a_lost_or_damaged_file_is_refused() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "kept").await;
    cluster.stop(1).await;
    let (image, log) = (
        cluster.directory(1).join("image"),
        log_files(&cluster.directory(1)).remove(0),
    );
    let open = async || Node::open(cluster.config(1), notes()).await;
    for path in [&image, &log] {
        let sound = fs::read(path).unwrap();
        for place in (0..sound.len()).step_by(23) {
            let mut damaged = sound.clone();
            damaged[place] ^= 0x10;
            fs::write(path, &damaged).unwrap();
            let outcome = open().await;
            assert!(
                matches!(outcome, Err(Error::File { .. })) || is_short(&outcome),
                "{path:?} at {place}: {outcome:?}"
            );
            assert_eq!(fs::read(path).unwrap(), damaged);
        }
        fs::write(path, vec![0; sound.len()]).unwrap();
        assert!(open().await.is_err());
        drop(fs::remove_file(path));
        assert!(open().await.is_err());
        fs::write(path, sound).unwrap();
    }
    assert_eq!(
        text(&open().await.unwrap().snapshot().unwrap(), 1).unwrap(),
        "kept"
    );
}

#[tokio::test]
async fn a_log_that_has_lost_its_end_is_refused_after_a_shutdown_or_a_kill() {
    let mut cluster = Cluster::of(1, notes).await;
    let (directory, killed) = (cluster.directory(1), cluster.root.path().join("killed"));
    cluster.put(1, "").await;
    let log = log_files(&directory).remove(0);
    let early = log.metadata().unwrap().len() as usize;
    cluster.put(2, &"x".repeat(10_000)).await;
    copy_directory(&directory, &killed);
    cluster.stop(1).await;
    for is_killed in [false, true] {
        if is_killed {
            copy_directory(&killed, &directory);
        }
        let sound = fs::read(&log).unwrap();
        for kept in [0, 7, early, early + 7, early + 5_000] {
            let zeroed = [&sound[..kept], &vec![0; sound.len() - kept]].concat();
            for damaged in [&sound[..kept], &zeroed] {
                fs::write(&log, damaged).unwrap();
                let outcome = Node::open(cluster.config(1), notes()).await;
                assert!(is_short(&outcome), "{kept}: {outcome:?}");
                assert!(outcome.unwrap_err().to_string().contains("`replace`"));
                assert!(is_short(&Node::create(cluster.config(1), notes()).await));
                assert_eq!(fs::read(&log).unwrap(), damaged);
            }
        }
        fs::write(&log, sound).unwrap();
    }
    cluster.open(1).await;
    assert_eq!(cluster.settle().await.count::<Note>(), 2);
}

#[tokio::test]
async fn a_log_whose_note_is_missing_or_damaged_is_refused() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.stop(1).await;
    let note = cluster.directory(1).join("synced");
    let refusal = async || unsuitable(Node::open(cluster.config(1), notes()).await);
    for damaged in [&[0; 8192][..], &[]] {
        fs::write(&note, damaged).unwrap();
        assert_eq!(refusal().await, DirectoryRefusal::LostNote);
    }
    fs::remove_file(&note).unwrap();
    assert_eq!(refusal().await, DirectoryRefusal::LostNote);
}

#[tokio::test]
async fn a_power_cut_that_leaves_the_note_behind_and_a_record_torn_loses_nothing() {
    let mut cluster = Cluster::of(1, notes).await;
    let note = cluster.directory(1).join("synced");
    let mut behind = fs::read(&note).unwrap();
    cluster.put(1, &"x".repeat(10_000)).await;
    cluster.stop(1).await;
    behind[..4096].fill(0xff);
    fs::write(&note, behind).unwrap();
    let log = log_files(&cluster.directory(1)).remove(0);
    let sound = fs::read(&log).unwrap();
    fs::write(&log, [&sound[..], &sound[..10]].concat()).unwrap();
    for _ in 0..2 {
        cluster.open(1).await;
        assert_eq!(cluster.settle().await.count::<Note>(), 1);
        cluster.stop(1).await;
    }
}

#[tokio::test]
async fn a_power_cut_that_keeps_only_the_first_page_of_a_record_loses_nothing() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "kept").await;
    cluster.stop(1).await;
    let note = cluster.directory(1).join("synced");
    let before = fs::read(&note).unwrap();
    cluster.open(1).await;
    cluster.put(2, &"x".repeat(10_000)).await;
    cluster.stop(1).await;

    fs::write(&note, before).unwrap();
    let log = log_files(&cluster.directory(1)).pop().unwrap();
    let mut torn = fs::read(&log).unwrap();
    torn[4096..].fill(0);
    fs::write(&log, torn).unwrap();
    cluster.open(1).await;
    assert_eq!(cluster.settle().await.count::<Note>(), 1);
}

#[tokio::test]
async fn opening_writes_the_log_past_its_note_again() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.add_learner(2).await;
    cluster.settle().await;
    let note = cluster.directory(2).join("synced");
    let behind = fs::read(&note).unwrap();
    cluster.put(1, "").await;
    cluster.settle().await;
    cluster.stop(2).await;
    cluster.stop(1).await;
    let log = fs::File::open(&log_files(&cluster.directory(2))[0]).unwrap();
    for is_behind in [false, true] {
        if is_behind {
            fs::write(&note, &behind).unwrap();
        }
        log.set_modified(UNIX_EPOCH).unwrap();
        // A node that opens another node's directory is refused before it adds any record.
        let credentials = cluster.authority.issue(id(3)).unwrap();
        let config = Config::new(cluster.directory(2), ANY_PORT, credentials);
        unsuitable(Node::open(config, notes()).await);
        let is_written = log.metadata().unwrap().modified().unwrap() > UNIX_EPOCH;
        assert_eq!(is_written, is_behind);
    }
}

#[tokio::test]
async fn a_member_that_comes_back_from_an_old_copy_is_reported_and_catches_up() {
    let mut cluster = Cluster::of(1, notes).await;
    let old = cluster.root.path().join("old");
    cluster.add_learner(2).await;
    cluster.settle().await;
    copy_directory(&cluster.directory(2), &old);
    for id in 1..=3 {
        cluster.put(id, "").await;
        cluster.settle().await;
    }
    cluster.stop(2).await;
    copy_directory(&old, &cluster.directory(2));
    cluster.open(2).await;
    cluster.put(4, "").await;
    assert_eq!(cluster.settle().await.count::<Note>(), 4);
    has_problem(&cluster.nodes[&1], "node 2 has lost entries").await;
    cluster.nodes[&1].remove(id(2)).await.unwrap();
    until("no problem", || {
        cluster.nodes[&1].status().problems.is_empty()
    })
    .await;
}

#[tokio::test]
async fn an_interrupted_create_starts_over() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "never served").await;
    cluster.nodes[&1].compact().await.unwrap();
    cluster.stop(1).await;
    // This leaves an image, beside a log that names no cluster.
    cluster.open(2).await;
    cluster.stop(2).await;
    let [from, to] = [1, 2].map(|number| cluster.directory(number).join("image"));
    fs::copy(from, to).unwrap();
    assert_eq!(
        unsuitable(Node::open(cluster.config(2), notes()).await),
        DirectoryRefusal::Unfinished
    );
    let node = Node::create(cluster.config(2), notes()).await.unwrap();
    assert_eq!(node.read().await.unwrap().count::<Note>(), 0);
}

#[tokio::test]
async fn a_backup_does_not_take_the_place_of_a_nodes_own_file() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "kept").await;
    let (directory, alias) = (cluster.directory(1), cluster.root.path().join("alias"));
    std::os::unix::fs::symlink(&directory, &alias).unwrap();
    let names = [
        "image",
        "synced",
        "log",
        "log/LOCK",
        "log/new",
        "log/../image",
    ];
    let own = (names.iter()).flat_map(|name| [directory.join(name), alias.join(name)]);
    for path in own.chain(log_files(&directory)) {
        let refused = cluster.nodes[&1].backup(&path).await.unwrap_err();
        assert!(refused.to_string().contains("its own files"), "{refused}");
    }
    cluster.nodes[&1]
        .backup(directory.join("backup"))
        .await
        .unwrap();
    cluster.stop(1).await;
    cluster.open(1).await;
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "kept");
}

#[tokio::test]
async fn a_node_that_cannot_write_its_log_stops_and_names_the_folder() {
    let cluster = Cluster::of(1, notes).await;
    let (node, log) = (&cluster.nodes[&1], cluster.directory(1).join("log"));
    // The log needs its folder when it starts its next file.
    fs::remove_dir_all(&log).unwrap();
    let large = note(1, &"x".repeat(17 << 20));
    node.transact(|tx| tx.put(large)).await.unwrap_err();
    let reason = node.stopped().await.to_string();
    let expected = format!("stopped: cannot write the log in {}: ", log.display());
    assert!(reason.contains(&expected), "{reason}");
}

#[tokio::test]
async fn only_the_owner_can_read_a_nodes_files() {
    let cluster = Cluster::empty(notes);
    let (directory, backup) = (cluster.directory(1), cluster.root.path().join("backup"));
    fs::create_dir(&directory).unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let cluster = cluster.with_voters(1).await;
    cluster.nodes[&1].backup(&backup).await.unwrap();
    assert_eq!([mode(&directory), mode(&directory.join("log"))], [0o700; 2]);
    assert_eq!([mode(&directory.join("image")), mode(&backup)], [0o600; 2]);
    assert_eq!(mode(&directory.join("synced")), 0o600);
    assert!(log_files(&directory).iter().all(|file| mode(file) == 0o600));
}

#[tokio::test]
async fn a_cluster_from_a_backup_has_a_new_history_that_no_old_node_can_join() {
    let mut cluster = Cluster::of(1, notes).await;
    let backup = cluster.root.path().join("backup");
    let old_learner = cluster.add_learner(2).await;
    cluster.put(1, "backed up").await;
    let revision = cluster.settle().await.revision();
    assert_eq!(old_learner.backup(&backup).await.unwrap(), revision);
    cluster.put(2, "lost").await;
    let lost = cluster.settle().await.revision();
    cluster.stop(1).await;
    fs::remove_dir_all(cluster.directory(1)).unwrap();

    let unfit = Node::restore(&backup, cluster.config(1), State::builder()).await;
    assert!(matches!(unfit, Err(Error::File { .. })) && !cluster.directory(1).exists());
    let restored = cluster.adopt(
        Node::restore(&backup, cluster.config(1), notes())
            .await
            .unwrap(),
    );
    let refused = refusal(restored.add_learner(id(2), old_learner.address()).await);
    assert!(
        matches!(refused, MembershipRefusal::Unreachable(why) if why.contains("another cluster"))
    );
    cluster.stop(2).await;
    cluster.add_learner(3).await;
    cluster.stop(1).await;
    cluster.open(1).await;
    let settled = cluster.settle().await;
    assert!(settled.revision() > lost);
    assert_eq!(
        (text(&settled, 1).unwrap(), text(&settled, 2)),
        ("backed up".into(), None)
    );
}
