//! The pages of the manual that have no module of their own. Every example in it runs as a test.

/// A page of the manual, as a module's documentation. Pages link to each other as files, and the
/// first definition of a link wins, so these take over.
macro_rules! page {
    ($name:literal) => {
        concat!(
            "[agents]: crate::manual::agents\n",
            "[architecture]: crate::manual::architecture\n",
            "[backups]: crate::manual::backups\n",
            "[charms]: crate::manual::charms\n",
            "[fleet]: crate::fleet\n",
            "[format]: crate::manual::format\n",
            "[hosting]: crate::manual::hosting\n",
            "[migrations]: crate::migration\n",
            "[nesting]: crate::manual::nesting\n",
            "[performance]: crate::manual::performance\n",
            "[provisioning]: crate::manual::provisioning\n",
            "[stacks]: crate::stack\n",
            "[store]: crate::store\n",
            "[templates]: crate::manual::templates\n",
            "[tenants]: crate::manual::tenants\n",
            "[testing]: crate::testing\n",
            "[troubleshooting]: crate::manual::troubleshooting\n",
            "[tutorial]: crate::manual::tutorial\n",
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

#[cfg(any(not(doctest), feature = "fleet"))]
#[doc = page!("backups")]
pub mod backups {}

#[cfg(all(feature = "fleet", any(not(doctest), feature = "yaml")))]
#[doc = page!("charms")]
pub mod charms {}

#[doc = page!("format")]
pub mod format {}

#[cfg(any(not(doctest), feature = "fleet"))]
#[doc = page!("hosting")]
pub mod hosting {}

#[cfg(feature = "stack")]
#[doc = page!("nesting")]
pub mod nesting {}

#[doc = page!("performance")]
pub mod performance {}

#[cfg(feature = "fleet")]
#[doc = page!("provisioning")]
pub mod provisioning {}

#[cfg(all(feature = "stack", any(not(doctest), feature = "yaml")))]
#[doc = page!("templates")]
pub mod templates {}

#[cfg(any(not(doctest), all(feature = "fleet", feature = "json")))]
#[doc = page!("tenants")]
pub mod tenants {}

#[cfg(any(not(doctest), all(feature = "fleet", feature = "stack")))]
#[doc = page!("troubleshooting")]
pub mod troubleshooting {}

#[cfg(all(feature = "fleet", feature = "stack"))]
#[doc = page!("tutorial")]
pub mod tutorial {}

#[cfg(all(feature = "stack", any(not(doctest), feature = "yaml")))]
#[doc = page!("yaql")]
pub mod yaql {}

#[cfg(all(doctest, feature = "fleet", feature = "stack"))]
#[doc = include_str!("../README.md")]
mod readme {}
