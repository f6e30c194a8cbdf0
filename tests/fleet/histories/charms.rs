//! The applications of a history, their charms and their relations.

use orchstate::fleet::{Charm, OptionSpec, OptionType};
use orchstate::{ApplicationSpec, Endpoint};

pub const NAMES: [&str; 5] = ["db", "web", "log", "audit", "probe"];

/// Global ones, two that share a subordinate, two principals of one subordinate, one between
/// subordinates, one that not every revision has, and some to the implicit endpoint.
pub const RELATIONS: [(&str, &str); 13] = [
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

/// Revision 1 swaps the peer endpoint for another, and 2 has both, and one more provider.
pub fn charm(name: &str, revision: u64) -> Charm {
    let (provider, requirer) = (
        |it| Endpoint::provider(it, "sql"),
        |it| Endpoint::requirer(it, "sql"),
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
                .filter(|it| it.1)
                .map(|it| Endpoint::peer(it.0, "gossip")),
        );
    }
    endpoints.extend((name == "db" && revision == 2).then(|| provider("extra")));
    let charm = Charm::new(name).with_revision(revision);
    let charm = charm.option("level", OptionSpec::new(OptionType::Int));
    let charm = endpoints.into_iter().fold(charm, Charm::endpoint);
    match name {
        "db" | "web" => charm,
        _ => charm.subordinate(),
    }
}

/// `web` and `audit` have no charm until they are refreshed.
pub fn application(name: &str) -> ApplicationSpec {
    let (spec, charm) = (ApplicationSpec::new(name), charm(name, 0));
    let bare = |spec| (charm.endpoints().iter().cloned()).fold(spec, ApplicationSpec::endpoint);
    match name {
        "web" => bare(spec),
        "audit" => bare(spec.subordinate()),
        _ => spec.charm(charm),
    }
}
