//! Charts, as SVG that stretches to fit, with their labels in HTML so that those do not.

use maud::{Markup, html};
use surehook_engine::{Figures, Point, Statistics};

use super::widgets::{label, millis, number, rate, time};

/// A round number that is at least `largest`, and has a round half.
fn ceiling(largest: u64) -> u64 {
    let tens = (0..19).map(|power| 10_u64.pow(power));
    tens.flat_map(|ten| [2, 4, 6, 8, 10, 12, 16].map(|step| step * ten))
        .find(|top| *top >= largest)
        .unwrap_or(largest)
}

/// `plot` is drawn one unit wide for each point, and a hundred high.
fn frame(
    title: &str,
    legend: &[(&str, &str)],
    series: &[Point],
    top: u64,
    tip: fn(&Figures) -> String,
    plot: Markup,
) -> Markup {
    let ticks = [0, series.len() / 2, series.len().saturating_sub(1)];
    html! {
        figure.card.chart {
            figcaption {
                h2 { (title) }
                span.legend {
                    @for (class, name) in legend {
                        span class=(class) { (name) }
                    }
                }
            }
            div.axis aria-hidden="true" {
                @for value in [top, top / 2, 0] {
                    span { (number(value)) }
                }
            }
            svg viewBox={ "0 0 " (series.len()) " 100" }
                preserveAspectRatio="none"
                role="img"
                aria-label=(title)
            {
                @for y in [0, 50, 100] {
                    line.grid x1="0" x2=(series.len()) y1=(y) y2=(y) {}
                }
                (plot)
                @for (x, point) in series.iter().enumerate() {
                    rect
                        .hover
                        x=(x)
                        y="0"
                        width="1"
                        height="100"
                        data-time=(point.start)
                        data-tip=(tip(&point.figures)) {}
                }
            }
            div.ticks aria-hidden="true" {
                @for point in ticks.iter().filter_map(|x| series.get(*x)) {
                    span data-brief { (time(point.start)) }
                }
            }
        }
    }
}

pub fn attempts(series: &[Point]) -> Markup {
    let top = ceiling(series.iter().map(|it| it.figures.total).max().unwrap_or(0));
    // A single failure among thousands must still show.
    let height =
        |count: u64| if count == 0 { 0.0 } else { (count as f32 * 100.0 / top as f32).max(1.5) };
    let plot = html! {
        @for (x, Point { figures, .. }) in series.iter().enumerate().filter(|(_, it)| it.figures.total > 0) {
            @for (class, count) in [("success", figures.total), ("failed", figures.failed)] {
                rect
                    class=(class)
                    x=(x as f32 + 0.14)
                    width="0.72"
                    y=(100.0 - height(count))
                    height=(height(count)) {}
            }
        }
    };
    let tip = |it: &Figures| {
        format!(
            "{} succeeded\n{} failed\nSuccess rate {}",
            number(it.success),
            number(it.failed),
            rate(it)
        )
    };
    frame(
        "Attempts",
        &[("success", "Succeeded, above"), ("failed", "Failed, below")],
        series,
        top,
        tip,
        plot,
    )
}

pub fn latency(series: &[Point]) -> Markup {
    let top = ceiling(
        series.iter().filter_map(|it| it.figures.p99_duration_ms).max().unwrap_or(0).into(),
    );
    let line = |class: &str, value: fn(&Figures) -> Option<u32>| {
        // Each run of points starts with a short dash, so that a lone point shows too.
        let (mut path, mut is_joined) = (String::new(), false);
        for (x, point) in series.iter().enumerate() {
            let y = value(&point.figures).map(|millis| 100.0 - millis as f32 * 100.0 / top as f32);
            match (y, std::mem::replace(&mut is_joined, y.is_some())) {
                (Some(y), true) => path += &format!("L{x}.5 {y:.1}"),
                (Some(y), false) => path += &format!("M{x}.1 {y:.1}H{x}.5"),
                (None, _) => {}
            }
        }
        html! { path class=(class) d=(path) {} }
    };
    let plot = html! {
        (line("p99", |it| it.p99_duration_ms))
        (line("p95", |it| it.p95_duration_ms))
        (line("p50", |it| it.p50_duration_ms))
    };
    let tip = |it: &Figures| {
        format!(
            "P50 {}\nP95 {}\nP99 {}",
            millis(it.p50_duration_ms),
            millis(it.p95_duration_ms),
            millis(it.p99_duration_ms)
        )
    };
    frame(
        "Response time, ms",
        &[("p50", "P50"), ("p95", "P95"), ("p99", "P99")],
        series,
        top,
        tip,
        plot,
    )
}

/// `link` leads to the attempts with a label.
pub fn labels(stats: &Statistics, link: impl Fn(&str) -> String) -> Markup {
    html! {
        section.card.labels {
            h2 { "Attempts by label" }
            @for error in &stats.errors {
                a href=(link(error.label.as_str())) {
                    (label(error.label))
                    progress class=(error.label) max=(stats.figures.total) value=(error.count) {}
                    span { (number(error.count)) }
                }
            }
        }
    }
}
