//! A model of what would be left of a directory after a power cut.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::support::Files;
use crate::files::Call;

type Inode = u64;

pub(super) struct Platter {
    dir: PathBuf,
    /// The directory's entries when it was last synced.
    names: BTreeMap<String, Inode>,
    files: BTreeMap<Inode, Stored>,
}

struct Stored {
    /// It stays open, so that its inode is not used again.
    file: File,
    synced: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

impl Platter {
    /// All that the directory has now counts as synced.
    pub(super) fn new(dir: &Path) -> Self {
        let mut platter = Self {
            dir: dir.into(),
            names: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        platter.names = platter.list();
        (platter.files.values_mut()).for_each(|stored| stored.synced = stored.cached());
        platter
    }

    /// Follows a call that is about to be made, or to fail. As on Linux, what a failed sync should have written
    /// can still be read, and no later sync writes it.
    pub(super) fn follow(&mut self, call: Call, path: &Path, succeeds: bool) {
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

    /// What a power cut may leave now. The names that were not synced may be there or not, and so may the data.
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
        for names in [self.list(), self.names.clone()] {
            outcomes.extend(contents.map(|content| {
                let names = names.iter();
                Files::from_iter(
                    names.map(|(name, inode)| (name.clone(), content(&self.files[inode]))),
                )
            }));
        }
        outcomes
    }

    fn list(&mut self) -> BTreeMap<String, Inode> {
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
