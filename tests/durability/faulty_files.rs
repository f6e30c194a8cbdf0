//! The durable example's calls on the disk, with one of them made to fail.

#[path = "../../examples/durable/files.rs"]
mod real;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// How many calls in each directory succeed before one fails.
static CALLS_LEFT: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

pub fn fail_call(dir: &Path, number: usize) {
    CALLS_LEFT.lock().insert(dir.into(), number);
}

/// Whether the call that was to fail has come. Later ones succeed in any case.
pub fn has_failed(dir: &Path) -> bool {
    CALLS_LEFT.lock().remove(dir).is_none()
}

fn call(dir: &Path) -> io::Result<()> {
    let mut dirs = CALLS_LEFT.lock();
    let Some(left) = dirs.remove(dir) else {
        return Ok(());
    };
    let left = left
        .checked_sub(1)
        .ok_or(io::Error::other("the disk failed"))?;
    dirs.insert(dir.into(), left);
    Ok(())
}

/// When a call on it fails, half of what it has not synced is lost.
pub struct Writer {
    real: real::Writer,
    same_file: File,
    dir: PathBuf,
    synced: u64,
}

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        let dir = path.parent().unwrap();
        call(dir)?;
        Ok(Self {
            real: real::Writer::create(path)?,
            same_file: File::options().write(true).open(path)?,
            dir: dir.into(),
            synced: 0,
        })
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.call()?;
        self.synced = self.same_file.metadata()?.len();
        self.real.sync()
    }

    fn call(&self) -> io::Result<()> {
        let kept = self.synced.midpoint(self.same_file.metadata()?.len());
        call(&self.dir).inspect_err(|_| self.same_file.set_len(kept).unwrap())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.real.write(bytes)?;
        self.call().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.real.flush()
    }
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    call(to.parent().unwrap()).and_then(|()| real::rename(from, to))
}

pub fn sync_dir(dir: &Path) -> io::Result<()> {
    call(dir).and_then(|()| real::sync_dir(dir))
}
