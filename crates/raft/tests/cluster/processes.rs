//! Real processes suffer faults while clients call them, and a linearizability checker judges the
//! clients' history.
//!
//! Each node's process is another run of this test program. It runs the same test, and reads its
//! role from the environment.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, thread};

use orchstate::View;
use orchstate_raft::{Config, Credentials, Error, Node};
use parking_lot::Mutex;
use porcupine_rs::CheckResult;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::history::{Call, History};
use crate::process::{Failure, Process, answer_with};
use crate::support::{Cluster, Note, eventually, id, note, notes, until};
use crate::upgrades::{Count, counts};
use crate::wires::{ANY_PORT, Wires};

const KEYS: u64 = 4;
const PART: &str = "ORCHSTATE_TEST_NODE";

/// If this process is a node, serves until its parent is gone, and does not return.
async fn serve_if_a_node() {
    let Ok(part) = env::var(PART) else { return };
    let [home, how, version, routes @ ..] = &part.split('\n').collect::<Vec<_>>()[..] else {
        panic!("{part}");
    };
    let credentials = Credentials::load(format!("{home}/tls")).unwrap();
    // Images are frequent, so that kills interrupt them and nodes catch up from them.
    let mut config =
        Config::new(format!("{home}/data"), ANY_PORT, credentials).compact_after_bytes(50_000);
    for (to, address) in routes.iter().filter_map(|route| route.split_once(' ')) {
        config = config.route(to.parse().unwrap(), address);
    }
    let builder = if *version == "0" { notes() } else { counts() };
    let node = match *how {
        "create" => Node::create(config, builder).await.unwrap(),
        _ => Node::open(config, builder).await.unwrap(),
    };
    // The test harness has printed an unfinished line, so end that line first.
    drop(std::io::Write::write_all(&mut std::io::stdout(), b"\n"));
    answer_with(|command| obey(node.clone(), command)).await;
    std::process::exit(0);
}

/// The old program keeps a register as text, and the new one as a number.
fn value(view: &View, key: u64) -> u64 {
    match view.program_version().get() {
        0 => view
            .get::<Note>(&key)
            .map_or(0, |note| note.text.parse().unwrap()),
        _ => view.get::<Count>(&key).map_or(0, |count| count.value),
    }
}

async fn obey(node: Node, command: String) -> Result<String, Failure> {
    let words: Vec<_> = command.split(' ').collect();
    let number = |place: usize| words[place].parse::<u64>().unwrap();
    let swap = |tx: &mut orchstate::Transaction<'_>| {
        let (id, new) = (number(1), number(2));
        let old = value(tx, id);
        match tx.program_version().get() {
            0 => tx.put(note(id, &new.to_string())),
            _ => tx.put(Count { id, value: new }),
        }
        .map(|()| old)
    };
    let done = |()| 0;
    let answer = match words[0] {
        "address" => return Ok(node.address().to_string()),
        "digest" => return Ok(node.snapshot()?.digest()?.to_string()),
        "version" => node
            .read()
            .await
            .map(|view| view.data_version().get().into()),
        "read" => node.read().await.map(|view| value(&view, number(1))),
        "read-in-transaction" => node.transact(|tx| Ok(value(tx, number(1)))).await,
        "read-stale" => node.snapshot().map(|view| value(&view, number(1))),
        "swap" => node.transact(swap).await,
        "add" => node.add_learner(id(number(1)), words[2]).await.map(done),
        "promote" => node.promote(id(number(1))).await.map(done),
        "replace" => node.replace(id(number(1)), id(number(2))).await.map(done),
        "hand-over" => node.hand_over(id(number(1))).await.map(done),
        "compact" => node.compact().await.map(done),
        other => panic!("{other}"),
    };
    match answer {
        Ok(number) => Ok(number.to_string()),
        Err(error @ Error::Unconfirmed { .. }) => Err(error.into()),
        Err(error) => Err(format!("refused: {error}").into()),
    }
}

/// The data that the clients share with the test.
struct Clients {
    processes: Mutex<BTreeMap<u64, Arc<Process>>>,
    history: History,
    last_value: AtomicU64,
}

impl Clients {
    fn process(&self, node: u64) -> Option<Arc<Process>> {
        self.processes.lock().get(&node).cloned()
    }

    async fn ask(&self, node: u64, command: &str) -> Result<String, Failure> {
        self.process(node)
            .ok_or("refused: it is down")?
            .ask(command)
            .await
    }

    async fn read(&self, node: u64, how: &str, key: u64) -> Option<()> {
        let start = self.history.now();
        let seen = self.ask(node, &format!("{how} {key}")).await.ok()?;
        self.history
            .record(start, key, Call::Read(seen.parse().unwrap()));
        Some(())
    }

