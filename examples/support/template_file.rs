//! Reading a template from a file.

use std::path::Path;
use std::{fmt, io};

use orchstate::Template;

/// Reads HOT in YAML or JSON.
pub fn read(path: &Path) -> Result<Template, String> {
    let text = text(path).map_err(|error| failed(path, error))?;
    Template::from_yaml(&text).map_err(|error| failed(path, error))
}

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
