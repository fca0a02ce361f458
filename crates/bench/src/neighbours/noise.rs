//! Runs the noisy side's clients, and counts what they get.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::caller::{Call, Caller, Outcome, PAUSE, is_success};

/// Apart from the quiet side's, whose times would otherwise include the noise's queue of tasks.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});

/// Its tasks stop when it is dropped.
#[derive(Default)]
pub struct Noise {
    tasks: JoinSet<()>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    outcomes: BTreeMap<Outcome, usize>,
    unfinished: usize,
    next_turn: Option<Instant>,
}

impl State {
    /// Spaces first tries and retries, to at most 1,000 requests and 100 MB a second. Otherwise
    /// thousands of refused clients would take the cores that they share with the server.
    fn take_turn(&mut self, request_bytes: usize) -> Instant {
        let turn = self.next_turn.unwrap_or_else(Instant::now).max(Instant::now());
        let gap = Duration::from_nanos(10 * request_bytes as u64).max(Duration::from_millis(1));
        self.next_turn = Some(turn + gap);
        turn
    }
}

async fn counted(state: &Mutex<State>, request: impl Future<Output = Outcome>) -> Outcome {
    state.lock().unfinished += 1;
    let outcome = request.await;
    let mut state = state.lock();
    state.unfinished -= 1;
    *state.outcomes.entry(outcome).or_default() += 1;
    outcome
}

impl Noise {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(task, RUNTIME.handle());
    }

    /// Makes one call, which the server may refuse.
    pub async fn call(&self, caller: &Caller, call: &Call) {
        counted(&self.state, caller.clone().call(call.clone())).await;
    }

    /// Makes one call in the background.
    pub fn call_after(&mut self, delay: Duration, caller: Caller, call: Call) {
        let state = self.state.clone();
        self.spawn(async move {
            sleep(delay).await;
            counted(&state, caller.call(call)).await;
        });
    }

    pub fn repeat_call(&mut self, clients: usize, caller: Caller, call: Call) {
        self.repeat(clients, call.body.len(), move || caller.clone().call(call.clone()));
    }

    /// Each client repeats the request: at once after a success, and otherwise after a pause.
    pub fn repeat<F: Future<Output = Outcome> + Send>(
        &mut self,
        clients: usize,
        request_bytes: usize,
        request: impl Fn() -> F + Clone + Send + 'static,
    ) {
        for _ in 0..clients {
            let (state, request) = (self.state.clone(), request.clone());
            let mut turn = state.lock().take_turn(request_bytes);
            self.spawn(async move {
                loop {
                    sleep_until(turn).await;
                    while is_success(counted(&state, request()).await) {}
                    sleep(PAUSE).await;
                    turn = state.lock().take_turn(request_bytes);
                }
            });
        }
    }

    /// Waits until every client has made its first request.
    pub async fn all_started(&self) {
        let turn = self.state.lock().take_turn(0);
        sleep_until(turn).await;
    }

    /// Such as `202: 14, 429: 3, unfinished: 4`.
    pub fn summary(&self) -> String {
        let state = self.state.lock();
        let finished = state.outcomes.iter().map(|(outcome, count)| {
            format!("{}: {count}", outcome.as_ref().map_or("closed", |status| status.as_str()))
        });
        finished.chain([format!("unfinished: {}", state.unfinished)]).collect::<Vec<_>>().join(", ")
    }
}
