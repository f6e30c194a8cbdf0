//! The pages of the manual that have no module of their own. Every example in it runs as a test.

/// A page of the manual, as a module's documentation. Pages link to each other as files, and the
/// first definition of a link wins, so these take over.
macro_rules! page {
    ($name:literal) => {
        concat!(
            "[agents]: crate::manual::agents\n",
            "[charms]: crate::manual::charms\n",
            "[fleet]: crate::fleet\n",
            "[hosting]: crate::manual::hosting\n",
            "[nesting]: crate::manual::nesting\n",
            "[performance]: crate::manual::performance\n",
            "[stacks]: crate::stack\n",
            "[store]: crate::store\n",
            "[templates]: crate::manual::templates\n",
            "[testing]: crate::testing\n",
            "[watchers]: crate::watch\n",
            "[work]: crate::work\n",
            "[yaql]: crate::manual::yaql\n\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/", $name, ".md")),
        )
    };
}

#[cfg(feature = "fleet")]
#[doc = page!("agents")]
pub mod agents {}

#[doc = page!("architecture")]
pub mod architecture {}

#[cfg(all(feature = "fleet", any(not(doctest), feature = "yaml")))]
#[doc = page!("charms")]
pub mod charms {}

#[cfg(any(not(doctest), feature = "fleet"))]
#[doc = page!("hosting")]
pub mod hosting {}

#[cfg(feature = "stack")]
#[doc = page!("nesting")]
pub mod nesting {}

#[doc = page!("performance")]
pub mod performance {}

#[cfg(all(feature = "stack", any(not(doctest), feature = "yaml")))]
#[doc = page!("templates")]
pub mod templates {}

#[cfg(all(feature = "fleet", feature = "stack"))]
#[doc = page!("tutorial")]
pub mod tutorial {}

#[cfg(all(feature = "stack", any(not(doctest), feature = "yaml")))]
#[doc = page!("yaql")]
pub mod yaql {}

#[cfg(all(doctest, feature = "fleet", feature = "stack"))]
#[doc = include_str!("../README.md")]
mod readme {}
