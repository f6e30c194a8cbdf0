//! What the examples that take a template have in common on the command line.

use std::error::Error;
use std::process::ExitCode;

/// Parses `NAME=VALUE`.
pub fn parameter(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Puts a failure's reason on standard error.
pub fn exit_code(result: Result<(), Box<dyn Error>>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // A parser's message repeats the template's keys, which must not drive the terminal.
    let shown = |character: char| match character.is_control() {
        true => character.escape_debug().to_string(),
        false => character.to_string(),
    };
    eprintln!(
        "error: {}",
        String::from_iter(error.to_string().chars().map(shown))
    );
    ExitCode::FAILURE
}
