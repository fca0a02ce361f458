//! The operator's SMTP server, and how to reach it.

use std::{error::Error, path::Path};

use lettre::transport::smtp::{
    self,
    authentication::{Credentials, DEFAULT_MECHANISMS},
    client::{AsyncSmtpConnection, Certificate, Tls, TlsParameters},
    extension::ClientId,
};
use percent_encoding::percent_decode_str;
use url::Url;

pub struct Relay {
    host: String,
    port: u16,
    tls: Tls,
    login: Option<Credentials>,
}

impl Relay {
    /// Unlike the library's own reading of URLs, this never falls back to plain text unasked.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self, Box<dyn Error>> {
        const FORM: &str = "must be smtps://host, smtp://host (STARTTLS) or smtp://host?tls=none";
        let url = Url::parse(url)?;
        let host = url.host_str().ok_or("has no host")?.trim_matches(['[', ']']);
        let (tls, usual_port) = match (url.scheme(), url.query()) {
            ("smtps", None) => (Tls::Wrapper(trusting(host, ca_file)?), 465),
            ("smtp", None | Some("tls=required")) => (Tls::Required(trusting(host, ca_file)?), 587),
            ("smtp", Some("tls=none")) => (Tls::None, 25),
            _ => return Err(FORM.into()),
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = url.password().map(|it| Credentials::new(decode(url.username()), decode(it)));
        let port = url.port().unwrap_or(usual_port);
        Ok(Self { host: host.into(), port, tls, login })
    }

    /// A connection that is ready for a mail.
    pub async fn connect(&self) -> Result<AsyncSmtpConnection, smtp::Error> {
        let (address, name) = ((self.host.as_str(), self.port), ClientId::default());
        let tls = match &self.tls {
            Tls::Wrapper(tls) => Some(tls.clone()),
            _ => None,
        };
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, None, &name, tls, None).await?;
        if let Tls::Required(tls) = &self.tls {
            connection.starttls(tls.clone(), &name).await?;
        }
        if let Some(login) = &self.login {
            connection.auth(DEFAULT_MECHANISMS, login).await?;
        }
        Ok(connection)
    }
}

fn trusting(host: &str, ca_file: Option<&Path>) -> Result<TlsParameters, Box<dyn Error>> {
    let mut parameters = TlsParameters::builder(host.into());
    if let Some(path) = ca_file {
        parameters = parameters.add_root_certificate(Certificate::from_pem(&std::fs::read(path)?)?);
    }
    Ok(parameters.build()?)
}
