//! The overview and the statistics.

use maud::html;
use surehook_engine::InSpace;

use super::{Page, filters};
use crate::dashboard::{charts, form::Fields, layout, visit::Visit, widgets::*};

pub async fn overview(visit: &Visit) -> Page {
    let (scope, engine) = (visit.scope(), &visit.engine);
    let stats = engine.statistics(&visit.caller, scope.clone().with("days", 1).typed()?).await?;
    let now =
        engine.overview(&visit.caller, scope.typed::<InSpace>()?.space.as_ref(), None).await?;
    let rows = now.webhooks.iter().map(|it| {
        let cells = vec![
            webhook_cell(visit, &it.webhook.id, &it.webhook.space),
            health(&it.webhook),
            html! { (rate(&it.last_day)) },
            html! { (millis(it.last_day.p95_duration_ms)) },
            html! { (number(it.last_day.total)) },
            html! { (number(it.waiting)) },
        ];
        (false, cells)
    });
    let columns = ["Webhook", "Health", "Success rate", "P95", "Attempts", "Waiting"];
    let oldest_due = or_none(now.oldest_due.map(age));
    let content = html! {
        div #overview.stack data-live {
            div.tiles {
                (tile("Success rate", rate(&stats.figures), "Last 24 hours"))
                (tile("P95 response time", millis(stats.figures.p95_duration_ms), "Last 24 hours"))
                (tile("Backlog", number(now.backlog), "Open deliveries"))
                (tile("Oldest due delivery", oldest_due, "Waiting to be sent"))
            }
            (findings(visit, &stats.findings))
            @if now.webhooks.is_empty() { (super::webhook::none_yet(visit)) } @else {
                (charts::attempts(&stats.series))
                h2 { "Webhooks, worst first" }
                (table(&columns, rows))
            }
        }
    };
    Ok(layout::page(visit, "Overview", html! {}, content))
}

pub async fn show(visit: &Visit) -> Page {
    let chosen = visit.query.only(&["space", "webhook", "days"]);
    let stats = visit.engine.statistics(&visit.caller, chosen.typed()?).await?;
    let values = chosen.clone().with("days", chosen.get("days").unwrap_or("7"));
    let (fields, figures) = (Fields { values: &values, problem: None }, &stats.figures);
    let ranges = [
        ("1", "Last 24 hours"),
        ("7", "Last 7 days"),
        ("30", "Last 30 days"),
        ("90", "Last 90 days"),
    ];
    let controls = html! {
        (filters::webhook(visit, &fields)?)
        (fields.choice("days", "Period", ranges.map(|(days, name)| (days.into(), name.into())), ""))
    };
    let attempts = chosen.without(&["days"]).with("from", stats.from);
    let rows = stats.series.iter().rev().filter(|it| it.figures.total > 0).map(|it| {
        let figures = &it.figures;
        let cells = vec![
            time(it.start),
            plain(number(figures.total)),
            plain(rate(figures)),
            plain(millis(figures.p50_duration_ms)),
            plain(millis(figures.p95_duration_ms)),
        ];
        (false, cells)
    });
    let attempts_with = |label: &str| attempts.clone().with("error_label", label).link("history");
    let average = millis(figures.avg_duration_ms.map(|it| it.round() as u32));
    let [p50, p95, p99] =
        [figures.p50_duration_ms, figures.p95_duration_ms, figures.p99_duration_ms].map(millis);
    let failed = format!("{} failed", number(figures.failed));
    let hint = html! { p { "Choose a longer period, or publish an event and come back." } };
    let content = html! {
        (filters::bar(visit, controls))
        div #statistics.stack data-live {
            div.tiles {
                (tile("Total attempts", number(figures.total), &failed))
                (tile("Success rate", rate(figures), "Tests are left out"))
                (tile("Average response time", average, &format!("P50 {p50}")))
                (tile("P95 response time", p95, &format!("P99 {p99}")))
            }
            (findings(visit, &stats.findings))
            @if figures.total == 0 { (empty("No attempts in this period", hint)) } @else {
                div.pair { (charts::attempts(&stats.series)) (charts::latency(&stats.series)) }
                (charts::labels(&stats, attempts_with))
                details {
                    summary { "Show the charts as a table" }
                    (table(&["From", "Attempts", "Success rate", "P50", "P95"], rows))
                }
            }
        }
    };
    Ok(layout::page(visit, "Statistics", html! {}, content))
}
