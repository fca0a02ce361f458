//! One kept-alive HTTP connection.

use std::net::SocketAddr;

use anyhow::ensure;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, StatusCode,
    client::conn::http1::{SendRequest, handshake},
    header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, HeaderValue, SET_COOKIE},
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

pub struct Client {
    connection: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    authorization: HeaderValue,
    cookie: Option<HeaderValue>,
}

impl Client {
    pub async fn connect(address: SocketAddr, key: &str) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(Self {
            connection,
            cookie: None,
            host: address.to_string().parse()?,
            authorization: format!("Bearer {key}").parse()?,
        })
    }

    pub async fn is_open(&mut self) -> bool {
        self.connection.ready().await.is_ok()
    }

    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        key: Option<&str>,
        body: impl Into<Bytes>,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, &self.host)
            .header(AUTHORIZATION, &self.authorization)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = key {
            request = request.header("idempotency-key", key);
        }
        if let Some(cookie) = &self.cookie {
            request = request.header(COOKIE, cookie);
        }
        self.connection.ready().await?;
        let response = self.connection.send_request(request.body(Full::new(body.into()))?).await?;
        self.cookie = response.headers().get(SET_COOKIE).cloned().or(self.cookie.take());
        Ok((response.status(), response.into_body().collect().await?.to_bytes()))
    }

    /// To the dashboard, with the same key.
    pub async fn sign_in(&mut self) -> anyhow::Result<()> {
        let form = self.authorization.to_str()?.replace("Bearer ", "key=");
        self.send(Method::POST, "/login", None, form).await.map(drop)
    }

    pub async fn post(&mut self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.json(Method::POST, path, body.to_string()).await
    }

    pub async fn get(&mut self, path: &str) -> anyhow::Result<Value> {
        self.json(Method::GET, path, String::new()).await
    }

    pub async fn json(
        &mut self,
        method: Method,
        path: &str,
        body: String,
    ) -> anyhow::Result<Value> {
        let (status, reply) = self.send(method, path, None, body).await?;
        ensure!(
            status.is_success(),
            "{path} answered {status}: {}",
            String::from_utf8_lossy(&reply)
        );
        Ok(serde_json::from_slice(&reply)?)
    }
}
