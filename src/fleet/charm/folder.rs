//! Picks a charm's own files from all the files of a repository.

use super::Charm;
use crate::fleet::FileFault;
use crate::fleet::file::document;
use crate::yaml::Node;

/// A file that has one of the names in [`Charm::FILES`].
pub(super) struct CharmFile {
    pub(super) path: String,
    /// The names of the folders on the path, from the outermost.
    folder: Vec<String>,
    pub(super) name: &'static str,
    pub(super) parsed: Result<Node, FileFault>,
}

impl CharmFile {
    /// Returns `None` for a file of any other name.
    pub(super) fn parse(path: &str, text: &str) -> Option<Self> {
        let mut parts = path.split(['/', '\\']);
        let last = parts.next_back()?;
        let name = Charm::FILES.into_iter().find(|name| *name == last)?;
        let folder = parts.filter(|part| !matches!(*part, "" | "."));
        Some(Self {
            path: path.into(),
            folder: folder.map(String::from).collect(),
            name,
            parsed: document::one(text),
        })
    }

    fn charm_name(&self) -> Option<&Node> {
        self.parsed.as_ref().ok()?.get("name")
    }

    /// Whether the file makes its folder a charm's. A file that cannot be parsed does, so that a
    /// slip in it gives an error and not another charm.
    fn is_metadata(&self) -> bool {
        match self.name {
            "metadata.yaml" => true,
            "charmcraft.yaml" => self.parsed.is_err() || self.charm_name().is_some(),
            _ => false,
        }
    }

    /// Whether `other` is the metadata of a reactive charm, which is built from the folder `src`.
    /// This file then names the same charm, or only says how to build it.
    fn builds(&self, other: &Self) -> bool {
        let declares = |key| (self.parsed.as_ref()).is_ok_and(|root| root.get(key).is_some());
        let is_whole = ["provides", "requires", "peers", "config", "actions"]
            .into_iter()
            .any(declares);
        other.name == "metadata.yaml"
            && (other.folder.strip_prefix(&*self.folder)).is_some_and(|below| below == ["src"])
            && (!is_whole || self.charm_name() == other.charm_name())
    }
}

/// The files in the charm's folder or above it. If there is no metadata, they are all the files.
/// The error is the path of a second charm that is no deeper than the first.
pub(super) fn own_files(files: &[CharmFile]) -> Result<impl Iterator<Item = &CharmFile>, &str> {
    let candidates = files.iter().filter(|file| file.is_metadata());
    let mut metadata =
        (candidates.clone()).min_by_key(|file| (file.folder.len(), file.name != "metadata.yaml"));
    if let Some(top) = metadata {
        let mut others = candidates.clone().filter(|file| file.folder != top.folder);
        if let Some(second) = others.find(|file| file.folder.len() == top.folder.len()) {
            return Err(&second.path);
        }
        metadata = (candidates.clone().find(|file| top.builds(file))).or(metadata);
    }
    let is_own =
        move |file: &&CharmFile| metadata.is_none_or(|own| own.folder.starts_with(&file.folder));
    Ok(files.iter().filter(is_own))
}
