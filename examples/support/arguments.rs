//! What the examples that take a template have in common on the command line.

/// Parses `NAME=VALUE`.
pub fn parameter(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
