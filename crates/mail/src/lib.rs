//! Sends alerts over SMTP.

mod letter;

use std::{error::Error, path::Path, time::Duration};

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, MultiPart},
    transport::smtp::{
        authentication::Credentials,
        client::{Certificate, Tls, TlsParameters},
    },
};
use percent_encoding::percent_decode_str;
use surehook_core::{alert::Alert, secret::Secret, text::Email};
use url::Url;

use self::letter::Letter;

/// For the whole exchange. The library's own timeout covers only connecting.
pub const SEND_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The server is away, silent or busy.
    #[error("{0}")]
    Unreachable(String),
    /// It refuses this mail, one of its addresses, or us.
    #[error("{0}")]
    Refused(String),
}

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl Mailer {
    pub fn new(url: &Secret, from: &str, ca_file: Option<&Path>) -> Result<Self, SetupError> {
        let transport = transport(url.expose(), ca_file)
            .map_err(|why| SetupError(format!("SUREHOOK_SMTP_URL: {why}")))?;
        let from = from
            .parse()
            .map_err(|_| SetupError("SUREHOOK_MAIL_FROM must be an e-mail address".into()))?;
        Ok(Self { transport, from })
    }

    /// `id` is the same on each try, so that mail systems can drop a repeat.
    pub async fn send(
        &self,
        id: &str,
        to: &[Email],
        alert: &Alert,
        link: &Url,
    ) -> Result<(), SendError> {
        let message = self
            .message(id, to, alert, link)
            .map_err(|error| SendError::Refused(error.to_string()))?;
        match tokio::time::timeout(SEND_TIME, self.transport.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            // Any reply but 421 may be about this mail alone, such as a full mailbox.
            Ok(Err(error))
                if error.is_client()
                    || error.status().is_some_and(|code| u16::from(code) != 421) =>
            {
                Err(SendError::Refused(error.to_string()))
            }
            Ok(Err(error)) => Err(SendError::Unreachable(error.to_string())),
            Err(_) => Err(SendError::Unreachable(format!("no answer within {SEND_TIME:?}"))),
        }
    }

    fn message(
        &self,
        id: &str,
        to: &[Email],
        alert: &Alert,
        link: &Url,
    ) -> Result<Message, Box<dyn Error>> {
        let letter = Letter::new(alert, link);
        let mut message = Message::builder()
            .from(self.from.clone())
            .subject(&letter.subject)
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())));
        for address in to {
            message = message.to(address.as_str().parse()?);
        }
        Ok(message.multipart(MultiPart::alternative_plain_html(letter.text(), letter.html()))?)
    }
}

/// Unlike the library's own reading of URLs, this never falls back to plain text unasked.
fn transport(
    url: &str,
    ca_file: Option<&Path>,
) -> Result<AsyncSmtpTransport<Tokio1Executor>, Box<dyn Error>> {
    let url = Url::parse(url)?;
    let host = url.host_str().ok_or("has no host")?.trim_matches(['[', ']']);
    let secure = || -> Result<_, Box<dyn Error>> {
        let mut parameters = TlsParameters::builder(host.into());
        if let Some(path) = ca_file {
            parameters =
                parameters.add_root_certificate(Certificate::from_pem(&std::fs::read(path)?)?);
        }
        Ok(parameters.build()?)
    };
    let (tls, port) = match (url.scheme(), url.query()) {
        ("smtps", None) => (Tls::Wrapper(secure()?), 465),
        ("smtp", None | Some("tls=required")) => (Tls::Required(secure()?), 587),
        ("smtp", Some("tls=none")) => (Tls::None, 25),
        _ => {
            return Err(
                "must be smtps://host, smtp://host (STARTTLS) or smtp://host?tls=none".into()
            );
        }
    };
    let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host)
        .port(url.port().unwrap_or(port))
        .tls(tls);
    if let Some(password) = url.password() {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        builder = builder.credentials(Credentials::new(decode(url.username()), decode(password)));
    }
    Ok(builder.build())
}
