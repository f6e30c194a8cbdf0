//! A client on an unreliable connection. The client has no `State`, only a local copy of the rows
//! that it is sent.

use std::net::SocketAddr;

use orchstate::watch::{JsonEvent, LocalCopy};
use orchstate::{Machine, View};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::{Failure, Hello, Quota};

#[derive(Default)]
pub struct Tally {
    pub connections: usize,
    pub snapshots: usize,
}

/// Follows a tenant's machines until they are all ready.
pub async fn follow(gateway: SocketAddr, tenant: String) -> Result<Tally, Failure> {
    let mut copy = LocalCopy::new().table::<Machine>()?.table::<Quota>()?;
    let mut tally = Tally::default();
    loop {
        let mut socket = TcpStream::connect(gateway).await?;
        let (tenant, position) = (tenant.clone(), copy.position());
        let hello = Hello { tenant, position };
        (socket.write_all((serde_json::to_string(&hello)? + "\n").as_bytes())).await?;
        tally.connections += 1;

        let mut lines = BufReader::new(socket).lines();
        while let Some(line) = lines.next_line().await? {
            let event: JsonEvent = serde_json::from_str(&line)?;
            tally.snapshots += usize::from(event.is_snapshot());
            copy.apply(&event)?;
            if !copy.is_following() {
                continue;
            }
            if are_all_ready(copy.snapshot(), &hello.tenant)? {
                return Ok(tally);
            }
            if event.position().revision().get().is_multiple_of(7) {
                break; // The line drops.
            }
        }
    }
}

/// Whether all the tenant's machines are ready. Also checks that the quota agrees with the
/// machines, which always holds because commits arrive whole.
fn are_all_ready(view: &View, tenant: &String) -> Result<bool, Failure> {
    let own = || view.machines_tagged("tenant", tenant);
    let used = view.get::<Quota>(tenant).map_or(0, |quota| quota.used);
    if own().count() != used || view.rows::<Machine>().count() != used {
        return Err(format!("the copy of {tenant} does not hold just its {used} machines").into());
    }
    Ok(own().all(|machine| machine.status().message() == "ready"))
}
