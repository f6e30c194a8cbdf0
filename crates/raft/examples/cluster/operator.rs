//! Starting the processes of a cluster on loopback, and the commands that every such process
//! accepts.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, net};

use orchstate::StateBuilder;
use orchstate_raft::{Authority, Config, Credentials, Node, NodeId};
use tempfile::TempDir;

use super::process::{Failure, Process};

pub struct Operator {
    pub nodes: BTreeMap<u64, Process>,
    authority: Authority,
    root: TempDir,
}

impl Operator {
    /// Starts three voters, with throwaway directories and certificates.
    pub async fn start_three() -> Result<Self, Failure> {
        let mut operator = Self {
            nodes: BTreeMap::new(),
            authority: Authority::generate()?,
            root: tempfile::tempdir()?,
        };
        operator.start(1, "create").await?;
        for id in [2, 3] {
            operator.add_learner(id).await?;
            operator.ask_leader(&format!("promote {id}")).await?;
        }
        Ok(operator)
    }

    pub async fn add_learner(&mut self, id: u64) -> Result<(), Failure> {
        let address = self.start(id, "open").await?;
        self.ask_leader(&format!("add {id} {address}"))
            .await
            .map(drop)
    }

    /// Asks each node in turn until a node succeeds, so the command must be safe to repeat. Returns
    /// that node and its answer.
    pub async fn ask_leader(&self, command: &str) -> Result<(u64, String), Failure> {
        let start = Instant::now();
        loop {
            for (id, node) in &self.nodes {
                match node.ask(command).await {
                    Ok(answer) => return Ok((*id, answer)),
                    Err(error) if start.elapsed() > Duration::from_secs(120) => return Err(error),
                    Err(_) => {}
                }
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Runs this same program as a node, and returns the node's address.
    async fn start(&mut self, id: u64, how: &str) -> Result<String, Failure> {
        let home = self.root.path().join(format!("node-{id}"));
        self.authority
            .issue(NodeId::new(id))?
            .save(home.join("tls"))?;
        let process = Process::spawn(Command::new(env::current_exe()?).arg(how).arg(home))?;
        let address = process.ask("address").await?;
        self.nodes.insert(id, process);
        Ok(address)
    }
}

/// Starts this process's node, if an operator started the process. Otherwise returns `None`.
pub async fn own_node(builder: StateBuilder) -> Result<Option<Node>, Failure> {
    let [_, how, home] = &env::args().collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let (home, any_port) = (Path::new(home), (net::Ipv4Addr::LOCALHOST, 0).into());
    let config = Config::new(
        home.join("data"),
        any_port,
        Credentials::load(home.join("tls"))?,
    );
    Ok(Some(match how.as_str() {
        "create" => Node::create(config, builder).await?,
        _ => Node::open(config, builder).await?,
    }))
}

pub async fn obey(node: &Node, command: &[&str]) -> Result<String, Failure> {
    match command {
        ["address"] => return Ok(node.address().to_string()),
        ["revision"] => return Ok(node.read().await?.revision().to_string()),
        ["add", id, address] => node.add_learner(id.parse()?, address).await?,
        ["promote", id] => node.promote(id.parse()?).await?,
        ["replace", old, new] => node.replace(old.parse()?, new.parse()?).await?,
        _ => return Err(format!("there is no command {command:?}").into()),
    }
    Ok("done".into())
}
