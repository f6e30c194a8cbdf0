//! Command-line parsing that is shared by the examples which take a template.

/// Parses `NAME=VALUE`.
pub fn parameter(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
