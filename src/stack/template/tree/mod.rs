//! Trees of stacks: the files and environments that a request shares with them, and the resource
//! types that the engine implements itself.

mod chain;
mod difference;
mod files;
mod group;
mod guarded;
mod layers;
mod library;
mod member;
mod nested;
mod precheck;
mod removals;
mod request;
mod value;

pub(crate) use difference::Difference;
pub(crate) use files::{File, Files};
pub(crate) use group::{Group, Pace};
pub(crate) use guarded::secrets_of;
pub(crate) use library::Library;
pub(crate) use precheck::{Precheck, owners_and_values};
pub(crate) use removals::{MembersByAlias, Removals};
pub(crate) use request::{Inherited, Overlay};
pub(crate) use value::value_attributes;
