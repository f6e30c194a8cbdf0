//! Reading stacks: listings, outputs and previews.

mod filter;
mod listing;
mod outputs;
mod preview;

pub use filter::ResourceFilter;
pub use listing::ListedResource;
pub use preview::{Effect, Preview, PreviewEntry};
