//! A host that survives a crash: `cargo run --example durable -- DIR`.
//!
//! Kill it at any moment and run it again. It recovers every commit that it printed, finishes the
//! work that was in flight, and goes on. It relies on Unix to sync and lock a directory.
//!
//! `disk.rs` is the part to copy. `work.rs` only keeps it busy.

mod disk;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Deploys and tears down a small system until it is killed, keeping its state in a directory.
#[derive(Parser)]
struct Arguments {
    /// Where the image and the journal are kept. It is created if need be.
    dir: PathBuf,
}

fn main() -> ExitCode {
    let Err(error) = work::run(&Arguments::parse().dir);
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
