//! Serving clients: their selections, positions, JSON and copies.

#[cfg(feature = "json")]
mod copies;
#[cfg(feature = "json")]
mod json;
#[cfg(feature = "json")]
mod pages;
mod positions;
mod together;
