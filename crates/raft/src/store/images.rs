//! The newest image of the state, stored in one file together with its position in the log.
//!
//! The file holds a record of that position, then the image, and then a CRC-32 of both. A peer is
//! sent the same bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use openraft::type_config::alias::SnapshotOf;
use orchstate::{Snapshot, State};
use parking_lot::Mutex;
use tempfile::TempPath;

use crate::consensus::{ImageMeta, LogId, Types};
use crate::encoding::{invalid, read_record, write_record};
use crate::files::{self, Draft};

const CHECKSUM_BYTES: u64 = 4;

/// Reads and replaces a node's image file. All the methods block.
#[derive(Clone)]
pub(crate) struct Images {
    path: PathBuf,
    /// The last entry that the stored image covers. The lock is held while the file is replaced.
    covered: Arc<Mutex<Option<LogId>>>,
}

/// An open image. It stays readable after a newer image has replaced its file.
pub(crate) struct Image {
    pub(crate) meta: ImageMeta,
    file: File,
    /// The file's temporary name, until the image is stored.
    draft: Option<TempPath>,
}

impl Images {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let images = Self {
            path: path.into(),
            covered: Arc::default(),
        };
        if let Some(image) = images.newest()? {
            verify(&image.file)?;
            *images.covered.lock() = image.meta.last_log_id;
        }
        Ok(images)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn newest(&self) -> io::Result<Option<Image>> {
        match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Image::read(file?, None).map(Some),
        }
    }

    /// Writes an image of `snapshot`, and stores it.
    pub(crate) fn write(&self, snapshot: &Snapshot, meta: &ImageMeta) -> io::Result<Image> {
        let mut writer = ChecksumWriter::new(SyncingWriter::new(self.draft()?));
        write_record(meta, &mut writer)?;
        snapshot
            .write_image(&mut writer)
            .map_err(io::Error::other)?;
        let mut draft = writer.inner.draft;
        draft.write_all(&writer.hasher.finalize().to_le_bytes())?;
        let mut image = Image::from_draft(draft)?;
        self.store(&mut image).map(|()| image)
    }

    /// Creates a draft for an image that is being written or received.
    pub(crate) fn draft(&self) -> io::Result<Draft> {
        files::create_draft(&self.path)
    }

    /// Makes `image` the node's image, unless a newer image has been stored meanwhile.
    pub(crate) fn store(&self, image: &mut Image) -> io::Result<()> {
        let draft = match image.draft.take() {
            Some(draft) => draft,
            // The image belongs to another directory, so copy it instead of moving it.
            None => {
                let mut copy = self.draft()?;
                image.file.rewind()?;
                io::copy(&mut image.file, &mut copy)?;
                copy.file.as_file().sync_all()?;
                copy.file.into_temp_path()
            }
        };
        let mut covered = self.covered.lock();
        if *covered <= image.meta.last_log_id {
            files::publish(draft, &self.path)?;
            *covered = image.meta.last_log_id;
        }
        Ok(())
    }
}

impl Image {
    /// Verifies an image that a peer has sent, so that a damaged image cannot replace a good image.
    pub(crate) fn received(draft: Draft) -> io::Result<Self> {
        verify(draft.file.as_file())?;
        Self::from_draft(draft)
    }

    pub(crate) fn load_into(&self, state: &State) -> io::Result<()> {
        let mut contents = contents(&self.file)?;
        read_record::<ImageMeta>(&mut contents)?;
        state.restore(contents).map(drop).map_err(invalid)
    }

    pub(crate) fn with_meta(self) -> SnapshotOf<Types, Self> {
        SnapshotOf::<Types, Self> {
            meta: self.meta.clone(),
            snapshot: self,
        }
    }

    /// Returns the image's file, rewound to its start.
    pub(crate) fn into_file(mut self) -> io::Result<File> {
        self.file.rewind().map(|()| self.file)
    }

    fn from_draft(draft: Draft) -> io::Result<Self> {
        let (file, path) = draft.file.into_parts();
        file.sync_all()?;
        Self::read(file, Some(path))
    }

    fn read(file: File, draft: Option<TempPath>) -> io::Result<Self> {
        let meta = read_record(contents(&file)?)?;
        Ok(Self { meta, file, draft })
    }
}

/// Returns a reader of the whole file except its checksum.
fn contents(mut file: &File) -> io::Result<impl Read> {
    let length = file.metadata()?.len().saturating_sub(CHECKSUM_BYTES);
    file.rewind()?;
    Ok(BufReader::with_capacity(64 << 10, file.take(length)))
}

fn verify(mut file: &File) -> io::Result<()> {
    let (mut writer, mut stored) = (
        ChecksumWriter::new(io::sink()),
        [0; CHECKSUM_BYTES as usize],
    );
    io::copy(&mut contents(file)?, &mut writer)?;
    file.read_exact(&mut stored)?;
    match writer.hasher.finalize().to_le_bytes() == stored {
        true => Ok(()),
        false => Err(invalid("the image does not match its checksum")),
    }
}

/// A writer that computes the CRC-32 of the bytes that pass through it.
struct ChecksumWriter<W> {
    inner: W,
    hasher: crc32fast::Hasher,
}

impl<W> ChecksumWriter<W> {
    fn new(inner: W) -> Self {
        let hasher = crc32fast::Hasher::new();
        Self { inner, hasher }
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// A writer that syncs its file as the file grows. One sync of a whole image would delay the log's
/// syncs, and therefore every transaction.
struct SyncingWriter {
    draft: Draft,
    unsynced: usize,
}

impl SyncingWriter {
    fn new(draft: Draft) -> Self {
        Self { draft, unsynced: 0 }
    }
}

impl Write for SyncingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const SYNC_BYTES: usize = 4 << 20;
        if self.unsynced >= SYNC_BYTES {
            self.draft.file.as_file().sync_data()?;
            self.unsynced = 0;
        }
        (self.draft.write(bytes)).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.flush()
    }
}
