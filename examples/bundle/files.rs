//! Reading a bundle and its charms from folders.

use std::error::Error;
use std::path::{Path, PathBuf};

use orchstate::fleet::{Bundle, Charm, CharmSource};

use crate::charm_files::charm;
use crate::text_file::{failed, text};

/// Reads a bundle, applies its overlays, and fetches its charms. Each charm is read from the folder
/// of its name in `charms`, or else from the path that the bundle gives.
pub fn bundle(path: &Path, overlays: &[PathBuf], charms: &Path) -> Result<Bundle, Box<dyn Error>> {
    let read = |path: &Path| text(path).map_err(|error| failed(path, error));
    let mut bundle = Bundle::from_yaml(&path.to_string_lossy(), &read(path)?)?;
    for overlay in overlays {
        bundle = bundle.overlay(&overlay.to_string_lossy(), &read(overlay)?)?;
    }
    Ok(bundle.fetch_charms(|source| {
        let (file, application) = (source.file, source.application);
        fetch(source, charms)
            .map_err(|cause| format!("{file}: application {application:?}: {cause}"))
    })?)
}

fn fetch(source: CharmSource<'_>, charms: &Path) -> Result<Charm, Box<dyn Error>> {
    let mut folder = charms.join(source.name);
    if !folder.is_dir() && source.location.starts_with(['.', '/']) {
        folder = Path::new(source.file).with_file_name(source.location);
    }
    Ok(charm(&folder)?.with_revision(source.revision.unwrap_or(0)))
}
