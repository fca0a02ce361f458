//! One HTTP/1.1 exchange, parsed by `httparse`.
//!
//! Client libraries lower-case header names, and some receivers compare them exactly. Writing the
//! request ourselves keeps their case, and takes a single system call.

use std::{io, mem::MaybeUninit, pin::pin, time::Duration};

use httparse::Status;
use surehook_core::{
    attempt::{EXCERPT_BYTES, HeaderLines, Response},
    diagnosis::{Cause, Failure},
    target::Target,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::Instant,
};

use crate::{
    connect::{Connection, Stream},
    tls,
};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
/// A longer or slower body is not worth reading just to keep its connection.
const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_millis(250);

pub enum WireError {
    /// The connection ended before any byte of a response.
    Closed(Option<io::Error>),
    CutShort,
    NotHttp(String),
}

impl From<WireError> for Failure {
    fn from(error: WireError) -> Self {
        let closed = |when| Self::new(Cause::Closed, format!("The connection was {when}."));
        match error {
            // TLS 1.3 reports a refused client only once the request is on its way.
            WireError::Closed(Some(error))
                if error.get_ref().is_some_and(|it| it.is::<rustls::Error>()) =>
            {
                let cause =
                    Some(tls::cause_of(&error)).filter(|it| *it == Cause::ClientCertificateRefused);
                Self::new(
                    cause.unwrap_or(Cause::HandshakeFailed),
                    format!("The receiver ended TLS: {error}."),
                )
            }
            WireError::Closed(Some(error)) if error.kind() == io::ErrorKind::ConnectionReset => {
                closed("reset before a response")
            }
            WireError::Closed(_) => closed("closed before a response"),
            WireError::CutShort => closed("closed in the middle of the response's headers"),
            WireError::NotHttp(why) => {
                Self::new(Cause::NotHttp, format!("The reply is not HTTP/1.1: {why}."))
            }
        }
    }
}

pub fn encode<'a>(
    target: &Target,
    headers: impl Iterator<Item = (&'a str, &'a str)>,
    body: &str,
) -> Vec<u8> {
    let mut request = String::with_capacity(body.len() + 512);
    request.extend([
        "POST ",
        target.path_and_query(),
        " HTTP/1.1\r\nHost: ",
        target.authority(),
        "\r\n",
    ]);
    for (name, value) in headers {
        request.extend([name, ": ", value, "\r\n"]);
    }
    request.extend(["Content-Length: ", &body.len().to_string(), "\r\n\r\n", body]);
    request.into_bytes()
}

/// Sends the request and reads up to the end of the response's headers.
pub async fn exchange(stream: &mut Stream, request: &[u8]) -> Result<Head, WireError> {
    // A receiver may answer before it has read everything, as with a 413.
    let (mut reader, mut writer) = tokio::io::split(stream);
    let mut write = pin!(async { writer.write_all(request).await.and(writer.flush().await) });
    let mut read = pin!(read_head(&mut reader));
    let (mut head, is_written) = tokio::select! {
        biased;
        written = &mut write => (read.await?, written.is_ok()),
        head = &mut read => match head? {
            // One that accepts early still needs the rest of the event.
            head if head.status < 300 => (head, write.await.is_ok()),
            head => (head, false),
        },
    };
    head.keep_alive &= is_written;
    Ok(head)
}

pub async fn read_head(reader: &mut (impl AsyncRead + Unpin)) -> Result<Head, WireError> {
    let mut buffer = Vec::new();
    loop {
        buffer.reserve(1024);
        match reader.read_buf(&mut buffer).await {
            end @ (Ok(0) | Err(_)) if buffer.is_empty() => {
                return Err(WireError::Closed(end.err()));
            }
            Ok(0) | Err(_) => return Err(WireError::CutShort),
            Ok(_) => {}
        }
        while let Some(head) = Head::parse(&mut buffer)? {
            if head.status >= 200 {
                return Ok(Head { body: buffer, ..head });
            }
        }
        if buffer.len() > MAX_HEAD_BYTES {
            return Err(WireError::NotHttp("its headers are over 64 KiB".into()));
        }
    }
}

pub struct Head {
    pub status: u16,
    headers: HeaderLines,
    keep_alive: bool,
    /// What has arrived of the body, still framed.
    body: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Framing {
    Length(usize),
    Chunked,
    UntilClosed,
}

#[derive(PartialEq)]
enum Body {
    Unfinished,
    Complete,
    /// Nothing more is worth reading, and the connection cannot be used again.
    Abandoned,
}

impl Head {
    /// Takes one head off the front of `buffer`, if all of it is there.
    fn parse(buffer: &mut Vec<u8>) -> Result<Option<Self>, WireError> {
        let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut response, buffer, &mut slots)
            .map_err(|error| WireError::NotHttp(error.to_string()))?;
        let (Status::Complete(length), Some(status)) = (parsed, response.code) else {
            return Ok(None);
        };
        let headers: HeaderLines = response
            .headers
            .iter()
            .map(|it| (it.name, String::from_utf8_lossy(it.value)))
            .collect();
        let keep_alive = response.version == Some(1) && !mentions(&headers, "connection", "close");
        buffer.drain(..length);
        Ok(Some(Self { status, headers, keep_alive, body: Vec::new() }))
    }

