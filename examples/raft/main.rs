//! Three replicas on openraft, in one process: `cargo run --example raft`.
//!
//! `node.rs` and `replica.rs` are the parts to copy. The log and the
//! network are in memory, and a real host brings its own.

mod cluster;
mod host;
mod log;
mod network;
mod node;
mod replica;
mod scenario;

use std::process::ExitCode;

// The clock is simulated, so elections take no real time.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    let Err(error) = scenario::run(&mut std::io::stdout()).await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
