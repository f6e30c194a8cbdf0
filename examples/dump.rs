//! Prints an image or a journal as JSON lines, one for each row: `cargo run --example dump --
//! FILE`.
//!
//! The program needs none of the types of the host that wrote the file.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use orchstate::State;

/// Prints the rows of an image or a journal as JSON lines.
#[derive(Parser)]
struct Arguments {
    file: PathBuf,
    /// Also print private tables, and the secrets in other rows.
    #[arg(long)]
    private: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let Err(error) = dump(&arguments) else {
        return ExitCode::SUCCESS;
    };
    // The reader of the pipe, such as `head`, has exited.
    if (error.downcast_ref::<io::Error>())
        .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}: {error}", arguments.file.display());
    ExitCode::FAILURE
}

fn dump(Arguments { file, private }: &Arguments) -> Result<(), Box<dyn Error>> {
    let (mut out, mut left_out) = (BufWriter::new(io::stdout().lock()), BTreeSet::new());
    for row in State::new().inspect(File::open(file)?) {
        let row = row?;
        match private {
            true => writeln!(out, "{}", serde_json::to_string(&row.with_secrets())?)?,
            false if row.is_private() => _ = left_out.insert(row.table().to_owned()),
            false => writeln!(out, "{}", serde_json::to_string(&row)?)?,
        }
    }
    out.flush()?;
    if !left_out.is_empty() {
        eprintln!("left out, unless --private is given: {left_out:?}");
    }
    Ok(())
}
