//! Maintains what the gate reads about each object: its records, its policy and its uses.

mod adoption;
mod conceal;
mod cover;
mod identity;
mod loss;
mod policy;
mod uses;

pub(super) use cover::policies_under;
