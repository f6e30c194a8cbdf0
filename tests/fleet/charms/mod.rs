//! Charms, options, refreshes, constraints, bundles and the model's status, through the public API.

mod bundles;
mod constraints;
mod implicit;
mod options;
mod placement;
mod reading;
mod refreshes;
mod sizes;
mod status;

use orchstate::Error;
use orchstate::fleet::{Bundle, Charm};

/// A charm from the text of a `charmcraft.yaml`, after its name.
fn charm(name: &str, rest: &str) -> Charm {
    Charm::from_files([("charmcraft.yaml", format!("name: {name}\n{rest}"))]).unwrap()
}

const DB: &str = "
provides: {server: sql}
peers: {ring: gossip}
config:
  options:
    port: {type: int, default: 5432}
    ratio: {type: float}
    tls: {type: boolean, default: false}
    password: {}
    key: {type: secret}
";

const LOG: &str = "
subordinate: true
requires: {juju-info: {interface: juju-info, scope: container}}
";

/// A bundle under its overlays, with the charms `db`, `log`, and any other that requires `sql`.
fn bundle(files: &[&str]) -> Result<Bundle, Error> {
    let mut bundle = Bundle::from_yaml("bundle.yaml", files[0])?;
    for (n, text) in files.iter().enumerate().skip(1) {
        bundle = bundle.overlay(&format!("overlay-{n}.yaml"), text)?;
    }
    bundle.fetch_charms(|source| {
        let rest = match source.name {
            "db" => DB,
            "log" => LOG,
            _ => "requires: {data: sql}",
        };
        Ok(charm(source.name, rest).with_revision(source.revision.unwrap_or(0)))
    })
}
