//! Figures for a host's metrics and alarms.

use orchstate::Revision;

use crate::Error;

/// The size and health of a directory, from [`Directory::status`](crate::Directory::status).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The last revision that is on disk.
    pub revision: Revision,
    /// The length of the journal, all of which the next opening would read.
    pub journal_bytes: u64,
    /// The length of the image.
    pub image_bytes: u64,
    /// How many images were taken since the directory was opened.
    pub images: u64,
    /// Why the last image failed, if it did. Commits go on, and the journal grows until an image succeeds.
    pub image_failure: Option<Error>,
    /// Why a commit could not be stored, if one could not. The state has then halted.
    pub journal_failure: Option<Error>,
}
