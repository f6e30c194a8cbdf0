//! Turning an example's result into its exit code.

use std::error::Error;
use std::process::ExitCode;

/// Returns the exit code for `result`, and prints any error to standard error.
pub fn code(result: Result<(), Box<dyn Error>>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // A parser's message repeats a file's keys, so escape any characters that could control the
    // terminal.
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
