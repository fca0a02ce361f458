//! An SMTP server. It refuses recipients whose address starts with `nobody` or `full`. It takes
//! mail for the others, but confirms it late for `slow` and never for `mute`, hangs up instead for
//! `abrupt`, and ignores QUIT for `rude`.

use std::{future::pending, io, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use mail_parser::MessageParser;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::eventually;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mood {
    #[default]
    Working,
    Busy,
    Silent,
}

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub to: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: String,
    pub login: Option<String>,
    pub was_encrypted: bool,
}

impl Mail {
    fn is_for(&self, start: &str) -> bool {
        self.to.iter().any(|address| address.starts_with(start))
    }
}

#[derive(Default)]
struct State {
    mood: Mood,
    connections: usize,
    mails: Vec<Mail>,
}

pub struct Smtp {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _task: JoinSet<()>,
}

impl Smtp {
    /// `tls` is the certificate, and whether it is used from the first byte or after STARTTLS.
    pub async fn start(tls: Option<(TlsAcceptor, bool)>) -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<State>>::default());
        let (port, shared, mut task) =
            (listener.local_addr().unwrap().port(), state.clone(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut stream, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                state.lock().connections += 1;
                connections.spawn(async move {
                    let Some((acceptor, is_implicit)) = tls else {
                        return talk(stream, &state, true, false).await;
                    };
                    if !is_implicit {
                        talk(&mut stream, &state, true, false).await?;
                    }
                    talk(acceptor.accept(stream).await?, &state, is_implicit, true).await
                });
            }
        });
        Self { port, state, _task: task }
    }

    pub fn set(&self, mood: Mood) {
        self.state.lock().mood = mood;
    }

    pub async fn connected(&self, count: usize) {
        eventually("a connection", async || (self.state.lock().connections >= count).then_some(()))
            .await;
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.state.lock().mails.clone()
    }

    pub async fn received(&self, count: usize) -> Vec<Mail> {
        eventually(&format!("{count} mails"), async || {
            Some(self.mails()).filter(|it| it.len() >= count)
        })
        .await
    }
}

/// Returns when the client quits, or asks for TLS.
async fn talk(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    state: &Mutex<State>,
    greets: bool,
    was_encrypted: bool,
) -> io::Result<()> {
    let (mut stream, mut mail) =
        (BufReader::new(stream), Mail { was_encrypted, ..Mail::default() });
    let mood = state.lock().mood;
    match mood {
        Mood::Silent => return pending().await,
        Mood::Busy => return stream.write_all(b"421 try later\r\n").await,
        Mood::Working if greets => stream.write_all(b"220 ready\r\n").await?,
        Mood::Working => {}
    }
    let mut line = String::new();
    while stream.read_line(&mut line).await? > 0 {
        let reply = match line
            .trim()
            .split([' ', ':', '<', '>'])
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()[..]
        {
            ["EHLO", ..] => "250-hello\r\n250-STARTTLS\r\n250 AUTH PLAIN",
            ["STARTTLS"] => return stream.write_all(b"220 go ahead\r\n").await,
            ["QUIT"] if mail.is_for("rude") => pending().await,
            ["QUIT"] => return stream.write_all(b"221 bye\r\n").await,
            ["AUTH", "PLAIN", login] => {
                mail.login = String::from_utf8(STANDARD.decode(login).unwrap()).ok();
                "235 welcome"
            }
            ["RCPT", "TO", address] if address.starts_with("nobody") => "550 no such user",
            ["RCPT", "TO", address] if address.starts_with("full") => "452 mailbox full",
            ["RCPT", "TO", address] => {
                mail.to.push(address.into());
                "250 ok"
            }
            ["DATA"] => {
                stream.write_all(b"354 go ahead\r\n").await?;
                let mut data = String::new();
                while !data.ends_with("\r\n.\r\n") && stream.read_line(&mut data).await? > 0 {}
                let data = data.replace("\r\n..", "\r\n.");
                let message = MessageParser::new().parse(&data).unwrap();
                let (text, html) =
                    (message.body_text(0).unwrap().into(), message.body_html(0).unwrap().into());
                state.lock().mails.push(Mail {
                    subject: message.subject().unwrap().into(),
                    text,
                    html,
                    ..mail.clone()
                });
                if mail.is_for("abrupt") {
                    return Ok(());
                }
                if mail.is_for("slow") {
                    tokio::time::sleep(Duration::from_secs(25)).await;
                }
                if mail.is_for("mute") { pending().await } else { "250 queued" }
            }
            _ => "250 ok",
        };
        stream.write_all(format!("{reply}\r\n").as_bytes()).await?;
        line.clear();
    }
    Ok(())
}
