//! Sends alerts over SMTP.

mod letter;
mod relay;

use std::{error::Error, path::Path, time::Duration};

use lettre::{
    Message,
    message::{Mailbox, MultiPart},
    transport::smtp,
};
use surehook_core::{alert::Alert, secret::Secret, text::Email};
use tokio::time::timeout;
use url::Url;

use self::{letter::Letter, relay::Relay};

/// The library's own timeout covers only connecting, and not the greeting or the login.
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// Longer, since a server may scan a mail before it answers, and giving up then repeats the mail.
const ACCEPT_TIME: Duration = Duration::from_secs(45);
const QUIT_TIME: Duration = Duration::from_secs(1);
pub const LONGEST_SEND: Duration =
    CONNECT_TIME.saturating_add(ACCEPT_TIME).saturating_add(QUIT_TIME);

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
    /// It was offered the mail and fell silent or hung up, so it may have taken it.
    #[error("the mail was not confirmed: {0}")]
    Unconfirmed(String),
}

impl From<smtp::Error> for SendError {
    fn from(error: smtp::Error) -> Self {
        // Any reply but 421 may be about this mail alone, such as a full mailbox.
        match error.is_client() || error.status().is_some_and(|code| u16::from(code) != 421) {
            true => Self::Refused(error.to_string()),
            false => Self::Unreachable(error.to_string()),
        }
    }
}

pub struct Mailer {
    relay: Relay,
    from: Mailbox,
}

impl Mailer {
    pub fn new(url: &Secret, from: &str, ca_file: Option<&Path>) -> Result<Self, SetupError> {
        let relay = Relay::new(url.expose(), ca_file)
            .map_err(|why| SetupError(format!("SUREHOOK_SMTP_URL: {why}")))?;
        let from = from
            .parse()
            .map_err(|_| SetupError("SUREHOOK_MAIL_FROM must be an e-mail address".into()))?;
        Ok(Self { relay, from })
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
        let silent = |_| SendError::Unreachable(format!("no answer within {CONNECT_TIME:?}"));
        let mut connection =
            timeout(CONNECT_TIME, self.relay.connect()).await.map_err(silent)??;
        let bytes = message.formatted();
        match timeout(ACCEPT_TIME, connection.send(message.envelope(), &bytes)).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) if error.is_client() || error.status().is_some() => {
                return Err(error.into());
            }
            Ok(Err(error)) => return Err(SendError::Unconfirmed(error.to_string())),
            Err(_) => {
                return Err(SendError::Unconfirmed(format!("no answer within {ACCEPT_TIME:?}")));
            }
        }
        // The mail has been taken, whatever comes of this.
        let _ = timeout(QUIT_TIME, connection.abort()).await;
        Ok(())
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
