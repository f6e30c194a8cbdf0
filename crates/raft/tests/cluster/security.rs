//! Which peers a node answers.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use orchstate_raft::{Authority, Config, Credentials, Error, MembershipRefusal, Node, Role};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::membership::refusal;
use crate::storage::mode;
use crate::support::{Cluster, PATIENCE, id, notes};
use crate::wires::ANY_PORT;

/// An organisation's own authority, which signs for more than one cluster.
struct Issuer(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key.
type Leaf = (String, String);

impl Issuer {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn sign_with(&self, params: &CertificateParams) -> Leaf {
        let key = KeyPair::generate().unwrap();
        (
            params.signed_by(&key, &self.0).unwrap().pem(),
            key.serialize_pem(),
        )
    }

    fn sign(&self, name: &str) -> Leaf {
        self.sign_with(&CertificateParams::new([name.into()]).unwrap())
    }

    fn credentials(&self, (certificate, key): &Leaf) -> Result<Credentials, Error> {
        Credentials::from_pem(
            self.0.pem().as_bytes(),
            certificate.as_bytes(),
            key.as_bytes(),
        )
    }
}

/// Starts a new node with the name `node-1.prod.test`. The node waits a long time for a greeting.
async fn new_node(issuer: &Issuer, place: &Cluster) -> Node {
    let credentials = issuer
        .credentials(&issuer.sign("node-1.prod.test"))
        .unwrap();
    let config = Config::new(place.directory(1), ANY_PORT, credentials);
    Node::open(config.election_timeout(Duration::from_secs(60)), notes())
        .await
        .unwrap()
}

async fn connect(
    node: &Node,
    trusted: &Issuer,
    own: Option<Leaf>,
) -> impl AsyncRead + AsyncWrite + Unpin + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.0.der().clone()).unwrap();
    #[allow(deprecated, reason = "the tests are built with one provider")]
    let client = ClientConfig::builder().with_root_certificates(roots);
    let client = match own {
        None => client.with_no_client_auth(),
        Some((certificate, key)) => {
            let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
            client.with_client_auth_cert(chain, key).unwrap()
        }
    };
    let (stream, name) = (
        TcpStream::connect(node.address()).await.unwrap(),
        "node-1.prod.test",
    );
    let connecting = TlsConnector::from(Arc::new(client)).connect(name.try_into().unwrap(), stream);
    connecting.await.unwrap()
}

/// Returns the frame with which a leader greets node 1 when it adds that node.
fn greeting() -> Vec<u8> {
    #[derive(Serialize)]
    struct Hello {
        protocol: u32,
        cluster: uuid::Uuid,
        to: u64,
    }
    let hello = Hello {
        protocol: 1,
        cluster: uuid::Uuid::nil(),
        to: 1,
    };
    let body = rmp_serde::to_vec_named(&hello).unwrap();
    [&(body.len() as u32).to_be_bytes(), body.as_slice()].concat()
}

/// Sends bytes, and returns the first bytes of the answer. The result is empty if the node ends the
/// connection.
async fn exchange(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), bytes: &[u8]) -> Vec<u8> {
    drop(stream.write_all(bytes).await);
    drop(stream.flush().await);
    let mut answer = Vec::with_capacity(4096);
    drop(
        timeout(PATIENCE, stream.read_buf(&mut answer))
            .await
            .expect("the node is still waiting"),
    );
    answer
}

#[tokio::test]
async fn a_peer_with_another_clusters_certificate_or_none_gets_nothing() {
    let (issuer, place) = (Issuer::new(), Cluster::empty(notes));
    let node = new_node(&issuer, &place).await;
    let strangers = [
        None,
        Some(Issuer::new().sign("node-2.prod.test")),
        Some(issuer.sign("node-2.staging.test")),
        Some(issuer.sign("www.prod.test")),
        Some(issuer.sign("*.prod.test")),
    ];
    for stranger in strangers {
        assert_eq!(
            exchange(&mut connect(&node, &issuer, stranger).await, &greeting()).await,
            [0; 0]
        );
    }
    let mut plain = TcpStream::connect(node.address()).await.unwrap();
    const TLS_ALERT: u8 = 21;
    assert!(matches!(
        exchange(&mut plain, &greeting()).await[..],
        [] | [TLS_ALERT, _, _, _, _, _, _]
    ));

    let mut peer = connect(&node, &issuer, Some(issuer.sign("node-2.prod.test"))).await;
    assert!(String::from_utf8_lossy(&exchange(&mut peer, &greeting()).await).contains("directory"));
}

#[tokio::test]
async fn a_leader_sends_nothing_to_a_node_of_another_authority() {
    let (cluster, mut foreign) = (Cluster::of(1, notes).await, Cluster::empty(notes));
    let stranger = foreign.open(9).await;
    let refused = refusal(
        cluster.nodes[&1]
            .add_learner(id(9), stranger.address())
            .await,
    );
    assert!(
        matches!(&refused, MembershipRefusal::Unreachable(why) if why.contains("certificate")),
        "{refused}"
    );
    assert_eq!(stranger.status().role, Role::Outsider);
}

