//! Why an attempt failed, and what the receiver's developer can do about it.

use url::Url;

use crate::{
    attempt::Response,
    target::{Target, mask},
};

words! {
    pub enum ErrorLabel {
        Ok = "OK",
        Http3xx = "HTTP_3XX",
        Http4xx = "HTTP_4XX",
        Http5xx = "HTTP_5XX",
        Timeout = "TIMEOUT",
        Ssl = "SSL",
        Dns = "DNS",
        Connection = "CONNECTION",
        Error = "ERROR",
    }
}

macro_rules! causes {
    ($($label:ident { $($cause:ident = $code:literal => $fix:literal,)+ })+) => {
        words! {
            /// A stable code for one kind of failure.
            pub enum Cause { $($($cause = $code,)+)+ }
        }

        impl Cause {
            pub fn label(self) -> ErrorLabel {
                match self { $($(Self::$cause)|+ => ErrorLabel::$label,)+ }
            }

            fn advice(self) -> &'static str {
                match self { $($(Self::$cause => $fix,)+)+ }
            }
        }
    };
}

causes! {
    Http3xx {
        RedirectHttps = "redirect_https" =>
            "Change the webhook's URL to start with https://, as redirects are never followed.",
        RedirectWww = "redirect_www" =>
            "Add or remove www in the webhook's URL to match, as redirects are never followed.",
        RedirectSlash = "redirect_trailing_slash" =>
            "Add or remove the trailing slash in the webhook's URL, as redirects are never \
             followed.",
        Redirect = "redirect" =>
            "Set the webhook's URL to the final address, or exempt the path from sign-in, as \
             redirects are never followed.",
    }
    Http4xx {
        BodyRejected = "body_rejected" =>
            "Compare the payload with what the handler expects, and let it ignore fields and \
             event names that it does not know.",
        Unauthorized = "unauthorized" =>
            "Check that the handler has this webhook's current secret and verifies the raw body, \
             and that no firewall or CSRF check blocks the request.",
        NotFound = "not_found" =>
            "Check the path in the webhook's URL, and that the handler is deployed there.",
        MethodNotAllowed = "method_not_allowed" => "Make the handler accept POST at this path.",
        Gone = "gone" => "Point the webhook at the handler's new URL, or delete the webhook.",
        TooLarge = "payload_too_large" =>
            "Raise the request size limit of the receiver and of any proxy in front of it.",
        RateLimited = "rate_limited" =>
            "Raise the receiver's rate limit, or set rate_limit on the webhook to stay under it.",
        Rejected = "rejected" =>
            "Look up this status in the receiver's logs, and answer 2xx once the event is stored.",
        ClientCertificateRejected = "client_certificate_rejected" =>
            "Give the webhook a client certificate from an authority that the receiver trusts.",
        TokenRejected = "oauth2_token_rejected" =>
            "Check that the receiver trusts this token server, and that the webhook's scope and \
             audience are those that it expects.",
        BadBotToken = "telegram_bad_token" =>
            "Get the bot's current token from @BotFather, and set it as bot_token.",
        BotBlocked = "telegram_bot_blocked" =>
            "Unblock or start the bot, or add it to the chat again with the right to post.",
        ChatNotFound = "telegram_chat_not_found" =>
            "Check chat_id, with its minus sign for a group, and that the bot is in that chat or \
             has been started there.",
        ChatMigrated = "telegram_chat_migrated" =>
            "The group has become a supergroup: set chat_id to its new id.",
        TopicUnavailable = "telegram_topic_unavailable" =>
            "Reopen the topic or correct message_thread_id, and leave that out for the General topic.",
        Flooded = "telegram_flood" =>
            "Filter the events, or set rate_limit to 1 for a private chat and 0.3 for a group.",
        MessageRefused = "telegram_message_refused" =>
            "Follow Telegram's description of the fault, and check the chat and the template.",
    }
    Http5xx {
        ServerError = "server_error" =>
            "Find the error in the receiver's logs at this time, and fix it.",
        Unavailable = "unavailable" =>
            "Check that the application behind the proxy or load balancer is running and has \
             capacity.",
    }
    Timeout {
        ResponseTimeout = "response_timeout" =>
            "Answer first and work afterwards: store the event, reply 2xx, then process it.",
    }
    Ssl {
        CertificateExpired = "certificate_expired" =>
            "Renew the certificate and reload the server.",
        CertificateNotYetValid = "certificate_not_yet_valid" =>
            "Serve a certificate that is valid now, and check the clock of whatever issued it.",
        SelfSigned = "certificate_self_signed" =>
            "Replace the self-signed certificate with one from a public authority, such as \
             Let's Encrypt, or give it to the webhook as tls.ca_certificate.",
        UnknownIssuer = "certificate_unknown_issuer" =>
            "Serve the full chain with its intermediate certificates (fullchain.pem), from a \
             public authority or one in the webhook's tls.ca_certificate.",
        WrongHost = "certificate_wrong_host" =>
            "Use a host name that the certificate covers, or reissue it with this name.",
        NotTls = "not_tls" =>
            "Turn on TLS at this port, or point the webhook's URL at the port that has it.",
        NoSharedProtocol = "no_shared_protocol" =>
            "Turn on TLS 1.2 or 1.3 with a modern cipher suite (ECDHE with AES-GCM or ChaCha20).",
        HandshakeTimeout = "handshake_timeout" =>
            "Check that this port speaks TLS, and that no firewall or overload stalls the \
             handshake.",
        ClientCertificateRefused = "client_certificate_refused" =>
            "Give the webhook a valid client certificate, with its intermediates, from an authority \
             that the receiver trusts.",
        HandshakeFailed = "handshake_failed" =>
            "Check the server's TLS set-up for this host name, for instance with openssl s_client.",
    }
    Dns {
        NoSuchName = "no_such_name" =>
            "Check the spelling of the host name, and that it has a public A or AAAA record.",
        ResolverTimeout = "resolver_timeout" =>
            "Check that the domain's name servers are up and answering.",
        ResolverFailed = "resolver_failed" =>
            "Check the domain's delegation, name servers and DNSSEC records.",
    }
    Connection {
        Refused = "connection_refused" =>
            "Start the receiver, and check that it listens on this port on a reachable address.",
        ConnectTimeout = "connect_timeout" =>
            "Check that the host is up and that its firewall lets this port through.",
        Unreachable = "unreachable" =>
            "Check that the host name points at the right address and that the host is up.",
        Closed = "connection_closed" =>
            "Look for a crash or restart of the receiver, or a proxy that drops the request.",
        ProxyDenied = "proxy_denied" =>
            "Use a port that the egress proxy allows, such as 443, or ask the operator to allow \
             this address.",
        AddressNotAllowed = "address_not_allowed" =>
            "Use an https URL at a public address, or ask the operator to allow this one.",
    }
    Error {
        UnexpectedStatus = "unexpected_status" =>
            "Answer with one of the webhook's success_codes, or add this status to them.",
        TokenRefused = "oauth2_refused" =>
            "Check the webhook's client_id, client_secret, scope and audience, or try the other \
             auth_method.",
        TokenUnavailable = "oauth2_no_token" =>
            "Check the webhook's token_url, and that the token server is up.",
        NotHttp = "not_http" =>
            "Check the port and scheme in the webhook's URL: what answers there must speak \
             HTTP/1.1.",
    }
}

