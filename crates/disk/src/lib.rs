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
mod going_back;
mod image;
mod journal;
mod keeper;
mod layout;
mod note;
mod opening;
mod status;

pub use directory::{Directory, Options};
pub use error::Error;
pub use going_back::Loss;
pub use status::Status;
