//! A tokio host that defines its own table, and prints every event as a line of JSON.

use std::error::Error;

use orchstate::{Index, Indexes, MachineId, MachineSpec, Nonce, Record, State, Watcher, Writable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Volume {
    name: String,
    machine: Option<MachineId>,
    passphrase: String,
}

impl Volume {
    const BY_MACHINE: Index<Self, MachineId> =
        Index::optional("machine", |volume| volume.machine.clone());
}

impl Record for Volume {
    const TABLE: &'static str = "volumes";
    type Key = String;

    fn key(&self) -> String {
        self.name.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_MACHINE);
    }

    fn redacted(&self) -> Option<Self> {
        let passphrase = "(hidden)".into();
        Some(Self {
            passphrase,
            ..self.clone()
        })
    }
}

impl Writable for Volume {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let state = State::builder().table::<Volume>().build()?;
    let feed = tokio::spawn(print_feed(state.watch_all()));
    operate(state).await?;
    Ok(feed.await??)
}

/// Prints events until the state has been dropped and all its commits have been printed.
async fn print_feed(mut watcher: Watcher) -> serde_json::Result<()> {
    while let Ok(event) = watcher.recv_async().await {
        println!("{}", serde_json::to_string(&event)?);
    }
    Ok(())
}

async fn operate(state: State) -> Result<(), orchstate::Error> {
    call_the_cloud().await;
    // One transaction writes a built-in table and ours, and one event shows both.
    let machine = state.transact(|tx| {
        let machine = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
        tx.insert(Volume {
            name: "data".into(),
            machine: Some(machine.clone()),
            passphrase: "correct horse".into(),
        })?;
        Ok(machine)
    })?;

    call_the_cloud().await;
    state.transact(|tx| tx.set_provisioned(&machine, "i-0a1b", &Nonce::random()))?;

    call_the_cloud().await;
    state.transact(|tx| {
        let attached: Vec<_> = tx
            .find(Volume::BY_MACHINE, &machine)?
            .map(|row| row.key())
            .collect();
        for name in attached {
            tx.update(&name, |volume: &mut Volume| volume.machine = None)?;
        }
        tx.destroy_machine(&machine)
    })
}

/// Stands in for I/O, which happens between transactions.
async fn call_the_cloud() {
    tokio::task::yield_now().await;
}