    /// A refused swap is left out of the history, so the checker objects if any client sees its
    /// value.
    async fn swap(&self, node: u64, key: u64) -> Option<()> {
        let (start, new) = (
            self.history.now(),
            self.last_value.fetch_add(1, Ordering::SeqCst) + 1,
        );
        let old = match self.ask(node, &format!("swap {key} {new}")).await {
            Err(error) if error.to_string().starts_with("refused") => return None,
            answer => answer.ok().map(|old| old.parse().unwrap()),
        };
        self.history.record(start, key, Call::Swap { new, old });
        old.map(drop)
    }

    /// Keeps calling one node whether or not it leads, so that a deposed leader always has callers.
    async fn keep_calling(self: Arc<Self>, node: u64, read: Option<&str>) {
        loop {
            let key = fastrand::u64(..KEYS);
            let answered = match read {
                Some(how) => self.read(node, how, key).await,
                None => self.swap(node, key).await,
            };
            sleep(Duration::from_millis(if answered.is_some() {
                2
            } else {
                20
            }))
            .await;
        }
    }
}

struct Rig {
    place: Cluster,
    clients: Arc<Clients>,
    callers: JoinSet<()>,
    versions: BTreeMap<u64, u32>,
}

impl Rig {
    async fn start(last_node: u64) -> Self {
        let mut place = Cluster::empty(notes);
        place.wires = Wires::new(last_node);
        let clients = Arc::new(Clients {
            processes: Mutex::default(),
            history: History::new(),
            last_value: AtomicU64::new(0),
        });
        let (callers, versions) = (JoinSet::new(), BTreeMap::new());
        let mut rig = Self {
            place,
            clients,
            callers,
            versions,
        };
        rig.spawn(1, "create", 0).await;
        for node in [2, 3] {
            rig.add(node, 0).await;
            rig.ask_leader(&format!("promote {node}")).await;
        }
        rig
    }

    fn start_calling(&mut self, last_node: u64) {
        for node in 1..=last_node {
            for read in [None, None, Some("read"), Some("read-in-transaction")] {
                self.callers
                    .spawn(Arc::clone(&self.clients).keep_calling(node, read));
            }
        }
    }

    async fn spawn(&mut self, node: u64, how: &str, version: u32) -> String {
        let home = self.place.directory(node);
        self.place
            .authority
            .issue(id(node))
            .unwrap()
            .save(home.join("tls"))
            .unwrap();
        let routes: String = (self
            .place
            .wires
            .routes(node)
            .map(|(to, relay)| format!("\n{to} {relay}")))
        .collect();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([
            "--exact",
            "--include-ignored",
            "--nocapture",
            thread::current().name().unwrap(),
        ]);
        command.env(
            PART,
            format!("{}\n{how}\n{version}{routes}", home.display()),
        );
        let process = Process::spawn(&mut command).unwrap();
        let address = process.ask("address").await.unwrap();
        self.place.wires.plug(node, address.parse().unwrap());
        self.clients
            .processes
            .lock()
            .insert(node, Arc::new(process));
        self.versions.insert(node, version);
        address
    }

    async fn add(&mut self, node: u64, version: u32) {
        let address = self.spawn(node, "open", version).await;
        self.ask_leader(&format!("add {node} {address}")).await;
    }

    fn kill(&self, node: u64) {
        self.clients.processes.lock().remove(&node).unwrap().kill();
        self.place.wires.unplug(node);
    }

    async fn restart(&mut self, node: u64) {
        self.spawn(node, "open", self.versions[&node]).await;
    }

    fn signal(&self, node: u64, signal: &str) {
        let pid = self.clients.process(node).unwrap().child.lock().id();
        let sent = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{signal} {pid}"))
            .status();
        assert!(sent.unwrap().success());
    }

    fn running(&self) -> Vec<u64> {
        self.clients.processes.lock().keys().copied().collect()
    }

    /// Returns the node that carried out the command, and its answer.
    async fn ask_leader(&self, command: &str) -> (u64, String) {
        let try_each = async || {
            for node in self.running() {
                if let Ok(Ok(answer)) =
                    timeout(Duration::from_secs(20), self.clients.ask(node, command)).await
                {
                    return Some((node, answer));
                }
            }
            None
        };
        eventually(command, try_each).await
    }

    async fn leader(&self) -> u64 {
        self.ask_leader("version").await.0
    }

    /// Waits until the cluster has acknowledged more writes.
    async fn serves(&self) {
        let acknowledged = || self.clients.history.counts()[1];
        let goal = acknowledged() + 40;
        until("more writes", || acknowledged() >= goal).await;
    }

