//! The log as CSV, streamed a page at a time.

use std::io;

use axum::{body::Body, http::header, response::IntoResponse};
use futures_util::{StreamExt, stream};
use surehook_core::query::{Page as Rows, Paging};
use surehook_engine::{AttemptQuery, AttemptView};

use super::{Page, filters};
use crate::{dashboard::visit::Visit, problem::Problem};

/// The mark at the start tells spreadsheets that it is UTF-8.
const HEADING: &str = "\u{feff}id,sent_at,space,webhook,delivery,event,event_name,object_id,number,\
                       trigger,url,status_code,duration_ms,error_label,cause,detail,response\n";

/// Few, as a client that reads nothing leaves a page in memory.
const PAGE_ROWS: usize = 200;

pub async fn history(visit: &Visit) -> Page {
    let (chosen, visit) = (filters::chosen::<AttemptQuery>(visit).await?, visit.clone());
    let read = move |cursor| {
        let (visit, chosen) = (visit.clone(), chosen.clone());
        async move {
            let paging = Paging { cursor, ..Paging::first(PAGE_ROWS) };
            Ok::<_, Problem>(visit.engine.attempts(&visit.caller, chosen.typed()?, paging).await?)
        }
    };
    // The first page is read now, so that a bad filter gets an error and not an empty file.
    let Rows { items, next_cursor } = read(None).await?;
    let rest = stream::try_unfold(next_cursor, move |cursor| {
        let page = cursor.map(|cursor| read(Some(cursor)));
        async move {
            let Some(page) = page else { return Ok(None) };
            let page = page.await.map_err(|problem| io::Error::other(problem.detail))?;
            io::Result::Ok(Some((lines(&page.items)?, page.next_cursor)))
        }
    });
    let body = Body::from_stream(stream::iter([Ok(HEADING.into()), lines(&items)]).chain(rest));
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"history.csv\""),
    ];
    Ok((headers, body).into_response())
}

fn lines(attempts: &[AttemptView]) -> io::Result<Vec<u8>> {
    fn maybe(value: &Option<impl ToString>) -> String {
        value.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    // Quoted throughout, for spreadsheets that would split at a semicolon.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for it in attempts {
        let cells = [
            it.id.to_string(),
            it.sent_at.to_string(),
            it.space.to_string(),
            it.webhook.to_string(),
            maybe(&it.delivery),
            maybe(&it.event),
            maybe(&it.event_name),
            maybe(&it.object_id),
            it.number.to_string(),
            it.trigger.to_string(),
            it.url.clone(),
            maybe(&it.status_code),
            it.duration_ms.to_string(),
            it.error_label.to_string(),
            maybe(&it.cause),
            maybe(&it.detail),
            maybe(&it.response),
        ];
        writer.write_record(cells.map(as_text))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(cell: String) -> String {
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    if start.starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}
