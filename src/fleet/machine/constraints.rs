//! What a machine needs, as `key=value` pairs.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};
use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use crate::Error;
use crate::fleet::FleetError;
use crate::store::{Record, Transaction, View};
use crate::text::cut;

/// The longest text of constraints. It is bounded because each unit and machine stores a copy.
const MAX_BYTES: usize = 4096;

/// What a machine needs, as in `cores=2 mem=8G zones=a,b`. The engine passes constraints to the
/// provisioner, and does not enforce them. They print and serialize in a canonical form, sorted by
/// key.
///
/// ```
/// use orchstate::fleet::Constraints;
///
/// let needs: Constraints = "mem=1.5G cpu-cores=2 zones=a,b".parse()?;
/// assert_eq!((needs.cores(), needs.mem()), (Some(2), Some(1536)));
/// assert_eq!(needs.get("zones"), Some("a,b"));
/// assert_eq!(needs.to_string(), "cores=2 mem=1536M zones=a,b");
/// # Ok::<(), orchstate::FleetError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Constraints(SmolStr);

impl Constraints {
    /// The value of a key, unless it is absent or empty.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.iter().find(|(own, _)| *own == key)?;
        Some(value).filter(|value| !value.is_empty())
    }

    /// The keys and their values. An empty value cancels the model's value for that key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(' ').filter_map(|pair| pair.split_once('='))
    }

    /// The minimum number of cores.
    #[must_use]
    pub fn cores(&self) -> Option<u64> {
        self.get("cores")?.parse().ok()
    }

    /// The minimum memory, in MiB.
    #[must_use]
    pub fn mem(&self) -> Option<u64> {
        self.size("mem")
    }

    /// The minimum size of the root disk, in MiB.
    #[must_use]
    pub fn root_disk(&self) -> Option<u64> {
        self.size("root-disk")
    }

    /// Whether there is no key.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Merges these constraints over `defaults`, and drops the keys whose values are empty.
    pub(in crate::fleet) fn over(&self, defaults: &Self) -> Self {
        let mut all = BTreeMap::from_iter(defaults.iter().chain(self.iter()));
        all.retain(|_, value| !value.is_empty());
        Self::of(&all)
    }

    /// Adds the architecture from `earlier`, unless these constraints have an `arch` key.
    #[cfg(feature = "yaml")]
    pub(in crate::fleet) fn keeping_arch_of(&self, earlier: &Self) -> Self {
        let arch = earlier.iter().filter(|(key, _)| *key == "arch");
        Self::of(&arch.chain(self.iter()).collect())
    }

    fn of(pairs: &BTreeMap<&str, impl fmt::Display>) -> Self {
        let pairs = pairs.iter().map(|(key, value)| format!("{key}={value}"));
        Self(Vec::from_iter(pairs).join(" ").into())
    }

    fn size(&self, key: &str) -> Option<u64> {
        self.get(key)?.strip_suffix('M')?.parse().ok()
    }
}

impl FromStr for Constraints {
    type Err = FleetError;

    fn from_str(text: &str) -> Result<Self, FleetError> {
        if text.len() > MAX_BYTES {
            return Err(FleetError::TooLong {
                what: "constraints",
                length: text.len(),
                limit: MAX_BYTES,
            });
        }
        let mut pairs = BTreeMap::new();
        for pair in text.split_whitespace() {
            let refuse = |expected| FleetError::Malformed {
                what: "constraint",
                text: cut(pair, 255).into(),
                expected,
            };
            let (key, value) = pair.split_once('=').ok_or_else(|| refuse("KEY=VALUE"))?;
            let key = if key == "cpu-cores" { "cores" } else { key };
            let (read, expected) = read_value(key, value).ok_or_else(|| refuse(KEYS))?;
            let value = read.or_else(|| value.is_empty().then(SmolStr::default));
            if (pairs.insert(key, value.ok_or_else(|| refuse(expected))?)).is_some() {
                return Err(refuse("each key only once"));
            }
        }
        Ok(Self::of(&pairs))
    }
}

