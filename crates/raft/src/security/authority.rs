//! Issuing certificates, for a cluster that has no other certificate authority.

use std::io::Write;
use std::path::Path;
use std::{fmt, fs};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use super::credentials::{Credentials, dns_name};
use crate::error::Error;
use crate::files;
use crate::ids::NodeId;

/// Each authority has its own key and serves one cluster, so all authorities can use the same
/// cluster name.
const CLUSTER: &str = "orchstate.internal";
const KEY: &str = "the authority's key";

/// A certificate authority for one cluster. Anyone who has the authority's key can join the
/// cluster, so keep the key off the nodes. The certificates that it issues do not expire.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Creates an authority with a new key.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Credentials`] if the system provides no randomness.
    pub fn generate() -> Result<Self, Error> {
        (KeyPair::generate().and_then(Self::with_key)).map_err(Error::credentials(KEY))
    }

    /// Loads an authority that was [saved](Self::save) in a file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the file cannot be read, and [`Error::Credentials`] if it holds
    /// no key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let pem = fs::read_to_string(path).map_err(Error::file("read", path))?;
        (KeyPair::from_pem(&pem).and_then(Self::with_key)).map_err(Error::credentials(KEY))
    }

    /// Writes the authority's key to a new file that only its owner can read.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the file cannot be written. An existing file is an error too,
    /// since it may be the only copy of another key.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let written = files::create_draft(path).and_then(|draft| {
            let mut draft = draft.file;
            draft.write_all(self.0.key().serialize_pem().as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(path)?;
            files::sync_parent(path)
        });
        written.map_err(Error::file("write", path))
    }

    /// Issues credentials for a node, with a new key.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Credentials`] if the system provides no randomness.
    pub fn issue(&self, node: NodeId) -> Result<Credentials, Error> {
        let sign = || {
            let (name, key) = (dns_name(node, CLUSTER), KeyPair::generate()?);
            let mut params = CertificateParams::new([name.clone()])?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.extended_key_usages = vec![
                ExtendedKeyUsagePurpose::ServerAuth,
                ExtendedKeyUsagePurpose::ClientAuth,
            ];
            Ok::<_, rcgen::Error>((params.signed_by(&key, &self.0)?.pem(), key.serialize_pem()))
        };
        let (certificate, key) = sign().map_err(Error::credentials(KEY))?;
        let authority = self.0.pem();
        Credentials::from_pem(authority.as_bytes(), certificate.as_bytes(), key.as_bytes())
    }

    /// Peers identify an authority by its name and its key, so its certificate can be regenerated
    /// each time.
    fn with_key(key: KeyPair) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, CLUSTER);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(params, key).map(Self)
    }
}

/// Omits the key.
impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").finish_non_exhaustive()
    }
}
