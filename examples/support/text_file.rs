//! Reading a user's file as text.

use std::path::Path;
use std::{fmt, io};

/// Reads a file as text. The encoding is UTF-8, unless a byte-order mark names another.
pub fn text(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (_, encoding, true) => Err(io::Error::other(format!(
            "it is not valid {}",
            encoding.name()
        ))),
        (text, ..) => Ok(text.into()),
    }
}

pub fn failed(path: &Path, cause: impl fmt::Display) -> String {
    format!("{}: {cause}", path.display())
}
