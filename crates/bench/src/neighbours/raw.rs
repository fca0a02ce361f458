//! Requests written as bytes, which need not be complete, and whose replies are left unread.

use std::{future::pending, net::SocketAddr};

use bytes::Bytes;
use hyper::StatusCode;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::caller::Outcome;

pub fn get(path: &str, headers: &str) -> Bytes {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n").into()
}

/// A POST whose body lacks its last byte.
pub fn unfinished_post(path: &str, headers: &str, length: usize) -> Bytes {
    let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n");
    [&head, headers, "\r\n", &" ".repeat(length - 1)].concat().into()
}

pub fn authorization(key: &str) -> String {
    format!("authorization: Bearer {key}\r\n")
}

/// Sends the request on a new connection, and closes that once the status has come.
pub async fn call(address: SocketAddr, request: Bytes) -> Outcome {
    send(address, request).await.map(|(status, _)| status)
}

/// Reads only the reply's status, which may come before the whole request is sent.
pub async fn send(address: SocketAddr, request: Bytes) -> Option<(StatusCode, TcpStream)> {
    let mut stream = TcpStream::connect(address).await.ok()?;
    let ((mut reader, mut writer), mut start) = (stream.split(), *b"HTTP/1.1 000");
    let write = async {
        // A closed connection also ends the read.
        let _ = writer.write_all(&request).await;
        pending().await
    };
    tokio::select! {
        read = reader.read_exact(&mut start) => read.ok()?,
        never = write => never,
    };
    Some((StatusCode::from_bytes(&start[9..]).ok()?, stream))
}
