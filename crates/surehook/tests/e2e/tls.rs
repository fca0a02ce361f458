//! HTTPS, and each way in which it fails.

use std::{
    process::Stdio,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use rustls::{ServerConfig, pki_types::CertificateDer};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    process::Command,
};
use tokio_rustls::TlsAcceptor;

use crate::{harness::*, labels::assert_diagnosis};

pub type Authority = CertifiedIssuer<'static, KeyPair>;

pub fn authority(name: &str, parent: Option<&Authority>) -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    match parent {
        Some(parent) => Authority::signed_by(params, key, parent).unwrap(),
        None => Authority::self_signed(params, key).unwrap(),
    }
}

pub fn for_host(host: &str) -> CertificateParams {
    CertificateParams::new([host.to_owned()]).unwrap()
}

/// Presents a certificate from `issuer`, or a self-signed one, followed by `chain`.
pub fn acceptor(
    params: CertificateParams,
    issuer: Option<&Authority>,
    chain: &[&CertificateDer<'static>],
) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let leaf = issuer
        .map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, issuer))
        .unwrap();
    let chain = [leaf.der()].iter().chain(chain).map(|der| (*der).clone()).collect();
    presenting(chain, &key)
}

pub fn presenting(chain: Vec<CertificateDer<'static>>, key: &KeyPair) -> TlsAcceptor {
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key.serialize_der().try_into().unwrap());
    Arc::new(config.unwrap()).into()
}

async fn server_that_trusts(root: &Authority) -> Server {
    Setup::new().file("CA_FILE", &root.pem()).start().await
}

#[tokio::test]
async fn a_full_chain_is_accepted_even_if_the_receiver_skips_close_notify() {
    let root = authority("root", None);
    let (server, middle) = (server_that_trusts(&root).await, authority("middle", Some(&root)));
    let tls = acceptor(for_host("localhost"), Some(&middle), &[middle.der()]);
    let abrupt = |_: &_| Answer::BytesThenClose(b"HTTP/1.1 200 OK\r\n\r\nbye".into());
    let receiver = Receiver::on("127.0.0.1:0", Some(tls), abrupt).await;
    let attempt =
        server.attempt_at(&format!("https://localhost:{}/", receiver.port), json!({})).await;
    assert_has(&attempt, json!({"error_label": "OK", "response": "bye"}));
}

#[tokio::test]
async fn each_bad_certificate_has_its_cause() {
    let root = authority("root", None);
    let (server, middle) = (server_that_trusts(&root).await, authority("middle", Some(&root)));
    let (mut expired, mut future, mut own_authority) =
        (for_host("127.0.0.1"), for_host("127.0.0.1"), for_host("127.0.0.1"));
    expired.not_after = date_time_ymd(2020, 1, 1);
    future.not_before = date_time_ymd(3000, 1, 1);
    own_authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    for (params, issuer, cause) in [
        (expired, Some(&root), "certificate_expired"),
        (future, Some(&root), "certificate_not_yet_valid"),
        (for_host("127.0.0.1"), None, "certificate_self_signed"),
        (own_authority, None, "certificate_self_signed"),
        (for_host("127.0.0.1"), Some(&authority("stranger", None)), "certificate_unknown_issuer"),
        (for_host("127.0.0.1"), Some(&middle), "certificate_unknown_issuer"),
        (for_host("other.test"), Some(&root), "certificate_wrong_host"),
    ] {
        let receiver = Receiver::on("127.0.0.1:0", Some(acceptor(params, issuer, &[])), |_| {
            Answer::status(200)
        })
        .await;
        assert_diagnosis(&server.attempt_at(&receiver.url, json!({})).await, "SSL", cause);
        assert_eq!(receiver.count(), 0);
    }
}

#[tokio::test]
async fn a_certificate_that_has_expired_since_the_last_connection_is_refused() {
    let (root, mut params) = (authority("root", None), for_host("127.0.0.1"));
    let (clock, setup) = Clock::of(Setup::new().file("CA_FILE", &root.pem()));
    // Certificates are checked by the server's own clock, on PostgreSQL too.
    let setup = clock.give_to_servers(setup);
    params.not_after = (SystemTime::now() + Duration::from_mins(10)).into();
    let tls = acceptor(params, Some(&root), &[]);
    let receiver =
        Receiver::on("127.0.0.1:0", Some(tls), |_| Answer::with(200, "Connection: close\r\n", b""))
            .await;
    let server = setup.start().await;
    assert_eq!(server.attempt_at(&receiver.url, json!({})).await["error_label"], "OK");

    // Soon enough for the receiver's session tickets to be good still.
    clock.set_ahead(20 * 60);
    server.logged("the clock has jumped").await;
    assert_diagnosis(
        &server.attempt_at(&receiver.url, json!({})).await,
        "SSL",
        "certificate_expired",
    );
}

#[tokio::test]
async fn a_port_without_tls_and_a_stalled_handshake_are_told_apart() {
    let (server, plain) = (Server::start().await, Receiver::ok().await);
    assert_diagnosis(
        &server.attempt_at(&plain.url.replace("http", "https"), json!({})).await,
        "SSL",
        "not_tls",
    );

    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", silent.local_addr().unwrap());
    assert_diagnosis(
        &server.attempt_at(&url, json!({"timeout": "1s"})).await,
        "SSL",
        "handshake_timeout",
    );
}

#[tokio::test]
async fn an_openssl_server_with_only_old_protocols_or_ciphers_shares_none_with_us() {
    let (server, key) = (Server::start().await, KeyPair::generate().unwrap());
    let pem = server.setup.path("old.pem");
    std::fs::write(
        &pem,
        for_host("127.0.0.1").self_signed(&key).unwrap().pem() + &key.serialize_pem(),
    )
    .unwrap();
    for options in [
        ["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"],
        ["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA"],
    ] {
        let mut openssl = Command::new("openssl");
        openssl
            .args(["s_server", "-www", "-accept", "127.0.0.1:0", "-cert"])
            .arg(&pem)
            .args(options);
        let mut openssl = openssl
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(openssl.stdout.as_mut().unwrap()).lines();
        let url = loop {
            if let Some(address) = lines.next_line().await.unwrap().unwrap().strip_prefix("ACCEPT ")
            {
                break format!("https://{address}/");
            }
        };
        assert_diagnosis(&server.attempt_at(&url, json!({})).await, "SSL", "no_shared_protocol");
    }
}