    async fn suffer(&mut self, fault: Fault, victim: u64) {
        match fault {
            Fault::Kill => {
                self.kill(victim);
                self.serves().await;
                self.restart(victim).await;
            }
            Fault::KillAll => {
                let all = self.running();
                all.iter().for_each(|node| self.kill(*node));
                for node in all {
                    self.restart(node).await;
                }
            }
            Fault::Pause => {
                self.signal(victim, "STOP");
                self.serves().await;
                self.signal(victim, "CONT");
            }
            Fault::Partition => {
                self.place.wires.cut(victim);
                self.serves().await;
                self.place.wires.heal();
            }
            Fault::HandOver => drop(self.ask_leader(&format!("hand-over {victim}")).await),
            Fault::Compact => drop(self.clients.ask(victim, "compact").await),
        }
        self.serves().await;
    }

    async fn replace(&mut self, old: u64, new: u64) {
        self.kill(old);
        self.add(new, self.versions[&old]).await;
        self.ask_leader(&format!("replace {old} {new}")).await;
        self.serves().await;
    }

    async fn upgrade_one_at_a_time(&mut self) {
        for node in self.running() {
            assert_eq!(self.ask_leader("version").await.1, "0");
            self.kill(node);
            self.spawn(node, "open", 1).await;
            self.serves().await;
        }
        assert_eq!(self.ask_leader("version").await.1, "1");
    }

    /// Stops the clients, reads every register once more, and judges the history.
    async fn verdict(mut self) -> CheckResult {
        // Every call must be in the history, so wait for the open calls before stopping the
        // clients.
        let processes = std::mem::take(&mut *self.clients.processes.lock());
        until("the last answers", || {
            processes
                .values()
                .all(|process| Arc::strong_count(process) == 1)
        })
        .await;
        self.callers.shutdown().await;
        *self.clients.processes.lock() = processes;
        for key in 0..KEYS {
            let read = async || self.clients.read(self.leader().await, "read", key).await;
            eventually("a last read", read).await;
        }
        let agree = async || {
            let mut digests = Vec::new();
            for node in self.running() {
                digests.push(self.clients.ask(node, "digest").await.ok()?);
            }
            digests
                .iter()
                .all(|digest| *digest == digests[0])
                .then_some(())
        };
        eventually("equal digests", agree).await;
        let [reads, swaps, unknown] = self.clients.history.counts();
        println!(
            "{reads} reads, {swaps} acknowledged swaps, and {unknown} with an unknown outcome"
        );
        self.clients.history.verdict()
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    Pause,
    Partition,
    HandOver,
    Compact,
}

#[tokio::test]
#[ignore = "slow"]
async fn a_history_through_each_kind_of_fault_is_linearizable() {
    serve_if_a_node().await;
    let mut rig = Rig::start(4).await;
    rig.start_calling(4);
    rig.serves().await;
    for fault in [Fault::Pause, Fault::Partition, Fault::KillAll] {
        rig.suffer(fault, rig.leader().await).await;
    }
    rig.replace(rig.leader().await, 4).await;
    rig.upgrade_one_at_a_time().await;
    assert_eq!(rig.verdict().await, CheckResult::Ok);
}

#[tokio::test]
#[ignore = "long"]
async fn a_history_through_many_random_faults_is_linearizable() {
    use Fault::{Compact, HandOver, Kill, KillAll, Partition, Pause};
    serve_if_a_node().await;
    let mut rig = Rig::start(7).await;
    rig.start_calling(7);
    for new in 4..=7 {
        let mut faults = [Kill, KillAll, Pause, Partition, HandOver, Compact].repeat(3);
        fastrand::shuffle(&mut faults);
        for fault in faults {
            let anyone = fastrand::choice(rig.running()).unwrap();
            let victim = if fastrand::bool() {
                rig.leader().await
            } else {
                anyone
            };
            println!("{fault:?} on node {victim}");
            rig.suffer(fault, victim).await;
        }
        rig.replace(fastrand::choice(rig.running()).unwrap(), new)
            .await;
        if new == 5 {
            rig.upgrade_one_at_a_time().await;
        }
    }
    assert_eq!(rig.verdict().await, CheckResult::Ok);
}

#[tokio::test]
async fn the_checker_catches_a_host_that_answers_from_a_stale_copy() {
    serve_if_a_node().await;
    let rig = Rig::start(3).await;
    let follower = rig.leader().await % 3 + 1;
    rig.place.wires.cut(follower);
    eventually("a write", async || {
        rig.clients.swap(rig.leader().await, 0).await
    })
    .await;
    rig.clients.read(follower, "read-stale", 0).await.unwrap();
    rig.place.wires.heal();
    assert_eq!(rig.verdict().await, CheckResult::Illegal);
}
