//! Where a webhook's events go.

use serde::{Deserialize, Serialize};

use crate::{
    invalid::{Invalid, require},
    target::Target,
    telegram::{Telegram, TelegramFields},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Destination {
    Url(Target),
    Telegram(Box<Telegram>),
}

impl Destination {
    /// Giving either one replaces the other.
    pub fn new(
        url: Option<Target>,
        telegram: Option<TelegramFields>,
        old: Option<Self>,
    ) -> Result<Self, Invalid> {
        match (url, telegram) {
            (Some(_), Some(_)) => {
                Err(Invalid::new("telegram", "cannot be given together with url"))
            }
            (None, None) => old.ok_or_else(|| Invalid::new("url", "is required, or else telegram")),
            (None, Some(fields)) => {
                let chat = Telegram::new(fields, old.as_ref().and_then(Self::telegram));
                Ok(Self::Telegram(chat.map_err(|fault| fault.within("telegram"))?.into()))
            }
            (Some(mut url), None) => {
                // What was read from a list is masked, and may be sent back as it was.
                if let Some(Self::Url(old)) = &old {
                    url = url.unmasked_from(old);
                }
                url.to_string().parse::<Target>().map_err(|reason| Invalid::new("url", reason))?;
                let reason = "holds the mask *** in place of a secret; give the whole URL";
                require(!url.is_masked(), "url", reason).map(|()| Self::Url(url))
            }
        }
    }

    pub fn url(&self) -> Option<&Target> {
        match self {
            Self::Url(url) => Some(url),
            Self::Telegram(_) => None,
        }
    }

    pub fn telegram(&self) -> Option<&Telegram> {
        match self {
            Self::Url(_) => None,
            Self::Telegram(chat) => Some(chat),
        }
    }

    /// For people, without secrets.
    pub fn place(&self) -> String {
        match self {
            Self::Url(url) => url.masked().to_string(),
            Self::Telegram(chat) => chat.place(),
        }
    }
}
