//! Looking for a secret in what a state shows.

use super::{Finding, FindingKind};

/// What the kit puts in settings, options and hidden parameters.
pub const SECRET: &str = "swordfish";

/// Checks that some text does not have [`SECRET`]: as it is, in hex, in base64 or as a list of bytes, in
/// either case. Pass it events, errors, logs and whatever else your host shows.
///
/// # Errors
///
/// [`FindingKind::Secret`], with the text around it.
pub fn check_no_secret(text: &str) -> Result<(), Finding> {
    // Base64 has three spellings, by where in a group of three bytes the secret starts.
    const SPELLINGS: [&str; 7] = [
        SECRET,
        "73776f726466697368",
        "115,119,111,114,100",
        "115, 119, 111, 114, 100",
        "c3dvcmrmaxno",
        "n3b3jkzmlza",
        "zd29yzgzpc2",
    ];
    let lower = text.to_ascii_lowercase();
    let Some(at) = SPELLINGS.iter().find_map(|it| lower.find(it)) else {
        return Ok(());
    };
    let around = text.floor_char_boundary(at.saturating_sub(120))..text.ceil_char_boundary(at + 40);
    Err(FindingKind::Secret.found(text.get(around).unwrap_or(text).into()))
}
