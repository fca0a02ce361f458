//! Shows JSON laid out for reading. It is never parsed into values, so numbers, escapes and the
//! order of keys stay as they were sent.

use maud::{Markup, html};
use surehook_engine::AttemptView;

use super::widgets::copy_button;

/// The copy button still gives all of it.
const SHOWN_BYTES: usize = 32 << 10;

/// Valid JSON, or the start of it, as strings, punctuation and bare words.
fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        json = json.trim_ascii_start();
        let mut is_escaped = false;
        let closes_string = |c: char| {
            let closes = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        };
        let length = match json.chars().next()? {
            '"' => json[1..].find(closes_string).map(|end| end + 2),
            '{' | '}' | '[' | ']' | ',' | ':' => Some(1),
            _ => json.find(|c: char| c.is_ascii_whitespace() || ",]}".contains(c)),
        };
        let token;
        (token, json) = json.split_at(length.unwrap_or(json.len()));
        Some(token)
    })
}

/// Each token, with the white space before it and its class.
fn laid_out(json: &str) -> Vec<(String, &'static str, &str)> {
    let tokens: Vec<_> = tokens(json).collect();
    let (mut depth, mut previous) = (0_usize, "");
    let lay_out = |(index, token): (usize, &&'_ str)| {
        let (follows_opening, closes) =
            (matches!(previous, "{" | "["), matches!(*token, "}" | "]"));
        depth = depth + usize::from(follows_opening) - usize::from(closes);
        let space = match previous {
            ":" => " ".into(),
            _ if previous == "," || follows_opening != closes => {
                format!("\n{}", "  ".repeat(depth.min(20)))
            }
            _ => String::new(),
        };
        let class = match token.as_bytes()[0] {
            b'"' if tokens.get(index + 1) == Some(&":") => "key",
            b'"' => "string",
            first if first == b'-' || first.is_ascii_alphanumeric() => "literal",
            _ => "",
        };
        previous = tokens[index];
        (space, class, tokens[index])
    };
    tokens.iter().enumerate().map(lay_out).collect()
}

pub fn json(json: &str) -> Markup {
    let shown = &json[..json.floor_char_boundary(SHOWN_BYTES)];
    html! {
        pre.payload tabindex="0" {
            @for (space, class, token) in laid_out(shown) {
                (space)
                @if class.is_empty() { (token) } @else {
                    span class=(class) { (token) }
                }
            }
            @if shown.len() < json.len() { "\n… and " (json.len() - shown.len()) " more bytes" }
        }
    }
}

/// The request as a shell command. Its secrets are masked, and its signature ages.
fn curl(attempt: &AttemptView, payload: &str) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let headers = attempt.request_headers.iter().flatten();
    let headers: String = headers
        .map(|(name, value)| format!("  -H {} \\\n", quoted(&format!("{name}: {value}"))))
        .collect();
    format!("curl --globoff {} \\\n{headers}  --data-raw {}", quoted(&attempt.url), quoted(payload))
}

/// The payload and headers of an attempt that has been read in full.
pub fn request(attempt: &AttemptView) -> Markup {
    let headers = [
        ("Request headers", &attempt.request_headers),
        ("Response headers", &attempt.response_headers),
    ];
    html! {
        @if let Some(payload) = attempt.payload.as_ref().map(|it| it.as_str()) {
            div.heading {
                h3 { "Payload" }
                div.actions {
                    (copy_button("Copy", payload))
                    (copy_button("Copy as curl", &curl(attempt, payload)))
                }
            }
            (json(payload))
        } @else {
            p.muted { "The payload has been erased." }
        }
        @for (title, headers) in headers {
            @if let Some(headers) = headers.as_ref().filter(|it| !it.is_empty()) {
                details {
                    summary { (title) }
                    pre {
                        @for (name, value) in headers { (name) ": " (value) "\n" }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LEAF: &str = r#"-?[1-9](\.50)?|null|"([a\[\]{},:é]|\\\\|\\"){0,4}""#;

    proptest! {
        #[test]
        fn any_json_cut_anywhere_is_shown_whole(
            json in LEAF.prop_recursive(4, 20, 3, |inner| {
                let items = prop::collection::vec(inner.clone(), 0..3);
                prop_oneof![
                    items.prop_map(|items| format!("[{}]", items.join(","))),
                    inner.prop_map(|value| format!(r#"{{"k":{value}}}"#)),
                ]
            }),
        ) {
            for (end, _) in json.char_indices().chain([(json.len(), ' ')]) {
                let shown: String = laid_out(&json[..end]).iter().map(|it| it.2).collect();
                prop_assert_eq!(shown, &json[..end]);
            }
        }
    }

    #[test]
    fn laying_out_changes_only_white_space() {
        let json = r#"{"z":1.10, "a":[ ],"s":"x\\\",{ \\","a":[-0,1e999,{"é":null}]}"#;
        let text: String =
            laid_out(json).iter().flat_map(|(space, _, token)| [space, *token]).collect();
        let expected = r#"{
  "z": 1.10,
  "a": [],
  "s": "x\\\",{ \\",
  "a": [
    -0,
    1e999,
    {
      "é": null
    }
  ]
}"#;
        assert_eq!(text, expected);
    }
}
