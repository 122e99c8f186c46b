//! The report's HTML. The templates escape every name, and the page may neither run a script nor fetch
//! anything.

use std::cmp::Reverse;

use attick_bench::{Pace, three_digits};
use horrorshow::helper::doctype;
use horrorshow::{Raw, RenderOnce, Template, owned_html};
use indicatif::HumanCount;
use plotters::style::RGBColor;

use super::figures::{self, LATENCY_LINES};
use super::timeline::Timeline;
use super::traces::{MAX_OUTPUTS, Traces};
use crate::printable::printable;
use crate::summary::Summary;

const SYMBOLS_SHOWN: usize = 8;
const FEEDS_NAMED: usize = 3;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(summary: &Summary, timeline: &Timeline, traces: &Traces) -> anyhow::Result<String> {
    let feeds = printable(&feed_names(summary)).into_owned();
    let latency = latency(summary, timeline)?;
    let predictions = predictions(summary, traces)?;
    let page = owned_html! {
        : doctype::HTML;
        html(lang="en") {
            head {
                meta(charset="utf-8");
                meta(http-equiv="Content-Security-Policy", content=POLICY);
                meta(name="viewport", content="width=device-width, initial-scale=1");
                title : format!("attick replay of {feeds}");
                style : Raw(include_str!("style.css"));
            }
            body {
                header {
                    h1 { b : "attick"; : format!(" replay of {feeds}"); }
                    p : settings(summary);
                }
                : headline(summary);
                : latency;
                : predictions;
                : counts(summary);
                : input(summary);
            }
        }
    };
    Ok(page.into_string()?)
}

/// Without their folders, since a report gets passed around.
fn feed_names(summary: &Summary) -> String {
    let named = summary.feeds.iter().take(FEEDS_NAMED).map(|path| match path.to_str() {
        Some("-") => "standard input".into(),
        _ => path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(),
    });
    match (summary.feeds.len(), named.collect::<Vec<_>>().join(", ")) {
        (0, _) => "the simulator".into(),
        (..=FEEDS_NAMED, names) => names,
        (count, names) => format!("{names} and {} more", count - FEEDS_NAMED),
    }
}

fn settings(summary: &Summary) -> String {
    let Summary { model, options, pace, batch, .. } = summary;
    let parts = [
        Some(format!("Model {:016x} on {}", model.version(), options.device)),
        (options.threads > 1).then(|| format!("{} threads", options.threads)),
        options.half.then(|| "half precision".into()),
        options.int8.then(|| "matrices in 8 bits".into()),
        Some(match pace {
            Pace::Max => "as fast as it goes".into(),
            Pace::Recorded(1.0) => "at the recorded pace".into(),
            Pace::Recorded(speed) => format!("at {speed} times the recorded pace"),
        }),
        (*batch > 1).then(|| format!("up to {batch} ticks a batch")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn grouped(count: u64) -> String {
    HumanCount(count).to_string()
}

fn headline(summary: &Summary) -> impl RenderOnce {
    let latency = |quantile| three_digits(summary.timing.latencies.quantile_ns(quantile));
    let figures = [
        ("ticks", grouped(summary.counters.all_ticks())),
        ("ticks a second", grouped(summary.ticks_per_second().round() as u64)),
        ("p50", latency(0.5)),
        ("p99", latency(0.99)),
        ("p99.9", latency(0.999)),
        ("max", latency(1.0)),
    ];
    owned_html! { dl { @ for (name, value) in figures { div { dt : name; dd : value; } } } }
}

fn latency(summary: &Summary, timeline: &Timeline) -> anyhow::Result<impl RenderOnce> {
    let percentiles = figures::percentiles(&summary.timing.latencies)?;
    let over_time = figures::over_time(timeline)?;
    let notes = summary.timing.notes();
    Ok(owned_html! {
        section(class="narrow") {
            h2 : "Latency by percentile";
            p : format!("From the {} to the prediction's consumer.", summary.measured_from());
            : Raw(percentiles);
            @ for (name, note) in notes { p { b : name; : format!(" {note}"); } }
        }
        section(class="wide") {
            h2 : "Latency and tick rate over time";
            p {
                @ for (name, _, RGBColor(red, green, blue)) in LATENCY_LINES.into_iter().rev() {
                    span(class="key", style=format!("--colour: rgb({red} {green} {blue})")) : name;
                }
                : format!("in each {} of the replay.", three_digits(timeline.bin_ns));
            }
            : Raw(over_time.concat());
        }
    })
}

fn predictions(summary: &Summary, traces: &Traces) -> anyhow::Result<impl RenderOnce> {
    let mut busiest: Vec<_> = summary.symbols.iter().zip(&traces.all).collect();
    busiest.retain(|(_, trace)| trace.ticks > 0);
    busiest.sort_by_key(|(_, trace)| Reverse(trace.ticks));
    let symbols = busiest.len();
    let outputs = summary.model.output_names();
    let shown = busiest.into_iter().take(SYMBOLS_SHOWN);
    let shown = shown.map(|(name, trace)| Ok((name, trace, figures::trace(trace, outputs)?)));
    let shown = shown.collect::<anyhow::Result<Vec<_>>>()?;
    Ok(owned_html! {
        section(class="tabs") {
            h2 : "Mid price and predictions";
            @ for (at, (name, trace, panels)) in shown.into_iter().enumerate() {
                label { input(type="radio", name="symbol", checked?=at == 0); : &*printable(name); }
                div {
                    p {
                        : format!("{} ticks, evenly spaced. ", grouped(trace.ticks));
                        @ if trace.ticks_per_point() > 1 {
                            : format!("A line is the mean of each {}, ", grouped(trace.ticks_per_point()));
                            : "and its band their range. ";
                        }
                        @ if symbols > SYMBOLS_SHOWN {
                            : format!("Of {symbols} symbols, the busiest are shown. ");
                        }
                        @ if outputs.len() > MAX_OUTPUTS {
                            : format!("Of {} outputs, the first are shown.", outputs.len());
                        }
                    }
                    @ for (title, panel) in panels { h3 : title; : Raw(panel); }
                }
            }
        }
    })
}

fn counts(summary: &Summary) -> impl RenderOnce {
    let percent = |count: u64| 100.0 * count as f64 / summary.counters.all_ticks() as f64;
    let mut anomalies = summary.counters.anomalies.named().to_vec();
    anomalies.retain(|&(_, count)| count > 0);
    owned_html! {
        section(class="wide") {
            h2 : "Statuses";
            table {
                @ for (status, count) in summary.statuses() {
                    tr(class=if status.reaches_model() { "modelled" } else { "left-out" }) {
                        th : status.name();
                        td : grouped(count);
                        td : format!("{:.2}%", percent(count));
                        td(class="bar") { i(style=format!("width: {:.1}%", percent(count))) {} }
                    }
                }
            }
        }
        section(class="narrow") {
            h2 : "Anomalies in the feed";
            @ if anomalies.is_empty() { p : "None."; }
            table { @ for (name, count) in anomalies { tr { th : name; td : grouped(count); } } }
        }
    }
}

fn input(summary: &Summary) -> impl RenderOnce {
    let lines = summary.account.lines();
    owned_html! {
        @ if !lines.is_empty() {
            section {
                h2 : "How the input was read";
                ul { @ for line in lines { li : line; } }
            }
        }
    }
}
