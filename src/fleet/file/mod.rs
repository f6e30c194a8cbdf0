//! Reading the files of charms and bundles.

#[cfg(feature = "yaml")]
pub(super) mod document;
mod fault;

pub use fault::FileFault;
