//! Prints the dependency graph of a HOT template, as JSON or for Graphviz.
//!
//! ```text
//! cargo run --example graph -- examples/orchestrator/shop.yaml
//! cargo run --example graph -- --dot examples/orchestrator/shop.yaml | dot -Tsvg > shop.svg
//! ```

#[path = "support/arguments.rs"]
mod arguments;
#[path = "support/exit.rs"]
mod exit;
#[path = "support/graph_dot.rs"]
mod graph_dot;
#[path = "support/graph_json.rs"]
mod graph_json;
#[path = "support/template_file.rs"]
mod template_file;
#[path = "support/text_file.rs"]
mod text_file;

use std::error::Error;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use orchstate::StackSpec;

/// Prints the dependency graph of a HOT template.
#[derive(Parser)]
struct Options {
    /// The template, in YAML or JSON.
    file: PathBuf,
    /// Print for Graphviz instead of as JSON.
    #[arg(long)]
    dot: bool,
    /// Give a parameter that a condition or a reference's target needs.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = arguments::parameter)]
    parameters: Vec<(String, String)>,
}

fn main() -> ExitCode {
    exit::code(run(Options::parse()))
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let mut spec = StackSpec::new(template_file::read(&options.file)?);
    for (name, value) in options.parameters {
        spec = spec.parameter(name, value);
    }
    let graph = spec.graph()?;
    let text = match options.dot {
        true => graph_dot::of(&graph),
        false => format!("{:#}", graph_json::of(&graph)),
    };
    Ok(writeln!(stdout(), "{text}")?)
}
