//! Secrets: content in revisions, which its owner shares by grants and its consumers track.

mod edit;
mod edit_index;
mod error;
mod grant;
mod id;
mod operator;
mod owner;
mod record;
mod revisions;
mod rotation;
mod schedule;
mod spec;
mod tracker;

pub use error::SecretError;
pub use id::SecretId;
pub use owner::SecretOwner;
pub use record::{Secret, SecretRevision};
pub use rotation::Rotation;
pub use spec::{SecretContent, SecretSpec};

pub(super) use edit::SecretEdit;
pub(super) use edit_index::EditIndex;
pub(super) use grant::{Grant, Grantee};
pub(super) use tracker::Tracker;

pub(crate) use schedule::{SECRET_EXPIRY, SECRET_ROTATION};
