//! Where a bundle says that a charm comes from.

use smol_str::SmolStr;

/// What a bundle says about one application's charm. The host uses this to
/// [fetch](super::Bundle::fetch_charms) the charm.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CharmSource<'a> {
    /// The application.
    pub application: &'a str,
    /// The name of the bundle or the overlay that gives the charm.
    pub file: &'a str,
    /// The value of `charm` as it was written: a name, a URL or a path.
    pub location: &'a str,
    /// The bare name in `location`: `mysql` for `ch:amd64/jammy/mysql-58` or `./charms/mysql`. If
    /// the location has no name, as with `../`, this is the application's name. It never contains a
    /// path separator.
    pub name: &'a str,
    /// The value of `channel`.
    pub channel: Option<&'a str>,
    /// The value of `revision`, or the number that ends a URL.
    pub revision: Option<u64>,
}

/// Extracts the charm's name and revision from a location.
pub(super) fn name_in(location: &SmolStr) -> (Option<&str>, Option<u64>) {
    let last = location
        .trim_end_matches('/')
        .rsplit(['/', '\\', ':'])
        .next();
    let last = last.unwrap_or_default();
    // A packed charm is NAME_PLATFORM.charm.
    let packed = last
        .strip_suffix(".charm")
        .and_then(|stem| stem.split('_').next());
    let name = packed.unwrap_or(last);
    let revised = name
        .rsplit_once('-')
        .and_then(|(name, digits)| Some((name, digits.parse().ok()?)));
    let revised = revised.filter(|_| !location.starts_with(['.', '/']));
    let (name, revision) = revised.map_or((name, None), |(name, revision)| (name, Some(revision)));
    (
        name.starts_with(char::is_alphanumeric).then_some(name),
        revision,
    )
}
