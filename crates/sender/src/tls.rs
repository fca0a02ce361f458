//! TLS handshakes, and why they fail.

use std::{io, path::Path, sync::Arc};

use rustls::{
    AlertDescription as Alert, CertificateError as Certificate, ClientConfig,
    DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use surehook_core::{
    diagnosis::{Cause, Failure},
    target::Target,
    time::Timestamp,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use url::Host;
use x509_cert::der::Decode;

use crate::SetupError;

pub struct Tls(TlsConnector);

impl Tls {
    pub fn new(ca_file: Option<&Path>) -> Result<Self, SetupError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(path) = ca_file {
            add_roots(&mut roots, path).map_err(|error| {
                SetupError(format!("SUREHOOK_CA_FILE {}: {error}", path.display()))
            })?;
        }
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.clone())
            .build()
            .map_err(|_| {
                SetupError(
                    "found no root certificates; install ca-certificates or set SUREHOOK_CA_FILE"
                        .into(),
                )
            })?;
        let mut config = ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .expect("the provider has TLS 1.2 and 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(NamesSelfSigned(verifier)))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn handshake(
        &self,
        target: &Target,
        tcp: TcpStream,
    ) -> Result<TlsStream<TcpStream>, Failure> {
        let failed = |cause, why: &dyn std::fmt::Display| {
            Failure::new(
                cause,
                format!("The TLS handshake with {} failed: {why}.", target.authority()),
            )
        };
        let name = match target.host() {
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
            Host::Domain(name) => ServerName::try_from(name.to_owned())
                .map_err(|error| failed(Cause::WrongHost, &error))?,
        };
        self.0.connect(name, tcp).await.map_err(|error| match cause_of(&error) {
            Cause::NotTls => failed(Cause::NotTls, &"what answered does not speak TLS"),
            Cause::SelfSigned => failed(Cause::SelfSigned, &"the certificate is self-signed"),
            Cause::UnknownIssuer => failed(
                Cause::UnknownIssuer,
                &"the certificate's issuer is unknown, or an intermediate certificate is missing",
            ),
            cause => failed(cause, &error),
        })
    }
}

pub fn certificate_end(stream: &TlsStream<TcpStream>) -> Option<Timestamp> {
    let leaf =
        x509_cert::Certificate::from_der(stream.get_ref().1.peer_certificates()?.first()?).ok()?;
    Some(Timestamp(0) + leaf.tbs_certificate.validity.not_after.to_unix_duration())
}

fn add_roots(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let before = roots.len();
    let text = std::fs::read_to_string(path)?;
    for certificate in
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
    {
        roots.add(certificate?)?;
    }
    if roots.len() > before { Ok(()) } else { Err("holds no PEM certificate".into()) }
}

fn cause_of(error: &io::Error) -> Cause {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(fault)) => match fault {
            Certificate::Expired | Certificate::ExpiredContext { .. } => Cause::CertificateExpired,
            Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => {
                Cause::CertificateNotYetValid
            }
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
                Cause::WrongHost
            }
            Certificate::UnknownIssuer => Cause::UnknownIssuer,
            Certificate::Other(other) if other.0.is::<SelfSigned>() => Cause::SelfSigned,
            _ => Cause::HandshakeFailed,
        },
        Some(Error::InvalidMessage(_)) => Cause::NotTls,
        Some(
            Error::PeerIncompatible(_)
            | Error::AlertReceived(
                Alert::ProtocolVersion | Alert::HandshakeFailure | Alert::InsufficientSecurity,
            ),
        ) => Cause::NoSharedProtocol,
        _ => Cause::HandshakeFailed,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("self-signed")]
struct SelfSigned;

/// Accepts exactly what the standard verifier accepts, and tells one more refusal apart.
#[derive(Debug)]
struct NamesSelfSigned(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for NamesSelfSigned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.verify_server_cert(leaf, intermediates, name, ocsp, now).map_err(|error| {
            let is_own_issuer =
                webpki::EndEntityCert::try_from(leaf).is_ok_and(|it| it.issuer() == it.subject());
            match error {
                // OpenSSL marks the certificates that it self-signs as authorities, which is `Other`.
                Error::InvalidCertificate(
                    Certificate::UnknownIssuer | Certificate::BadSignature | Certificate::Other(_),
                ) if is_own_issuer => {
                    Certificate::Other(rustls::OtherError(Arc::new(SelfSigned))).into()
                }
                error => error,
            }
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
