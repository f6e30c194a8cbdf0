//! The crate's error type.

use std::io;
use std::path::{Path, PathBuf};

use orchstate::Revision;

/// Why an operation on a [`Directory`](crate::Directory) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A system call failed.
    #[error("cannot {action} {}: {message}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The kind of the system's error.
        kind: io::ErrorKind,
        /// The text of that error.
        message: String,
    },
    /// The state returned an error. During opening, this means that the files are undamaged, and
    /// that the builder is invalid or does not fit them.
    #[error("cannot {action} {}: {cause}", path.display())]
    State {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The state's error.
        cause: Box<orchstate::Error>,
    },
    /// The directory is open already, in this process or another.
    #[error("cannot lock {}: another host is running on it", path.display())]
    Locked {
        /// The directory.
        path: PathBuf,
    },
    /// One of the directory's files is missing.
    #[error("cannot load {}: the file is missing", path.display())]
    Missing {
        /// The file.
        path: PathBuf,
    },
    /// A file is damaged in a way that no crash explains, or belongs to another state.
    #[error("cannot load {}: {reason}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with the file, and where.
        reason: String,
    },
    /// The end of the journal is missing, or has turned into zeros.
    #[error(
        "cannot open {}: its journal ends at revision {reached}, but revision {acknowledged} was acknowledged",
        path.display()
    )]
    LostCommits {
        /// The directory.
        path: PathBuf,
        /// The last revision that is left.
        reached: Revision,
        /// The last revision that is known to have been acknowledged.
        acknowledged: Revision,
    },
    /// A restore or a backup would have replaced a state's own files.
    #[error("cannot {action} {}: that would replace the files of a state", path.display())]
    Occupied {
        /// What was tried.
        action: &'static str,
        /// The directory to restore to, or the file to back up to.
        path: PathBuf,
    },
    /// The builder builds a replica. Only a cluster can confirm a replica's commits.
    #[error("cannot open {}: a replica cannot be kept in a directory of its own", path.display())]
    Replica {
        /// The directory.
        path: PathBuf,
    },
    /// The wall clock is too far behind to start a new history, which takes its revisions from that
    /// clock.
    #[error(
        "cannot start a new history in {}: the clock is so far behind that revision {acknowledged} would be issued again",
        path.display()
    )]
    ClockBehind {
        /// The directory.
        path: PathBuf,
        /// The last revision that is known to have been acknowledged.
        acknowledged: Revision,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io {
            action,
            path: path.into(),
            kind: error.kind(),
            message: error.to_string(),
        }
    }

    pub(crate) fn state<E: Into<orchstate::Error>>(
        action: &'static str,
        path: &Path,
    ) -> impl Fn(E) -> Self {
        move |cause| match cause.into() {
            orchstate::Error::Encoding(orchstate::EncodingError::Io { kind, message }) => {
                Self::io(action, path)(io::Error::new(kind, message))
            }
            cause => Self::State {
                action,
                path: path.into(),
                cause: Box::new(cause),
            },
        }
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { kind, .. } if [StorageFull, QuotaExceeded].contains(kind))
    }

    /// Whether the error is caused by damaged files, rather than by the program or the system.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Missing { .. } | Self::Damaged { .. } | Self::LostCommits { .. }
        )
    }
}
