//! Opening a node's directory, and checking which node and cluster it belongs to.

use std::path::Path;
use std::{fs, io};

use super::images::Images;
use super::log::Log;
use super::note::Note;
use super::recovery::LogFiles;
use crate::error::{DirectoryRefusal, Error};
use crate::files;
use crate::ids::{DirectoryId, Identity, NodeId};

const LOG: &str = "log";
const IMAGE: &str = "image";
const NOTE: &str = "synced";

/// A directory that is locked for as long as its log is open.
pub(crate) struct Directory {
    pub(crate) identity: Identity,
    pub(crate) log: Log,
    pub(crate) images: Images,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    NewCluster,
    AnyCluster,
}

impl Directory {
    pub(crate) async fn open(path: &Path, node: NodeId, purpose: Purpose) -> Result<Self, Error> {
        let refuse = |refusal| refused(path, refusal);
        let (log_path, image_path) = (path.join(LOG), path.join(IMAGE));
        if !log_path.exists() && has_files(path).map_err(Error::file("read", path))? {
            return Err(refuse(
                match image_path.exists() || path.join(NOTE).exists() {
                    true => DirectoryRefusal::LostLog,
                    false => DirectoryRefusal::NotEmpty,
                },
            ));
        }
        for directory in [path, &log_path] {
            files::private_directory(directory).map_err(Error::file("create", directory))?;
        }
        let log = open_log(path)?;

        let identity = log.identity().unwrap_or_else(|| Identity {
            node,
            directory: DirectoryId::random(),
            cluster: None,
        });
        if identity.node != node {
            return Err(refuse(DirectoryRefusal::OtherNode(identity.node)));
        }
        match (identity.cluster, purpose) {
            (Some(_), Purpose::NewCluster) => return Err(refuse(DirectoryRefusal::InCluster)),
            (Some(_), Purpose::AnyCluster) => {}
            (None, _) if !image_path.exists() => {}
            (None, _) if log.identity().is_none() => return Err(refuse(DirectoryRefusal::LostLog)),
            // The log is complete and names no cluster, so the image belongs to a cluster that
            // never started.
            (None, Purpose::AnyCluster) => return Err(refuse(DirectoryRefusal::Unfinished)),
            (None, Purpose::NewCluster) => {
                fs::remove_file(&image_path).map_err(Error::file("remove", &image_path))?;
            }
        }
        files::remove_drafts(path).map_err(Error::file("tidy", path))?;
        // Raft acknowledges every record that it finds in the log, so the note must cover them all.
        let synced = match log.identity() {
            Some(_) => log.sync().await,
            None => log.save_identity(identity).await,
        };
        synced.map_err(Error::file("write the log in", &log_path))?;
        let images = Images::open(&image_path).map_err(Error::file("read", &image_path))?;
        Ok(Self {
            identity,
            log,
            images,
        })
    }
}

/// Whether `path` names one of the files that the node keeps in `directory`. Both paths are
/// canonicalized first.
pub(crate) fn is_own_file(directory: &Path, path: &Path) -> bool {
    let Ok(parent) = files::parent(path).canonicalize() else {
        return false;
    };
    // Some file systems ignore case.
    let name = (path.file_name().unwrap_or_default().to_string_lossy()).to_ascii_lowercase();
    let is_reserved = [LOG, IMAGE, NOTE].contains(&name.as_str()) || files::is_draft(&name);
    (directory.canonicalize()).is_ok_and(|own| is_reserved && parent == own)
        || (directory.join(LOG).canonicalize()).is_ok_and(|log| parent.starts_with(log))
}

/// Opens the log of the directory at `path`. A log that ends before the offset in its note is
/// refused, and a refusal changes no file.
fn open_log(path: &Path) -> Result<Log, Error> {
    let (log_path, note_path) = (path.join(LOG), path.join(NOTE));
    let cannot_open = |cause: io::Error| match cause.kind() {
        io::ErrorKind::WouldBlock => refused(path, DirectoryRefusal::Locked),
        _ => Error::file("open the log in", &log_path)(cause),
    };
    let config = Log::config(&log_path).map_err(cannot_open)?;
    let files = LogFiles::lock(&config.wal).map_err(cannot_open)?;
    let synced = match Note::read(&note_path).map_err(Error::file("read", &note_path))? {
        Some(synced) => synced,
        // The note is created before the log's first file, so a log without a note has lost the
        // note.
        None if !files.is_empty() => return Err(refused(path, DirectoryRefusal::LostNote)),
        None if path.join(IMAGE).exists() => return Err(refused(path, DirectoryRefusal::LostLog)),
        None => {
            Note::create(&note_path).map_err(Error::file("write", &note_path))?;
            0
        }
    };
    let sound = files.sound_end().map_err(cannot_open)?;
    if sound < synced {
        return Err(refused(path, DirectoryRefusal::ShortLog { sound, synced }));
    }
    (files
        .cut_torn_end()
        .and_then(|()| files.rewrite_from(synced)))
    .map_err(Error::file("write the log in", &log_path))?;
    drop(files);
    let note = Note::open(&note_path).map_err(Error::file("open", &note_path))?;
    Log::open(config, note).map_err(cannot_open)
}

fn refused(path: &Path, refusal: DirectoryRefusal) -> Error {
    let path = path.into();
    Error::Directory { path, refusal }
}

/// Whether a directory has any entry except `lost+found`, which the root of a new file system has.
fn has_files(path: &Path) -> io::Result<bool> {
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    Ok((entries.iter()).any(|entry| entry.file_name() != "lost+found"))
}
