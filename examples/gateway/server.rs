//! The gateway. Each connection has its own task and watcher, so a slow client delays only itself.

use std::time::Duration;

use orchstate::{Event, State};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::{Failure, Hello, Quota};

const LONGEST_HELLO: u64 = 1024;
const PAGE_ROWS: usize = 10;
/// The gateway disconnects a client that takes longer than this to send its greeting or to accept a
/// line.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn serve(state: State, listener: TcpListener) -> Result<(), Failure> {
    loop {
        let (socket, _) = listener.accept().await?;
        tokio::spawn(serve_client(state.clone(), socket));
    }
}

async fn serve_client(state: State, mut socket: TcpStream) -> Result<(), Failure> {
    socket.set_nodelay(true)?;
    let (reader, mut writer) = socket.split();
    let (mut reader, mut hello) = (BufReader::new(reader.take(LONGEST_HELLO)), String::new());
    timeout(PATIENCE, reader.read_line(&mut hello)).await??;
    let Hello { tenant, position } = serde_json::from_str(&hello)?;

    let view = state.watch_together([
        state.watch_machines_tagged("tenant", &tenant),
        state.watch_key::<Quota>(&tenant)?,
    ])?;
    let mut view = view.resume(position);
    let mut send = async |mut line: Vec<u8>| {
        line.push(b'\n');
        Ok::<_, Failure>(timeout(PATIENCE, writer.write_all(&line)).await??)
    };
    loop {
        let event = tokio::select! {
            event = view.recv_async() => event?,
            // The client has disconnected, or has sent something after its greeting.
            _ = reader.read_u8() => return Ok(()),
        };
        match event {
            Event::Snapshot(baseline) => {
                for page in baseline.pages(PAGE_ROWS) {
                    send(serde_json::to_vec(&page)?).await?;
                }
            }
            Event::Changes(changes) => {
                let mut line = Vec::new();
                changes.write_json(&mut line)?;
                send(line).await?;
            }
        }
    }
}