impl Cause {
    /// `egress_ips` are the addresses that deliveries come from, if the operator has named them.
    pub fn fix(self, egress_ips: &[String]) -> String {
        match (self, egress_ips) {
            (Self::Unauthorized | Self::ConnectTimeout, [_, ..]) => {
                format!("{} Allow requests from {}.", self.advice(), egress_ips.join(", "))
            }
            _ => self.advice().to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    /// What happened in this attempt, as a sentence.
    pub detail: String,
}

impl Failure {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }

    /// Explains a response that the webhook does not accept.
    pub fn of_response(response: &Response, target: &Target) -> Self {
        let failure = Self::of_status(response.status, response.headers.get("location"), target);
        // nginx finishes the handshake without a good client certificate, and then answers 400.
        let body = String::from_utf8_lossy(&response.excerpt);
        let titles = ["400 No required SSL certificate", "400 The SSL certificate error"];
        match response.status == 400 && titles.iter().any(|title| body.contains(title)) {
            true => Self { cause: Cause::ClientCertificateRejected, ..failure },
            false => failure,
        }
    }

    pub fn of_status(status: u16, location: Option<&str>, target: &Target) -> Self {
        let reason =
            http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let answered = format!("The receiver answered {status} {}", reason.unwrap_or_default());
        let answered = answered.trim_end();
        let location = location.and_then(|location| target.resolve(location));
        let cause = match (status, location) {
            (300..=399, Some(location)) => {
                let (cause, difference) = redirect_cause(target.url(), &location);
                let detail = format!("{answered} with Location {}{difference}.", mask(location));
                return Self::new(cause, detail);
            }
            (300..=399, None) => Cause::Redirect,
            (400 | 422, _) => Cause::BodyRejected,
            (401 | 403, _) => Cause::Unauthorized,
            (404, _) => Cause::NotFound,
            (405, _) => Cause::MethodNotAllowed,
            (410, _) => Cause::Gone,
            (413, _) => Cause::TooLarge,
            (429, _) => Cause::RateLimited,
            (400..=499, _) => Cause::Rejected,
            (502..=504, _) => Cause::Unavailable,
            (500..=599, _) => Cause::ServerError,
            _ => {
                let detail = format!("{answered}, which is not among the webhook's success_codes.");
                return Self::new(Cause::UnexpectedStatus, detail);
            }
        };
        Self::new(cause, format!("{answered}."))
    }
}

fn redirect_cause(from: &Url, to: &Url) -> (Cause, &'static str) {
    fn place(url: &Url) -> (&str, &str) {
        let host = url.host_str().unwrap_or_default();
        (host.trim_start_matches("www."), url.path().trim_end_matches('/'))
    }
    let differences =
        (from.scheme() != to.scheme(), from.host() != to.host(), from.path() != to.path());
    match differences {
        _ if place(from) != place(to) => (Cause::Redirect, ""),
        (true, false, false) if to.scheme() == "https" => {
            (Cause::RedirectHttps, ", which differs by https")
        }
        (false, true, false) => (Cause::RedirectWww, ", which differs by www"),
        (false, false, true) => (Cause::RedirectSlash, ", which differs by a trailing slash"),
        _ => (Cause::Redirect, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_says_how_its_location_differs() {
        let target = "http://shop.test/hook?token=abc".parse().unwrap();
        for (location, cause) in [
            ("https://shop.test/hook?token=abc", Cause::RedirectHttps),
            ("http://www.shop.test/hook?token=abc", Cause::RedirectWww),
            ("/hook/?token=abc", Cause::RedirectSlash),
            ("https://shop.test/login?token=abc", Cause::Redirect),
        ] {
            let failure = Failure::of_status(301, Some(location), &target);
            assert_eq!(failure.cause, cause);
            assert!(failure.detail.contains("?token=***"), "{}", failure.detail);
        }
    }
}
