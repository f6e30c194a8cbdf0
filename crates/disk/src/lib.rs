#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(test),
    warn(
        clippy::expect_used,
        clippy::panic,
        clippy::print_stderr,
        clippy::print_stdout,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod directory;
mod error;
#[cfg(all(test, unix))]
mod faults;
mod files;
mod image;
mod journal;
mod keeper;
mod layout;
mod new_history;
mod note;
mod opening;
mod slots;
mod status;

pub use directory::{Directory, Options};
pub use error::Error;
pub use new_history::Loss;
pub use status::Status;

/// Code that `orchstate-raft` shares. This module is not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::files::parent;
    pub use crate::slots::SlotFormat;
}