    fn framing(&self) -> Framing {
        match self.headers.get("content-length").map(str::parse) {
            _ if matches!(self.status, 204 | 304) => Framing::Length(0),
            _ if mentions(&self.headers, "transfer-encoding", "chunked") => Framing::Chunked,
            Some(Ok(length)) => Framing::Length(length),
            _ => Framing::UntilClosed,
        }
    }

    /// Reads the excerpt, and says whether the connection can be used again. Nothing that
    /// happens here can fail the attempt. With `whole_by`, the excerpt is all of the body.
    pub async fn read_body(
        mut self,
        connection: &mut Connection,
        whole_by: Option<Instant>,
    ) -> (Response, bool) {
        let (wanted, deadline) = whole_by
            .map_or_else(|| (EXCERPT_BYTES, Instant::now() + BODY_TIME), |at| (MAX_BODY_BYTES, at));
        let Connection { stream, certificate_expires_at, .. } = connection;
        let (framing, mut excerpt, mut body) = (self.framing(), Vec::new(), Body::Unfinished);
        let read = async {
            loop {
                excerpt.clear();
                body = framing.decode(&self.body, &mut excerpt, wanted);
                if body != Body::Unfinished || self.body.len() > MAX_BODY_BYTES {
                    break;
                }
                self.body.reserve(4096);
                if !matches!(stream.read_buf(&mut self.body).await, Ok(1..)) {
                    break;
                }
            }
        };
        let _ = tokio::time::timeout_at(deadline, read).await;
        let is_reusable = self.keep_alive && body == Body::Complete;
        (
            Response {
                status: self.status,
                headers: self.headers,
                excerpt,
                certificate_expires_at: *certificate_expires_at,
            },
            is_reusable,
        )
    }
}

fn mentions(headers: &HeaderLines, name: &str, token: &str) -> bool {
    headers
        .get(name)
        .is_some_and(|value| value.split(',').any(|it| it.trim().eq_ignore_ascii_case(token)))
}

impl Framing {
    fn decode(self, mut framed: &[u8], excerpt: &mut Vec<u8>, wanted: usize) -> Body {
        let mut keep = |bytes: &[u8], length: usize| {
            excerpt.extend(bytes.iter().take(length.min(wanted - excerpt.len())));
        };
        match self {
            Self::Length(length) => {
                keep(framed, length);
                match framed.len().cmp(&length) {
                    std::cmp::Ordering::Less => Body::Unfinished,
                    std::cmp::Ordering::Equal => Body::Complete,
                    std::cmp::Ordering::Greater => Body::Abandoned,
                }
            }
            Self::UntilClosed => {
                keep(framed, usize::MAX);
                if framed.len() < wanted { Body::Unfinished } else { Body::Abandoned }
            }
            Self::Chunked => loop {
                let (start, size) = match httparse::parse_chunk_size(framed) {
                    Ok(Status::Complete((start, size))) => {
                        (start, size.min(u32::MAX.into()) as usize)
                    }
                    Ok(Status::Partial) => return Body::Unfinished,
                    Err(_) => return Body::Abandoned,
                };
                keep(&framed[start..], size);
                match framed[start..].get(size..).and_then(|rest| rest.split_first_chunk()) {
                    None => return Body::Unfinished,
                    Some((b"\r\n", [])) if size == 0 => return Body::Complete,
                    Some((b"\r\n", rest)) if size > 0 => framed = rest,
                    Some(_) => return Body::Abandoned,
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RESPONSES: &str = r"(?s-u)HTTP/1\.[01] [1-5]0[04]( OK)?\r?\n((Content-Length: ?-?[0-9]{1,21}|Transfer-Encoding: chunked|.{0,9})\r\n){0,3}\r\n(([0-9a-f]{1,17}|[0-3])(;.)?\r\n.{0,3}(\r\n)?){0,4}";

    proptest! {
        #[test]
        fn more_of_any_response_only_adds_to_its_excerpt(mut bytes in prop::string::bytes_regex(RESPONSES).unwrap()) {
            let Ok(Some(head)) = Head::parse(&mut bytes) else { return Ok(()) };
            let mut earlier = Vec::new();
            for end in 0..=bytes.len() {
                let mut excerpt = Vec::new();
                head.framing().decode(&bytes[..end], &mut excerpt, 4);
                prop_assert!(excerpt.len() <= 4 && excerpt.starts_with(&earlier));
                earlier = excerpt;
            }
        }
    }

    #[test]
    fn a_chunked_body_is_complete_only_at_its_last_byte() {
        let framed = b"5;note\r\nhello\r\n6\r\n world\r\n0\r\n\r\n";
        for end in 0..=framed.len() {
            let mut excerpt = Vec::new();
            let body = Framing::Chunked.decode(&framed[..end], &mut excerpt, EXCERPT_BYTES);
            assert!(b"hello world".starts_with(&excerpt));
            assert!(body == if end < framed.len() { Body::Unfinished } else { Body::Complete });
        }
    }
}
