//! A gateway serves tenants over TCP on loopback. Each client receives its tenant's machines and
//! quota as JSON, and keeps a copy that it can query. A client loses its connection now and then,
//! and resumes from its position.

mod client;
mod server;

use orchstate::{MachineSpec, MachineStatus, Record, State, Writable};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

type Failure = Box<dyn std::error::Error + Send + Sync>;

const TENANTS: usize = 20;
const CLIENTS: usize = 200;
const MACHINES: usize = 600;

/// A host-defined table, which changes in the same commits as the machines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Quota {
    tenant: String,
    used: usize,
}

impl Record for Quota {
    const TABLE: &'static str = "quotas";
    type Key = String;

    fn key(&self) -> String {
        self.tenant.clone()
    }
}

impl Writable for Quota {}

/// The first line that a client sends.
#[derive(Serialize, Deserialize)]
struct Hello {
    /// A real gateway would derive the tenant from the client's credentials.
    tenant: String,
    position: orchstate::Position,
}

fn tenant(number: usize) -> String {
    format!("tenant-{}", number % TENANTS)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let state = State::builder().table::<Quota>().build()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(server::serve(state.clone(), listener));

    let add = |number| {
        state.transact(|tx| {
            let (tenant, used) = (tenant(number), number / TENANTS + 1);
            let machine =
                tx.add_machine(MachineSpec::new("ubuntu@24.04").tag("tenant", &tenant))?;
            tx.put(Quota { tenant, used }).map(|()| machine)
        })
    };
    let mut machines = (0..MACHINES / 2).map(add).collect::<Result<Vec<_>, _>>()?;
    let follow = |number| tokio::spawn(client::follow(address, tenant(number)));
    let clients = Vec::from_iter((0..CLIENTS).map(follow));
    for number in MACHINES / 2..MACHINES {
        machines.push(add(number)?);
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    for machine in &machines {
        state.transact(|tx| tx.set_machine_status(machine, MachineStatus::Pending, "ready"))?;
        tokio::task::yield_now().await;
    }

    let (mut connections, mut snapshots) = (0, 0);
    for client in clients {
        let tally = client.await??;
        (connections, snapshots) = (connections + tally.connections, snapshots + tally.snapshots);
    }
    println!("{CLIENTS} clients of {TENANTS} tenants saw their own machines become ready");
    println!("they connected {connections} times, and needed {snapshots} snapshots");
    Ok(())
}
