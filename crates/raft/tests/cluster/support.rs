//! A cluster in this process, with real directories, sockets and certificates.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use orchstate::{Record, Snapshot, State, StateBuilder, Transaction, Writable};
use orchstate_raft::{Authority, Config, Error, Node, NodeId, Role};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::wires::{ANY_PORT, Wires};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: u64,
    pub text: String,
}

impl Record for Note {
    const TABLE: &'static str = "notes";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }
}

impl Writable for Note {}

pub fn notes() -> StateBuilder {
    State::builder().table::<Note>()
}

pub fn note(id: u64, text: &str) -> Note {
    let text = text.into();
    Note { id, text }
}

pub fn text(snapshot: &Snapshot, id: u64) -> Option<String> {
    snapshot.get::<Note>(&id).map(|note| note.text.clone())
}

pub fn id(number: u64) -> NodeId {
    NodeId::new(number)
}

/// Repeats `attempt` until it returns `Some`.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Ok(Some(found)) = timeout(PATIENCE, attempt()).await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(10)).await;
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}

pub async fn has_problem(node: &Node, words: &str) {
    let has = || (node.status().problems.iter()).any(|problem| problem.contains(words));
    until(&format!("the problem {words:?}"), has).await;
}

pub struct Cluster {
    pub nodes: BTreeMap<u64, Node>,
    pub wires: Wires,
    pub authority: Authority,
    pub builder: fn() -> StateBuilder,
    pub adjust: fn(Config) -> Config,
    pub root: TempDir,
}

impl Cluster {
    /// Prepares a cluster for up to four nodes, without starting any node.
    pub fn empty(builder: fn() -> StateBuilder) -> Self {
        Self {
            nodes: BTreeMap::new(),
            wires: Wires::new(4),
            authority: Authority::generate().unwrap(),
            builder,
            adjust: |config| config,
            root: tempfile::tempdir().unwrap(),
        }
    }

    pub async fn of(voters: u64, builder: fn() -> StateBuilder) -> Self {
        Self::empty(builder).with_voters(voters).await
    }

    pub async fn with_voters(mut self, voters: u64) -> Self {
        self.adopt(
            Node::create(self.config(1), (self.builder)())
                .await
                .unwrap(),
        );
        for number in 2..=voters {
            self.add_learner(number).await;
            self.on_leader(async |leader| leader.promote(id(number)).await)
                .await
                .unwrap();
        }
        self
    }

    pub fn directory(&self, number: u64) -> PathBuf {
        self.root.path().join(number.to_string())
    }

    pub fn config(&self, number: u64) -> Config {
        let credentials = self.authority.issue(id(number)).unwrap();
        let config = Config::new(self.directory(number), ANY_PORT, credentials);
        (self.adjust)(self.wires.route(number, config))
    }

    pub fn adopt(&mut self, node: Node) -> Node {
        self.wires.plug(node.id().get(), node.address());
        self.nodes.insert(node.id().get(), node.clone());
        node
    }

    pub async fn open(&mut self, number: u64) -> Node {
        self.adopt(
            Node::open(self.config(number), (self.builder)())
                .await
                .unwrap(),
        )
    }

    pub async fn stop(&mut self, number: u64) {
        self.nodes
            .remove(&number)
            .unwrap()
            .shutdown()
            .await
            .unwrap();
        self.wires.unplug(number);
    }

    pub async fn add_learner(&mut self, number: u64) -> Node {
        let node = self.open(number).await;
        let add = async |leader: &Node| leader.add_learner(node.id(), node.address()).await;
        self.on_leader(add).await.unwrap();
        node
    }

    /// Calls the leader, and retries after any error that an election could explain. A busy machine
    /// can cause an election at any moment, so `call` must be safe to repeat.
    pub async fn on_leader<T>(
        &self,
        call: impl AsyncFn(&Node) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let try_each = async || {
            let elected =
                |node: &&Node| matches!(node.status().role, Role::Leader | Role::Caretaker);
            let mut elected: Vec<_> = self.nodes.values().filter(elected).collect();
            elected.sort_by_key(|node| node.status().term);
            match call(elected.last()?).await {
                Err(
                    Error::NotLeader { .. } | Error::Unconfirmed { .. } | Error::Upgrading { .. },
                ) => None,
                answer => Some(answer),
            }
        };
        eventually("a leader's answer", try_each).await
    }

    pub async fn leader(&self) -> Node {
        let read = async |leader: &Node| leader.read().await.map(|_| leader.clone());
        self.on_leader(read).await.unwrap()
    }

    /// Returns a running node other than `node`.
    pub fn other_than(&self, node: &Node) -> Node {
        let other = self.nodes.values().find(|other| other.id() != node.id());
        other.unwrap().clone()
    }

    pub async fn transact<T>(
        &self,
        work: impl Fn(&mut Transaction<'_>) -> Result<T, orchstate::Error>,
    ) -> T {
        (self
            .on_leader(async |leader| leader.transact(&work).await)
            .await)
            .unwrap()
    }

    pub async fn put(&self, id: u64, text: &str) {
        self.transact(|tx| tx.put(note(id, text))).await;
    }

    /// Waits until every running node has the leader's state, checks their digests, and returns
    /// that state.
    pub async fn settle(&self) -> Snapshot {
        let agreed = async || {
            let latest = self.on_leader(Node::read).await.unwrap();
            let same = |node: &Node| {
                node.snapshot()
                    .ok()
                    .filter(|own| own.position() == latest.position())
            };
            self.nodes.values().map(same).collect::<Option<Vec<_>>>()
        };
        let mut snapshots = eventually("every node to catch up", agreed).await;
        let digests: Vec<_> = snapshots
            .iter()
            .map(|snapshot| snapshot.digest().unwrap())
            .collect();
        assert!(digests.iter().all(|digest| *digest == digests[0]));
        snapshots.remove(0)
    }

    pub async fn voters(&self) -> Vec<u64> {
        let members = self.leader().await.status().members;
        (members
            .iter()
            .filter(|member| member.is_voter)
            .map(|member| member.id.get()))
        .collect()
    }
}
