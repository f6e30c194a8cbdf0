//! Reading a template from a file.

use std::path::Path;

use orchstate::Template;

use crate::text_file::{failed, text};

/// Reads a HOT template in YAML or JSON.
pub fn read(path: &Path) -> Result<Template, String> {
    let text = text(path).map_err(|error| failed(path, error))?;
    Template::from_yaml(&text).map_err(|error| failed(path, error))
}
