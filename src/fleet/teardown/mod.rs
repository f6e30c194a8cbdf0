//! Destroying and removing entities.
//!
//! Destroying an entity makes it Dying, along with everything that cannot live without it. The
//! cascade removes a Dying entity once nothing depends on it. Forcing removes it without waiting.

mod applications;
mod machines;