const KEYS: &str = "one of the keys allocate-public-ip, arch, container, cores, cpu-power, image-id, \
    instance-role, instance-type, mem, root-disk, root-disk-source, spaces, tags, virt-type or zones";

/// Returns the canonical form of a value, if it is valid, and a description of what the key
/// accepts. Returns `None` for an unknown key.
fn read_value(key: &str, value: &str) -> Option<(Option<SmolStr>, &'static str)> {
    let one_of = |words: &[&str]| words.contains(&value).then(|| value.into());
    Some(match key {
        "cores" | "cpu-power" => (
            value.parse::<u64>().ok().map(|number| number.to_smolstr()),
            "a whole number",
        ),
        "mem" | "root-disk" => (
            mebibytes(value).map(|size| format_smolstr!("{size}M")),
            "a size such as 512M or 1.5G",
        ),
        "arch" => (
            one_of(&[
                "amd64", "arm64", "armhf", "i386", "ppc64el", "riscv64", "s390x",
            ]),
            "amd64, arm64, armhf, i386, ppc64el, riscv64 or s390x",
        ),
        "container" => (one_of(&["kvm", "lxd", "none"]), "kvm, lxd or none"),
        "tags" | "spaces" | "zones" => (
            (value.split(',').all(|name| !matches!(name, "" | "^"))).then(|| value.into()),
            "names with commas between them",
        ),
        "allocate-public-ip" => (
            boolean(value).map(|flag| flag.to_smolstr()),
            "true or false",
        ),
        "instance-type" | "instance-role" | "virt-type" | "root-disk-source" | "image-id" => {
            (Some(value.into()), "any text")
        }
        _ => return None,
    })
}

/// Parses the words that Juju accepts as booleans.
pub(in crate::fleet) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

fn mebibytes(text: &str) -> Option<u64> {
    let with_suffix = |(steps, suffix)| Some((text.strip_suffix(suffix)?, steps));
    let (number, steps) =
        ((0..).zip(['M', 'G', 'T', 'P']).find_map(with_suffix)).unwrap_or((text, 0));
    let size = (number.parse::<f64>().ok()? * 1024_f64.powi(steps)).ceil();
    (0.0..u64::MAX as f64)
        .contains(&size)
        .then_some(size as u64)
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl<'de> Deserialize<'de> for Constraints {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Parse each pair separately. Merging and canonical sizes can make stored constraints
        // longer than `MAX_BYTES`.
        let text = SmolStr::deserialize(from)?;
        let pairs = text.split_whitespace().map(Self::from_str);
        let pairs: Vec<_> = pairs.collect::<Result<_, _>>().map_err(de::Error::custom)?;
        let by_key = BTreeMap::from_iter(pairs.iter().flat_map(Self::iter));
        match by_key.len() == pairs.len() {
            true => Ok(Self::of(&by_key)),
            false => Err(de::Error::custom("a constraint's key is repeated")),
        }
    }
}

/// The constraints of the whole model. There is no row while there are none.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct ModelConstraints {
    constraints: Constraints,
}

impl Record for ModelConstraints {
    const TABLE: &'static str = "orchstate.model_constraints";
    const PRIVATE: bool = true;
    type Key = ();

    fn key(&self) {}
}

/// # Model: constraints
impl Transaction<'_> {
    /// Replaces the model's constraints. They are the defaults for units and machines that are
    /// added later.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn set_model_constraints(&mut self, constraints: Constraints) -> Result<(), Error> {
        match constraints.is_empty() {
            true => self.erase::<ModelConstraints>(&()).map(drop),
            false => self.write(ModelConstraints { constraints }),
        }
    }
}

/// # Model: constraints
impl View {
    /// The [model's constraints](Transaction::set_model_constraints).
    #[must_use]
    pub fn model_constraints(&self) -> Constraints {
        let row = self.peek::<ModelConstraints>(&());
        row.map(|row| row.constraints.clone()).unwrap_or_default()
    }
}
