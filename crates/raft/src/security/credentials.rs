//! How a node authenticates itself and its peers.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, CommonState, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::Error;
use crate::files;
use crate::ids::NodeId;

const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

/// A node's certificate and key, and the authority whose certificates it trusts.
///
/// The certificate has a DNS name of the form `node-<number>.<cluster>`, such as
/// `node-3.prod.example.com`. The node takes its number from that name. It accepts only peers whose
/// names end in the same `<cluster>`.
#[derive(Clone)]
pub struct Credentials {
    node: NodeId,
    security: Security,
}

#[derive(Clone)]
enum Security {
    Tls(Arc<Tls>),
    PlainLoopback,
}

struct Tls {
    cluster: String,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    /// The contents of `FILES`.
    pem: [Vec<u8>; 3],
}

/// A connection whose peer has passed the checks of the node's credentials.
pub(crate) trait Channel: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Channel for T {}

impl Credentials {
    /// Builds credentials from an authority's certificates, the node's certificate chain, and the
    /// node's key. The node's certificate must be valid for both server and client authentication.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Credentials`] if a part cannot be parsed, if the certificate has expired or
    /// names no node, or if the parts do not belong together.
    pub fn from_pem(authority: &[u8], certificate: &[u8], key: &[u8]) -> Result<Self, Error> {
        const AUTHORITY: &str = "the authority's certificate";
        const CERTIFICATE: &str = "the node's certificate";
        const KEY: &str = "the node's key";
        let mut roots = RootCertStore::empty();
        for root in CertificateDer::pem_slice_iter(authority) {
            let root = root.map_err(Error::credentials(AUTHORITY))?;
            roots.add(root).map_err(Error::credentials(AUTHORITY))?;
        }
        let (roots, provider) = (Arc::new(roots), provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let verifier = verifier.build().map_err(Error::credentials(AUTHORITY))?;

        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate).collect();
        let chain = chain.map_err(Error::credentials(CERTIFICATE))?;
        let (node, cluster) = (chain.first().and_then(parse_node_name))
            .ok_or("it has no DNS name of the form node-<number>.<cluster>")
            .map_err(Error::credentials(CERTIFICATE))?;
        (verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now()))
            .map_err(Error::credentials(CERTIFICATE))?;

        // The parser's own error may quote a line of the key.
        let secret = PrivateKeyDer::from_pem_slice(key).map_err(|_| "it is not a key in PEM");
        let secret = secret.map_err(Error::credentials(KEY))?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map(|server| server.with_client_cert_verifier(verifier))
            .and_then(|server| server.with_single_cert(chain.clone(), secret.clone_key()));
        let mut server = server.map_err(Error::credentials(KEY))?;
        // A resumed session would skip the check that a certificate has not expired.
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .map(|client| client.with_root_certificates(roots))
            .and_then(|client| client.with_client_auth_cert(chain, secret));
        let security = Security::Tls(Arc::new(Tls {
            cluster,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client.map_err(Error::credentials(KEY))?).into(),
            pem: [authority, certificate, key].map(Vec::from),
        }));
        Ok(Self { node, security })
    }

    /// Calls [`from_pem`](Self::from_pem) with the files `ca.crt`, `tls.crt` and `tls.key` of a
    /// directory.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if a file cannot be read, and the errors of `from_pem`.
    pub fn load(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let [authority, certificate, key] = FILES.map(|name| {
            let path = directory.as_ref().join(name);
            fs::read(&path).map_err(Error::file("read", &path))
        });
        Self::from_pem(&authority?, &certificate?, &key?)
    }

    /// Turns authentication and encryption off, for development. Links are plain TCP, and **any
    /// process on this machine can read and change the state**. The node listens and connects on
    /// loopback only.
    #[must_use]
    pub fn insecure_loopback(node: NodeId) -> Self {
        let security = Security::PlainLoopback;
        Self { node, security }
    }

    /// Writes the files that [`load`](Self::load) reads. Only their owner can read them.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if a file cannot be written, and [`Error::Credentials`] if the
    /// credentials came from [`insecure_loopback`](Self::insecure_loopback).
    pub fn save(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        let (Security::Tls(tls), directory) = (&self.security, directory.as_ref()) else {
            return Err(Error::credentials("plain TCP")("it has no files to save"));
        };
        fs::create_dir_all(directory).map_err(Error::file("create", directory))?;
        for (name, pem) in FILES.iter().zip(&tls.pem) {
            let path = directory.join(name);
            let written = files::replace(&path, None, |file| file.write_all(pem));
            written.map_err(Error::file("write", &path))?;
        }
        Ok(())
    }

    /// The node that these credentials are for.
    #[must_use]
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// Checks that this node may listen on an address, or connect to it.
    pub(crate) fn permit(&self, address: IpAddr) -> io::Result<()> {
        match self.security {
            Security::PlainLoopback if !address.is_loopback() => {
                Err(denied("plain TCP is allowed only on loopback"))
            }
            _ => Ok(()),
        }
    }

    /// Secures a connection that this node has made to `peer`.
    pub(crate) async fn connect(
        &self,
        stream: TcpStream,
        peer: NodeId,
    ) -> io::Result<Box<dyn Channel>> {
        let Security::Tls(tls) = &self.security else {
            return Ok(Box::new(stream));
        };
        let name = ServerName::try_from(dns_name(peer, &tls.cluster)).map_err(io::Error::other)?;
        let stream = tls.connector.connect(name, stream).await?;
        tls.check_cluster(stream.get_ref().1)?;
        Ok(Box::new(stream))
    }

    /// Secures a connection that this node has accepted.
    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<Box<dyn Channel>> {
        self.permit(stream.peer_addr()?.ip())?;
        let Security::Tls(tls) = &self.security else {
            return Ok(Box::new(stream));
        };
        let stream = tls.acceptor.accept(stream).await?;
        tls.check_cluster(stream.get_ref().1)?;
        Ok(Box::new(stream))
    }
}

/// Omits the key.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("node", &self.node)
            .field("tls", &matches!(self.security, Security::Tls(_)))
            .finish_non_exhaustive()
    }
}

impl Tls {
    /// Checks that the peer's certificate names a node of this cluster. The authority's signature
    /// is not enough, since an authority may also sign for other clusters and services.
    fn check_cluster(&self, session: &CommonState) -> io::Result<()> {
        let certificate = session.peer_certificates().and_then(<[_]>::first);
        match certificate.and_then(parse_node_name) {
            Some((_, cluster)) if cluster == self.cluster => Ok(()),
            _ => Err(denied("its certificate names no node of this cluster")),
        }
    }
}

/// Returns the crypto provider that the host has installed for its process, or else `ring`'s
/// provider.
fn provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, which a host can install"
    )]
    let on_ring = || Arc::new(ring::default_provider());
    CryptoProvider::get_default().map_or_else(on_ring, Arc::clone)
}

pub(crate) fn dns_name(node: NodeId, cluster: &str) -> String {
    format!("node-{node}.{cluster}")
}

/// Parses the node and the cluster from the certificate's first DNS name that has the form
/// `node-<number>.<cluster>`.
fn parse_node_name(certificate: &CertificateDer<'_>) -> Option<(NodeId, String)> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    certificate.valid_dns_names().find_map(|name| {
        let name = name.to_ascii_lowercase();
        let (number, cluster) = name.strip_prefix("node-")?.split_once('.')?;
        let node = number.parse().ok()?;
        (dns_name(node, cluster) == name).then(|| (node, cluster.into()))
    })
}

fn denied(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}
