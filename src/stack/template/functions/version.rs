//! The versions of HOT.

use serde::{Deserialize, Serialize};

/// Each version's date, and the release name that HOT accepts in its place, if any.
const VERSIONS: [(&str, Option<&str>); 11] = [
    ("2013-05-23", None),
    ("2014-10-16", None),
    ("2015-04-30", None),
    ("2015-10-15", None),
    ("2016-04-08", None),
    ("2016-10-14", Some("newton")),
    ("2017-02-24", Some("ocata")),
    ("2017-09-01", Some("pike")),
    ("2018-03-02", Some("queens")),
    ("2018-08-31", Some("rocky")),
    ("2021-04-16", Some("wallaby")),
];

/// A HOT version, as an index into [`VERSIONS`]. The default is the newest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Version(usize);

impl Version {
    pub(crate) const FIRST: Self = Self(0);
    pub(crate) const KILO: Self = Self(2);
    pub(crate) const LIBERTY: Self = Self(3);
    pub(crate) const MITAKA: Self = Self(4);
    pub(crate) const NEWTON: Self = Self(5);
    pub(crate) const OCATA: Self = Self(6);
    pub(crate) const PIKE: Self = Self(7);
    pub(crate) const NEWEST: Self = Self(VERSIONS.len() - 1);

    pub(crate) fn parse(text: &str) -> Option<Self> {
        (VERSIONS
            .iter()
            .position(|(date, name)| *date == text || *name == Some(text)))
        .map(Self)
    }

    pub(crate) fn date(self) -> &'static str {
        VERSIONS.get(self.0).map_or("", |(date, _)| date)
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::NEWEST
    }
}
