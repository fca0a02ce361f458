//! Headless Chromium, driven by the words on the page.

use std::process::Stdio;

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{ADMIN_KEY, Api, Value, eventually, json};

pub struct Browser {
    pub client: Client,
    driver: Child,
    _profile: TempDir,
}

impl Browser {
    /// Its clock is in Vietnam, seven hours ahead of UTC.
    pub async fn start() -> Self {
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("chromedriver"));
        command
            .arg("--port=0")
            .envs([("TZ", "Asia/Ho_Chi_Minh".as_ref()), ("TMPDIR", profile.path())]);
        let mut driver = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("chromedriver; use ./test");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) =
                lines.next_line().await.unwrap().unwrap().split_once("successfully on port ")
            {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--window-size=1440,1000",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        ];
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let capabilities =
            json!({"goog:chromeOptions": {"args": flags}}).as_object().unwrap().clone();
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities)
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        Self { client, driver, _profile: profile }
    }

    pub async fn signed_in(server: &Api) -> Self {
        let browser = Self::start().await;
        browser.open(&server.url).await;
        browser.fill("API key", ADMIN_KEY).await;
        browser.press("Sign in").await;
        browser.sees("Backlog").await;
        browser
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    pub async fn run(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    /// Waits until the page shows these words.
    pub async fn sees(&self, words: &str) {
        let shown =
            async || self.client.execute("return document.body.innerText", Vec::new()).await.ok();
        eventually(words, async || shown().await?.as_str()?.contains(words).then_some(())).await;
    }

    /// Clicks the first link or button that starts with these words. A live region may be swapped
    /// under the click, so it is tried until it lands.
    pub async fn press(&self, words: &str) {
        let path = format!(
            "//*[self::a or self::button or self::summary][starts-with(normalize-space(), \
             '{words}')]"
        );
        eventually(words, async || {
            self.client.find(Locator::XPath(&path)).await.ok()?.click().await.ok()
        })
        .await;
    }

    pub async fn field(&self, label: &str) -> Element {
        let path = format!("//*[@id = //label[normalize-space() = '{label}']/@for]");
        self.client.wait().for_element(Locator::XPath(&path)).await.unwrap()
    }

    pub async fn fill(&self, label: &str, text: &str) {
        let field = self.field(label).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = self.driver.id().and_then(|id| Pid::from_raw(id as i32));
        group.map(|group| kill_process_group(group, Signal::KILL));
    }
}
