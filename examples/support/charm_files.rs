//! Reading a charm from its folder.

use std::error::Error;
use std::io::ErrorKind;
use std::path::Path;

use orchstate::fleet::Charm;

use crate::text_file::{failed, text};

pub fn charm(folder: &Path) -> Result<Charm, Box<dyn Error>> {
    let mut files = Vec::new();
    for path in Charm::FILES.map(|name| folder.join(name)) {
        match text(&path) {
            Ok(text) => files.push((path.display().to_string(), text)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(failed(&path, error).into()),
        }
    }
    match files.is_empty() {
        true => Err(failed(folder, "there is no charm here").into()),
        false => Ok(Charm::from_files(files)?),
    }
}
