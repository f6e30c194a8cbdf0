//! A model of what would be left of a directory after a power cut.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::support::Files;
use crate::files::Call;

type Inode = u64;
type Names = BTreeMap<String, Inode>;

pub(super) struct DiskModel {
    dir: PathBuf,
    /// The directory's entries when it was last synced.
    names: Names,
    files: BTreeMap<Inode, Stored>,
}

struct Stored {
    /// The file stays open, so that its inode number is not reused.
    file: File,
    synced: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

impl DiskModel {
    /// Starts a model in which the directory's current contents count as synced.
    pub(super) fn new(dir: &Path) -> Self {
        let mut model = Self {
            dir: dir.into(),
            names: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        model.names = model.list();
        (model.files.values_mut()).for_each(|stored| stored.synced = stored.cached());
        model
    }

    /// Updates the model for a call that is about to succeed or fail. As on Linux, the data of a
    /// failed sync can still be read, and no later sync writes it.
    pub(super) fn record(&mut self, call: Call, path: &Path, succeeds: bool) {
        let names = self.list();
        let inode = path.metadata().map(|file| file.ino()).unwrap_or_default();
        match (call, self.files.get_mut(&inode)) {
            (Call::Sync, None) if succeeds => self.names = names,
            (Call::Sync, Some(stored)) if succeeds => stored.sync(),
            (Call::Sync, Some(stored)) => stored.dirty.clear(),
            (Call::Write { offset, length }, Some(stored)) if succeeds => {
                stored.dirty.push(offset as usize..offset as usize + length);
            }
            _ => {}
        }
    }

    /// Lists the sets of files that a power cut could leave now. Unsynced names and unsynced data
    /// may each survive or be lost.
    pub(super) fn outcomes(&mut self) -> Vec<Files> {
        let contents: [fn(&Stored) -> Vec<u8>; 3] = [
            |stored| stored.synced.clone(),
            Stored::cached,
            |stored| {
                let mut torn = stored.cached();
                torn.truncate(torn.len().midpoint(stored.synced.len()));
                torn
            },
        ];
        let mut outcomes = Vec::new();
        for names in self.listings() {
            outcomes.extend(contents.map(|content| {
                let names = names.iter();
                Files::from_iter(
                    names.map(|(name, inode)| (name.clone(), content(&self.files[inode]))),
                )
            }));
        }
        outcomes
    }

    /// Lists the directory's entries with none, all, or any one of the changes since its last sync.
    /// A rename counts as one change.
    fn listings(&mut self) -> BTreeSet<Names> {
        let current = self.list();
        let mut listings = BTreeSet::from([self.names.clone(), current.clone()]);
        for (name, inode) in &current {
            let mut names = self.names.clone();
            names.retain(|_, other| other != inode);
            names.insert(name.clone(), *inode);
            listings.insert(names);
        }
        for (name, inode) in &self.names {
            if !current.contains_key(name) && current.values().all(|other| other != inode) {
                let mut names = self.names.clone();
                names.remove(name);
                listings.insert(names);
            }
        }
        listings
    }

    fn list(&mut self) -> Names {
        let entries = fs::read_dir(&self.dir).unwrap().map(Result::unwrap);
        let inodes = entries.map(|entry| {
            let inode = entry.metadata().unwrap().ino();
            self.files.entry(inode).or_insert_with(|| Stored {
                file: File::open(entry.path()).unwrap(),
                synced: Vec::new(),
                dirty: Vec::new(),
            });
            (entry.file_name().into_string().unwrap(), inode)
        });
        inodes.collect()
    }
}

impl Stored {
    fn cached(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.file.metadata().unwrap().len() as usize];
        self.file.read_exact_at(&mut bytes, 0).unwrap();
        bytes
    }

    fn sync(&mut self) {
        let cached = self.cached();
        self.synced.resize(cached.len(), 0);
        for at in self
            .dirty
            .drain(..)
            .flatten()
            .filter(|at| *at < cached.len())
        {
            self.synced[at] = cached[at];
        }
    }
}
