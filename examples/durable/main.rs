//! A host that survives a crash: `cargo run --example durable -- DIR`.
//!
//! Kill the host at any moment and run it again. It recovers every commit that it printed, finishes
//! the work that was in flight, and continues. The example relies on Unix to sync and lock a
//! directory.
//!
//! One call to `orchstate_disk::Directory` makes the host durable. The rest of `work.rs` only keeps
//! the host busy.

mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Deploys and tears down a small system until it is killed, keeping its state in a directory.
#[derive(Parser)]
struct Arguments {
    /// The directory for the image and the journal. It is created if it is missing.
    dir: PathBuf,
    /// How many threads commit at once.
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    writers: u16,
}

fn main() -> ExitCode {
    let Arguments { dir, writers } = Arguments::parse();
    let Err(error) = work::run(&dir, writers);
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
