//! Looking for a secret in what a state shows.

use super::{Finding, FindingKind};
use crate::text::cut;

macro_rules! secret {
    () => {
        "swordfish"
    };
}
#[cfg(feature = "fleet")]
pub(super) use secret;

/// The secret that the kit puts in settings, options and hidden parameters.
pub const SECRET: &str = secret!();

/// Checks that a text does not contain [`SECRET`], whether plainly, in hex, in base64 or as a list
/// of bytes. The search ignores case and punctuation. Use it on events, errors, logs and any other
/// text that your host shows.
///
/// # Errors
///
/// [`FindingKind::Secret`], with the text that comes before the secret.
pub fn check_no_secret(text: &str) -> Result<(), Finding> {
    // Base64 has three spellings, by where in a group of three bytes the secret starts.
    const SPELLINGS: [&str; 6] = [
        SECRET,
        "73776f726466697368",
        "115119111114100102105115104",
        "c3dvcmrmaxno",
        "n3b3jkzmlza",
        "zd29yzgzpc2",
    ];
    let prefixes = ["0x", r"\x", r"\n", r"\r", r"\t"];
    let digits = (prefixes.iter()).fold(text.to_ascii_lowercase(), |text, prefix| {
        text.replace(prefix, "")
    });
    let bare = String::from_iter(digits.chars().filter(char::is_ascii_alphanumeric));
    match SPELLINGS.iter().find_map(|spelling| bare.find(spelling)) {
        Some(at) => {
            let before = bare.get(at.saturating_sub(80)..at).unwrap_or_default();
            Err(FindingKind::Secret.found(format!("after {before:?}, in {:?}", cut(text, 500))))
        }
        None => Ok(()),
    }
}
