//! Calls to the API, and the steps that most stories share.

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{Run, Value, eventually, json, merged, text};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    key: String,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, text: response.text().await? })
    }

    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        if self.text.is_empty() { Value::Null } else { serde_json::from_str(&self.text).unwrap() }
    }

    /// Checks for a problem document that says `words`.
    #[track_caller]
    pub fn expect_problem(&self, status: u16, words: &str) {
        let problem = self.expect(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(problem["status"], status);
        assert!(text(&problem["detail"]).contains(words), "{words} is not in {problem}");
    }
}

impl Api {
    pub fn new(url: String, key: &str) -> Self {
        Self {
            url,
            key: key.into(),
            client: reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap(),
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// For what no HTTP client would do.
    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap()
    }

    pub async fn send_raw(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut client = self.connect().await;
        client.write_all(bytes.as_ref()).await.unwrap();
        client
    }

    /// The start of a request with this key, for [`Self::send_raw`], up to where its body begins.
    pub fn raw_head(&self, method: &str, path: &str, body_length: usize) -> String {
        format!(
            "{method} /api/v1/{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\
             Connection: close\r\nContent-Length: {body_length}\r\n\r\n",
            self.key
        )
    }

    /// A command that talks to this server. `more` is for arguments with spaces in them.
    pub fn cli(&self, arguments: &str, more: &[&str]) -> Run {
        let variables = [("SUREHOOK_URL", &self.url), ("SUREHOOK_KEY", &self.key)];
        Run::start(Run::surehook().envs(variables).args(arguments.split(' ')).args(more))
    }

    /// A path is under `/api/v1` unless it starts with a slash.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        self.client.request(method, format!("{}{prefix}{path}", self.url)).bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body.to_string())).await
    }

    pub async fn patch(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::PATCH, path).body(body.to_string())).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// Every item of a list, oldest first.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), json!(""));
        let joint = if path.contains('?') { '&' } else { '?' };
        while !cursor.is_null() {
            let mut page = self
                .get(&format!("{path}{joint}limit=1000&cursor={}", text(&cursor)))
                .await
                .expect(200);
            items.append(page["items"].as_array_mut().unwrap());
            cursor = page["next_cursor"].take();
        }
        items.reverse();
        items
    }

    /// Waits until a list has `count` items, and checks that it has no more.
    pub async fn list_of(&self, count: usize, path: &str) -> Vec<Value> {
        let what = format!("{count} items in {path}");
        let items =
            eventually(&what, async || Some(self.list(path).await).filter(|it| it.len() >= count))
                .await;
        assert_eq!(items.len(), count, "{path}");
        items
    }

    pub async fn list_until_empty(&self, path: &str) {
        let first = format!("{path}&limit=1");
        let is_empty = async || self.get(&first).await.text.starts_with(r#"{"items":[]"#);
        eventually(&format!("{path} to empty"), async || is_empty().await.then_some(())).await;
    }

    pub async fn add_space(&self, id: &str) {
        self.post("spaces", json!({"id": id})).await.expect(201);
    }

    /// Makes a space, and returns a key for it.
    pub async fn add_customer(&self, space: &str, role: &str) -> Api {
        self.add_space(space).await;
        self.add_key(json!({"role": role, "space": space})).await
    }

    pub async fn add_key(&self, fields: Value) -> Api {
        self.with_key(text(&self.post("keys", fields).await.expect(201)["key"]))
    }

    /// Returns the reply, and the webhook's path.
    pub async fn add_webhook(&self, url: &str, fields: Value) -> (Value, String) {
        let webhook = self.post("webhooks", merged(json!({"url": url}), fields)).await.expect(201);
        let path = format!("webhooks/{}", text(&webhook["id"]));
        (webhook, path)
    }

    /// Returns the event's id.
    pub async fn publish(&self, fields: Value) -> String {
        let event = merged(json!({"name": "payment.completed", "data": {"amount": 1200}}), fields);
        text(&self.post("events", event).await.expect(202)["id"]).into()
    }

    pub async fn publish_many(&self, count: usize, fields: impl Fn(usize) -> Value) {
        for start in (0..count).step_by(1000) {
            let event = |number| {
                merged(json!({"name": "payment.completed", "data": number}), fields(number))
            };
            let events: Value = (start..count.min(start + 1000)).map(event).collect();
            self.post("events/batch", json!({"events": events})).await.expect(202);
        }
    }

    /// Waits for an event's only delivery to reach `state`.
    pub async fn delivery(&self, event: &str, state: &str) -> Value {
        self.list_of(1, &format!("deliveries?event={event}&state={state}")).await.remove(0)
    }

    pub async fn attempts(&self, event: &str, count: usize) -> Vec<Value> {
        self.list_of(count, &format!("webhook-logs?event={event}")).await
    }

    /// Waits until what is at `path` has these fields, and returns it.
    pub async fn until(&self, path: &str, fields: Value) -> Value {
        let fits =
            |it: &Value| fields.as_object().unwrap().iter().all(|(name, value)| it[name] == *value);
        eventually(&format!("{fields} at {path}"), async || {
            Some(self.get(path).await.expect(200)).filter(fits)
        })
        .await
    }

    /// Waits until more than `count` attempts have been put off, and returns how many.
    pub async fn attempts_put_off_beyond(&self, count: u64) -> u64 {
        eventually("an attempt to be put off", async || {
            let metrics = self.get("/metrics").await.text;
            let now = metrics.split_once("attempts_put_off_total ")?.1.lines().next()?.parse().ok();
            now.filter(|now| *now > count)
        })
        .await
    }

    /// Starts a bulk job, and waits for it to be done.
    pub async fn run_job(&self, path: &str, fields: Value) -> Value {
        let job = self.post(path, fields).await.expect(202);
        self.until(&format!("replays/{}", text(&job["id"])), json!({"state": "done"})).await
    }

    pub async fn cancel(&self, delivery: &Value) -> Reply {
        self.post(&format!("deliveries/{}/cancel", text(&delivery["id"])), "").await
    }

    pub async fn replay(&self, delivery: &Value) -> Reply {
        self.post(&format!("deliveries/{}/replay", text(&delivery["id"])), "").await
    }

    /// Publishes one event to a new webhook, and returns the first attempt in full.
    pub async fn attempt_at(&self, url: &str, fields: Value) -> Value {
        let (webhook, _) = self.add_webhook(url, merged(json!({"max_retries": 0}), fields)).await;
        let event = self.publish(json!({"webhooks": [webhook["id"]]})).await;
        let attempt = self.attempts(&event, 1).await.remove(0);
        self.get(&format!("webhook-logs/{}", text(&attempt["id"]))).await.expect(200)
    }
}
