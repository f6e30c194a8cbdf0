//! Keeping true what the gate reads of each object: which records have it, its policy, and its uses.

mod adoption;
mod conceal;
mod cover;
mod identity;
mod loss;
mod policy;
mod uses;
