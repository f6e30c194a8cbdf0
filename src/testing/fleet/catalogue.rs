//! The applications that operations on a fleet deploy, their charms and their relations.

use crate::fleet::{Charm, OptionSpec, OptionType};
use crate::{ApplicationSpec, Endpoint};

pub(crate) const NAMES: [&str; 5] = ["db", "web", "log", "audit", "probe"];

/// The relations that can be added. They include global relations, two that share a subordinate,
/// two principals of one subordinate, a relation between subordinates, a relation that only one
/// revision allows, and relations to the implicit endpoint.
pub(super) const RELATIONS: [(&str, &str); 13] = [
    ("db:server", "web"),
    ("db:server", "log:host"),
    ("db:admin", "web"),
    ("db:admin", "log:host"),
    ("web:site", "log:host"),
    ("db:server", "audit:host"),
    ("audit:feed", "log:host"),
    ("web:site", "log:sink"),
    ("audit:feed", "web"),
    ("db:extra", "web"),
    ("probe", "db"),
    ("probe", "web"),
    ("probe", "log"),
];

/// Builds a revision of an application's charm. In `db` and `log`, revision 1 swaps the peer
/// endpoint for another, and revision 2 has both. Revision 2 of `db` also has one more provider.
pub(super) fn charm(name: &str, revision: u64) -> Charm {
    let (provider, requirer) = (
        |name| Endpoint::provider(name, "sql"),
        |name| Endpoint::requirer(name, "sql"),
    );
    let host = requirer("host").container_scoped();
    let mut endpoints = match name {
        "db" => vec![provider("server"), provider("admin")],
        "web" => vec![requirer("client"), provider("site")],
        "log" => vec![host, requirer("sink")],
        "audit" => vec![host, provider("feed")],
        _ => vec![Endpoint::requirer("juju-info", "juju-info").container_scoped()],
    };
    if ["db", "log"].contains(&name) {
        let peers = [("ring", revision != 1), ("mesh", revision != 0)];
        endpoints.extend(
            peers
                .iter()
                .filter(|(_, is_present)| *is_present)
                .map(|(peer, _)| Endpoint::peer(peer, "gossip")),
        );
    }
    endpoints.extend((name == "db" && revision == 2).then(|| provider("extra")));
    let charm = Charm::new(name).with_revision(revision);
    let charm = charm.option("level", OptionSpec::new(OptionType::Int));
    let charm = charm.option("password", OptionSpec::new(OptionType::String));
    let charm = endpoints.into_iter().fold(charm, Charm::endpoint);
    match name {
        "db" | "web" => charm,
        _ => charm.subordinate(),
    }
}

/// `web` and `audit` have no charm until they are refreshed.
pub(super) fn application(name: &str) -> ApplicationSpec {
    let (spec, charm) = (ApplicationSpec::new(name), charm(name, 0));
    let bare = |spec| (charm.endpoints().iter().cloned()).fold(spec, ApplicationSpec::endpoint);
    match name {
        "web" => bare(spec),
        "audit" => bare(spec.subordinate()),
        _ => spec.charm(charm),
    }
}

/// Builds a bundle of `db`, `web` and `probe`. An application that already exists keeps its charm.
#[cfg(feature = "yaml")]
pub(super) fn bundle(view: &crate::View, units: u8) -> Result<crate::fleet::Bundle, crate::Error> {
    let to = if units > 0 { "'lxd:db'" } else { "" };
    let text = format!(
        "applications:
           db: {{charm: db, num_units: {units}}}
           web: {{charm: web, num_units: {units}, to: [{to}]}}
           probe: {{charm: probe}}\n\
         relations: [['db:server', web], [probe, db]]"
    );
    crate::fleet::Bundle::from_yaml("bundle.yaml", &text)?.fetch_charms(|wanted| {
        let current = view.charm(&wanted.application.parse()?).ok().flatten();
        Ok(current.cloned().unwrap_or_else(|| charm(wanted.name, 0)))
    })
}
