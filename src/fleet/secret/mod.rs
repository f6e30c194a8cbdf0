//! Secrets: content in revisions, which its owner shares by grants and its consumers track.

mod edit;
mod error;
mod grant;
mod id;
mod operator;
mod record;
mod revisions;
mod schedule;
mod spec;
mod tracker;

pub use error::SecretError;
pub use id::SecretId;
pub use record::{Secret, SecretOwner, SecretRevision};
pub use spec::{Rotation, SecretContent, SecretSpec};

pub(super) use edit::SecretEdit;
pub(super) use grant::{Grant, Grantee};
pub(super) use tracker::Tracker;

pub(crate) use schedule::{SECRET_EXPIRY, SECRET_ROTATION};
