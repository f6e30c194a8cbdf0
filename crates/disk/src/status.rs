//! Figures for a host's metrics and alarms.

use orchstate::Revision;

use crate::Error;

/// The size and health of a directory, from [`Directory::status`](crate::Directory::status).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The last revision that is on disk.
    pub revision: Revision,
    /// The length of the journal. The next opening would read all of it.
    pub journal_bytes: u64,
    /// The length of the image.
    pub image_bytes: u64,
    /// How many images were taken since the directory was opened.
    pub images: u64,
    /// Why the last image failed, if it did. Commits continue, and the journal grows until an image
    /// succeeds.
    pub image_failure: Option<Error>,
    /// Why the journal failed to store a commit, if it did. Such a failure halts the state.
    pub journal_failure: Option<Error>,
}
