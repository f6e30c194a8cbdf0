//! A host that survives a crash: `cargo run --example durable -- DIR`.
//!
//! Kill it at any moment and run it again. It recovers every commit that it printed, finishes the
//! work that was in flight, and goes on. It relies on Unix to sync and lock a directory.
//!
//! One call of `orchstate_disk::Directory` makes it durable. The rest of `work.rs` only keeps it busy.

mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Deploys and tears down a small system until it is killed, keeping its state in a directory.
#[derive(Parser)]
struct Arguments {
    /// Where the image and the journal are kept. It is created if need be.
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
