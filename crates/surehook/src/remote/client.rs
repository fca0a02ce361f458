//! Calls to the API.

use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use clap::Args;
use reqwest::{
    Method, StatusCode,
    header::{self, HeaderValue},
    redirect::Policy,
};
use serde::{Deserialize, Serialize};
use surehook_core::secret::Secret;
use url::Url;

use super::output::Record;
use crate::{settings::values::web_url, terminal::printable};

/// Longer than a test's longest timeout, and than a long poll.
const ANSWER_TIME: Duration = Duration::from_secs(90);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The Surehook server
    #[arg(long, global = true, env = "SUREHOOK_URL", value_parser = web_url)]
    #[arg(default_value = "http://127.0.0.1:8470")]
    url: Url,
    /// An API key. Without one, SUREHOOK_ADMIN_KEY is used
    #[arg(long, global = true, env = "SUREHOOK_KEY", hide_env_values = true)]
    key: Option<Secret>,
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    json: bool,
}

/// Nothing was wrong with the request, which may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Refused {
    pub status: u16,
    pub detail: String,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    bearer: HeaderValue,
    pub wants_json: bool,
}

impl Connection {
    pub fn open(self) -> anyhow::Result<Client> {
        let key = self.key.or_else(|| std::env::var("SUREHOOK_ADMIN_KEY").ok().map(Secret::from));
        let key = key.filter(|it| !it.expose().is_empty());
        let key = key.context("this needs an API key; give --key or set SUREHOOK_KEY")?;
        Ok(Client { wants_json: self.json, ..Client::new(&self.url, &key)? })
    }

    pub fn open_without_key(self) -> anyhow::Result<Client> {
        Connection { key: Some(String::from("none").into()), ..self }.open()
    }
}

impl Client {
    pub fn new(url: &Url, key: &Secret) -> anyhow::Result<Self> {
        let bearer = format!("Bearer {}", key.expose()).parse().context("the key is not valid")?;
        let mut http = reqwest::Client::builder()
            .redirect(Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(ANSWER_TIME);
        // Loading the system's roots would be most of a command's time, and a proxy that is set
        // for the internet would see the key.
        if url.scheme() == "http" {
            http = http.tls_certs_only([]).no_proxy();
        }
        let root = url.path().trim_end_matches('/').trim_end_matches("/api/v1");
        Ok(Self {
            http: http.build()?,
            base: url.join(&format!("{root}/api/v1/"))?,
            bearer,
            wants_json: false,
        })
    }

    /// It is asked without the key.
    pub async fn health(&self) -> anyhow::Result<Record> {
        let health = self.exchange(self.http.get(self.base.join("../../health")?)).await?;
        health.field::<bool>("healthy").map(|_| health)
    }

    pub async fn get(&self, path: &str, query: impl Serialize) -> anyhow::Result<Record> {
        self.call(Method::GET, &with_query(path, query)?, Bytes::new()).await
    }

    pub async fn post(&self, path: &str, body: impl Serialize) -> anyhow::Result<Record> {
        self.call(Method::POST, path, serde_json::to_vec(&body)?.into()).await
    }

    pub async fn patch(&self, path: &str, body: impl Serialize) -> anyhow::Result<Record> {
        self.call(Method::PATCH, path, serde_json::to_vec(&body)?.into()).await
    }

    pub async fn delete(&self, path: &str) -> anyhow::Result<()> {
        self.call(Method::DELETE, path, Bytes::new()).await.map(drop)
    }

    /// For a request that is safe to repeat. Tries again for `patience` while the server is away.
    pub async fn insist(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
        patience: Duration,
    ) -> anyhow::Result<Record> {
        let mut away_since = None;
        loop {
            let error = match self.call(method.clone(), path, body.clone()).await {
                Err(error) if error.is::<Unavailable>() => error,
                result => return result,
            };
            if away_since.is_none() && !patience.is_zero() {
                eprintln!("{}; trying again", printable(&error.to_string()));
            }
            if away_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(error);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn call(&self, method: Method, path: &str, body: Bytes) -> anyhow::Result<Record> {
        let request = (self.http.request(method, self.base.join(path)?).body(body))
            .header(header::AUTHORIZATION, &self.bearer)
            .header(header::CONTENT_TYPE, "application/json");
        self.exchange(request).await
    }

    async fn exchange(&self, request: reqwest::RequestBuilder) -> anyhow::Result<Record> {
        let exchange = async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.bytes().await?))
        };
        let server = self.base.origin().ascii_serialization();
        let (status, reply) = exchange.await.map_err(|error| {
            let error = anyhow::Error::from(error.without_url());
            Unavailable(format!("cannot reach {server}: {}", error.root_cause()))
        })?;
        let stranger = || format!("{server} answered {status}, and not as Surehook's API does");
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        match (status, serde_json::from_slice::<Refused>(&reply)) {
            (StatusCode::NO_CONTENT, _) => Ok(serde_json::from_str("{}")?),
            // An unhealthy server says so in an ordinary reply.
            _ if status.is_success() || reply.starts_with(br#"{"healthy":"#) => {
                serde_json::from_slice(&reply).ok().with_context(stranger)
            }
            (_, Ok(problem)) if is_passing => Err(Unavailable(problem.detail).into()),
            _ if is_passing => Err(Unavailable(format!("{server} answered {status}")).into()),
            (_, problem) => Err(problem.ok().with_context(stranger)?.into()),
        }
    }
}

pub fn with_query(path: &str, query: impl Serialize) -> anyhow::Result<String> {
    let joint = if path.contains('?') { '&' } else { '?' };
    Ok(match serde_urlencoded::to_string(query)?.as_str() {
        "" => path.into(),
        query => format!("{path}{joint}{query}"),
    })
}
