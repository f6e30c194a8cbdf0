//! Reading a template from a file.

use std::path::Path;

use orchstate::Template;

/// Reads HOT in YAML or JSON, with or without a byte-order mark.
pub fn read(path: &Path) -> Result<Template, String> {
    let failed = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(failed(&format!("it is not valid {}", encoding.name())));
    }
    // YAML reads nearly all JSON, but not the escapes that JSON has for emoji.
    if path
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        return serde_json::from_str(&text).map_err(|error| failed(&error));
    }
    serde_yaml_ng::from_str(&text).map_err(|error| failed(&error))
}
