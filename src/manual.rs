//! The manual, one topic a page. Every example in it runs as a test.

/// The pages link to each other as files. The first definition of a link wins, so these take over.
macro_rules! pages {
    ($($page:ident)*) => {$(
        #[doc = concat!(
            "[fleet]: crate::manual::fleet\n",
            "[performance]: crate::manual::performance\n",
            "[stacks]: crate::manual::stacks\n",
            "[store]: crate::manual::store\n",
            "[templates]: crate::manual::templates\n",
            "[watchers]: crate::manual::watchers\n\n",
            include_str!(concat!("../docs/", stringify!($page), ".md")),
        )]
        pub mod $page {}
    )*};
}

pages!(architecture fleet hosting performance stacks store templates watchers);

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
