//! A relay on loopback for each direction between two nodes, so that links can be cut or slowed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use orchstate_raft::{Config, NodeId};
use parking_lot::Mutex;

pub const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub struct Wires {
    relays: BTreeMap<(u64, u64), SocketAddr>,
    conditions: Arc<Mutex<Conditions>>,
}

#[derive(Default)]
struct Conditions {
    addresses: BTreeMap<u64, SocketAddr>,
    cut: BTreeSet<u64>,
    delay: Duration,
    time_per_byte: Duration,
    is_closed: bool,
}

impl Wires {
    /// Links between all the nodes from 1 to `last`.
    pub fn new(last: u64) -> Self {
        let (mut relays, conditions) = (BTreeMap::new(), Arc::<Mutex<Conditions>>::default());
        for from in 1..=last {
            for to in (1..=last).filter(|to| *to != from) {
                let listener = TcpListener::bind(ANY_PORT).unwrap();
                relays.insert((from, to), listener.local_addr().unwrap());
                let conditions = Arc::clone(&conditions);
                let relay = Relay {
                    from,
                    to,
                    conditions,
                };
                thread::spawn(move || relay.listen(&listener));
            }
        }
        Self { relays, conditions }
    }

    /// Returns the addresses at which a node must reach its peers.
    pub fn routes(&self, node: u64) -> impl Iterator<Item = (u64, SocketAddr)> {
        let own = self
            .relays
            .iter()
            .filter(move |((from, _), _)| *from == node);
        own.map(|((_, to), relay)| (*to, *relay))
    }

    pub fn route(&self, node: u64, config: Config) -> Config {
        (self.routes(node)).fold(config, |config, (to, relay)| {
            config.route(NodeId::new(to), relay)
        })
    }

    pub fn plug(&self, node: u64, address: SocketAddr) {
        self.conditions.lock().addresses.insert(node, address);
    }

    pub fn unplug(&self, node: u64) {
        self.conditions.lock().addresses.remove(&node);
    }

    /// Silently drops all bytes to and from the node.
    pub fn cut(&self, node: u64) {
        self.conditions.lock().cut.insert(node);
    }

    pub fn heal(&self) {
        self.conditions.lock().cut.clear();
    }

    /// Each request takes `delay`, and each of its bytes takes `time_per_byte`.
    pub fn slow_down(&self, delay: Duration, time_per_byte: Duration) {
        let mut conditions = self.conditions.lock();
        (conditions.delay, conditions.time_per_byte) = (delay, time_per_byte);
    }
}

impl Drop for Wires {
    fn drop(&mut self) {
        self.conditions.lock().is_closed = true;
        for relay in self.relays.values() {
            drop(TcpStream::connect(relay));
        }
    }
}

#[derive(Clone)]
struct Relay {
    from: u64,
    to: u64,
    conditions: Arc<Mutex<Conditions>>,
}

#[derive(PartialEq)]
enum Direction {
    Requests,
    Answers,
}

impl Relay {
    fn listen(&self, listener: &TcpListener) {
        for caller in listener.incoming().flatten() {
            if self.conditions.lock().is_closed {
                return;
            }
            let relay = self.clone();
            thread::spawn(move || relay.connect(&caller));
        }
    }

    fn connect(&self, caller: &TcpStream) -> io::Result<()> {
        let address = self.conditions.lock().addresses.get(&self.to).copied();
        let callee = &TcpStream::connect(address.ok_or(io::ErrorKind::NotConnected)?)?;
        let carry = |source: &TcpStream, sink: &TcpStream, direction| {
            drop(self.carry(source, sink, direction));
            drop((
                source.shutdown(Shutdown::Both),
                sink.shutdown(Shutdown::Both),
            ));
        };
        thread::scope(|scope| {
            scope.spawn(|| carry(callee, caller, Direction::Answers));
            carry(caller, callee, Direction::Requests);
        });
        Ok(())
    }

    fn carry(
        &self,
        mut source: &TcpStream,
        mut sink: &TcpStream,
        direction: Direction,
    ) -> io::Result<()> {
        sink.set_nodelay(true)?;
        let (mut buffer, mut has_lost_bytes) = (vec![0; 1 << 20], false);
        loop {
            let length = source.read(&mut buffer)?;
            let conditions = self.conditions.lock();
            has_lost_bytes |=
                conditions.cut.contains(&self.from) || conditions.cut.contains(&self.to);
            let time = conditions.delay + conditions.time_per_byte * length as u32;
            drop(conditions);
            if length == 0 {
                return Ok(());
            }
            if direction == Direction::Requests && !time.is_zero() {
                thread::sleep(time);
            }
            if !has_lost_bytes {
                sink.write_all(&buffer[..length])?;
            }
        }
    }
}
