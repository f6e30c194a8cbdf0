//! Reading a user's file as text.

use std::path::Path;
use std::{fmt, io};

/// A byte-order mark tells the encoding, which is otherwise UTF-8.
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
