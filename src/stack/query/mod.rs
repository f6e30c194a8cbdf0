//! Reading stacks: listings, outputs, previews and blockers.

mod blockers;
mod filter;
mod listing;
mod outputs;
mod preview;
mod status;
mod tree;

pub use blockers::{ActionStage, Blocker};
pub use filter::ResourceFilter;
pub use listing::ListedResource;
pub use preview::{Effect, Preview, PreviewEntry};