#[tokio::test]
async fn a_frame_past_the_limit_is_refused_before_it_is_read() {
    let (issuer, place) = (Issuer::new(), Cluster::empty(notes));
    let node = new_node(&issuer, &place).await;
    let connect = async || connect(&node, &issuer, Some(issuer.sign("node-2.prod.test"))).await;
    // Only the length is sent. If the node waited for the rest of the frame, the test would time
    // out.
    for length in [(1 << 20) + 1, u32::MAX] {
        assert_eq!(
            exchange(&mut connect().await, &length.to_be_bytes()).await,
            [0; 0]
        );
        let mut greeted = connect().await;
        assert_ne!(exchange(&mut greeted, &greeting()).await, [0; 0]);
        assert_eq!(exchange(&mut greeted, &length.to_be_bytes()).await, [0; 0]);
    }
}

#[tokio::test]
async fn a_frame_that_is_no_message_ends_only_its_connection() {
    let (issuer, place) = (Issuer::new(), Cluster::empty(notes));
    let node = new_node(&issuer, &place).await;
    let deeply_nested = [&b"\x81\xa1x"[..], &[0x91; 100_000]].concat();
    for body in [&b""[..], b"\xc1", b"\xdd\xff\xff\xff\xff", &deeply_nested] {
        let frame = [&(body.len() as u32).to_be_bytes(), body].concat();
        let mut peer = connect(&node, &issuer, Some(issuer.sign("node-2.prod.test"))).await;
        assert_eq!(exchange(&mut peer, &frame).await, [0; 0]);
    }
    assert_eq!(node.status().role, Role::Outsider);
}

#[tokio::test]
async fn plain_tcp_works_on_loopback_and_is_refused_elsewhere() {
    let place = Cluster::empty(notes);
    let plain = |number, address| {
        Config::new(
            place.directory(number),
            address,
            Credentials::insecure_loopback(id(number)),
        )
    };
    let everywhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    let refused = Node::open(plain(1, everywhere), notes()).await.unwrap_err();
    assert!(
        matches!(refused, Error::Listen { .. }) && refused.to_string().contains("only on loopback")
    );

    let first = Node::create(plain(1, ANY_PORT), notes()).await.unwrap();
    let second = Node::open(plain(2, ANY_PORT), notes()).await.unwrap();
    // This is not a loopback address, but a connection to it could reach only the second node.
    let indirect = SocketAddr::from((Ipv4Addr::UNSPECIFIED, second.address().port()));
    assert!(
        refusal(first.add_learner(id(2), indirect).await)
            .to_string()
            .contains("only on loopback")
    );
    first.add_learner(id(2), second.address()).await.unwrap();
    second
        .wait_for(first.snapshot().unwrap().revision())
        .await
        .unwrap();
}

#[test]
fn unfit_credentials_are_refused_when_they_are_read() {
    let issuer = Issuer::new();
    let sound = issuer.sign("node-7.prod.test");
    assert_eq!(issuer.credentials(&sound).unwrap().node(), id(7));
    let mut expired = CertificateParams::new(["node-7.prod.test".into()]).unwrap();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    for (leaf, part) in [
        (issuer.sign("www.prod.test"), "certificate"),
        (issuer.sign_with(&expired), "certificate"),
        (Issuer::new().sign("node-7.prod.test"), "certificate"),
        ((String::new(), sound.1.clone()), "certificate"),
        ((sound.0.clone(), issuer.sign("node-7.prod.test").1), "key"),
        ((sound.0.clone(), String::new()), "key"),
    ] {
        let refusal = issuer.credentials(&leaf).unwrap_err().to_string();
        assert!(
            refusal.starts_with(&format!("cannot use the node's {part}")),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn a_saved_authority_issues_credentials_that_earlier_ones_trust() {
    let mut cluster = Cluster::of(1, notes).await;
    let (key, folder) = (
        cluster.root.path().join("ca.key"),
        cluster.root.path().join("tls"),
    );
    cluster.authority.save(&key).unwrap();
    assert!(matches!(
        Authority::generate().unwrap().save(&key),
        Err(Error::File { .. })
    ));
    cluster.authority = Authority::load(&key).unwrap();
    cluster.add_learner(2).await;
    cluster.settle().await;

    cluster
        .authority
        .issue(id(3))
        .unwrap()
        .save(&folder)
        .unwrap();
    assert_eq!(Credentials::load(&folder).unwrap().node(), id(3));
    assert_eq!([mode(&key), mode(&folder.join("tls.key"))], [0o600; 2]);
}

#[tokio::test]
async fn an_election_timeout_out_of_range_is_refused() {
    let place = Cluster::empty(notes);
    for timeout in [Duration::ZERO, Duration::MAX] {
        let outcome = Node::open(place.config(1).election_timeout(timeout), notes()).await;
        assert!(matches!(outcome, Err(Error::Config { .. })));
    }
}
