//! Opening a node's directory, and checking whose it is.

use std::path::Path;
use std::{fs, io};

use super::images::Images;
use super::log::Log;
use crate::error::{DirectoryRefusal, Error};
use crate::files;
use crate::ids::{DirectoryId, Identity, NodeId};

const LOG: &str = "log";
const IMAGE: &str = "image";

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
        let refuse = |refusal| Error::Directory {
            path: path.into(),
            refusal,
        };
        let (log_path, image_path) = (path.join(LOG), path.join(IMAGE));
        if !log_path.exists() && has_files(path).map_err(Error::file("read", path))? {
            return Err(refuse(match image_path.exists() {
                true => DirectoryRefusal::LostLog,
                false => DirectoryRefusal::NotEmpty,
            }));
        }
        for directory in [path, &log_path] {
            files::private_directory(directory).map_err(Error::file("create", directory))?;
        }
        let log = Log::open(&log_path).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => refuse(DirectoryRefusal::Locked),
            _ => Error::file("open the log in", &log_path)(cause),
        })?;

        let identity = log.identity().unwrap_or_else(|| Identity {
            node,
            directory: DirectoryId::random(),
            cluster: None,
        });
        if identity.node != node {
            return Err(refuse(DirectoryRefusal::OtherNode(identity.node)));
        }
        match identity.cluster {
            Some(_) if purpose == Purpose::NewCluster => Err(refuse(DirectoryRefusal::InCluster)),
            None if image_path.exists() => Err(refuse(DirectoryRefusal::LostLog)),
            _ => Ok(()),
        }?;
        files::remove_drafts(path).map_err(Error::file("tidy", path))?;
        if log.identity().is_none() {
            let saved = log.save_identity(identity).await;
            saved.map_err(Error::file("write the log in", &log_path))?;
        }
        let images = Images::open(&image_path).map_err(Error::file("read", &image_path))?;
        Ok(Self {
            identity,
            log,
            images,
        })
    }
}

/// The root of a new file system counts as empty.
fn has_files(path: &Path) -> io::Result<bool> {
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    Ok((entries.iter()).any(|entry| entry.file_name() != "lost+found"))
}
