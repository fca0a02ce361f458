//! Our own parsers, on damaged copies of good input. None may panic, and whatever is accepted must
//! be stored in a form that reads back the same. `PROPTEST_CASES` makes the run longer.

use std::{fmt::Display, str::FromStr, sync::LazyLock};

use proptest::{prelude::*, sample::Index};
use surehook_core::{
    event::{BodyFormat, Event},
    filter::{Filter, judge},
    query::Cursor,
    signature::{KeyKind, SigningKey, Template},
    target::Target,
    telegram::MessageTemplate,
    time::{Span, Timestamp},
};

const PIECES: &str = r#"[{}()\[\]"'\\.,:%@?&=+*/ \x00\né💳]|-1|9{20}|\{body\}|\\u|\PC"#;

fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), 0..3_usize, prop::option::of(PIECES)), 0..4);
    (prop::sample::select(samples), edits).prop_map(|(sample, edits)| {
        let mut text: Vec<_> = sample.chars().collect();
        for (place, length, piece) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + length), piece.unwrap_or_default().chars());
        }
        text.into_iter().collect()
    })
}

fn reads_back<T: FromStr + Display>(text: &str) -> Option<T> {
    let parsed = text.parse::<T>().ok()?;
    let stored = parsed.to_string();
    assert_eq!(stored.parse::<T>().ok().map(|it| it.to_string()), Some(stored));
    Some(parsed)
}

fn event(data: &str) -> Option<Event> {
    let start =
        r#""id": "e", "name": "a", "api_version": "1", "created_at": "2027-01-02T00:00:00Z""#;
    serde_json::from_str(&format!(r#"{{{start}, "data": {data}}}"#)).ok()
}

const DATA: &[&str] =
    &[r#"{"amount": 12, "items": [{"sku": "a\"[1"}], "fee": 1e9}"#, "[[1.10], null]"];

/// A key in each form: the last two are Ed25519 in PKCS #8, and P-256 in SEC 1.
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let pem = |start: &str, end: &str| {
        let der = hex::decode([start, &"07".repeat(32), end].concat()).unwrap();
        &*pem::encode(&pem::Pem::new("PRIVATE KEY", der)).leak()
    };
    vec![
        "whsec_BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH",
        "whsk_BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc=",
        pem("302e020100300506032b657004220420", ""),
        pem("30310201010420", "a00a06082a8648ce3d030107"),
    ]
});

proptest! {
    #[test]
    fn times(text in damaged(&["2027-01-02T03:04:05.678+07:00", "2027-01-02 03:04Z", "9999-12-30", "1h 30m", "90s"])) {
        reads_back::<Timestamp>(&text);
        reads_back::<Span>(&text);
    }

    #[test]
    fn cursors(text in damaged(&["c000000000100", "c000000000001-2a"])) {
        reads_back::<Cursor>(&text);
    }

    #[test]
    fn urls(text in damaged(&["https://u:p%40@bücher.test:8443/a/../b?x=1&y#z", "http://[::1]/?t=", "https://a.test/key/b/123456/c%2F/***/"])) {
        if let Some(url) = reads_back::<Target>(&text) {
            prop_assert!(!url.path_and_query().contains([' ', '\r', '\n', '\0']));
            prop_assert_eq!(url.masked().unmasked_from(&url).to_string(), url.to_string());
        }
    }

    #[test]
    fn templates(text in damaged(&["t={timestamp},v1={signature}", "{id}.{body}", "{{name}}: {data.a.b}\r\n{time}"])) {
        reads_back::<Template>(&text);
        reads_back::<MessageTemplate>(&text);
    }

    #[test]
    fn keys(text in damaged(&KEYS), kind in prop::sample::select(KeyKind::ALL)) {
        if let Ok(key) = SigningKey::parse(kind, text.into()) {
            let stored = serde_json::to_string(&key).unwrap();
            let read: SigningKey = serde_json::from_str(&stored).unwrap();
            prop_assert_eq!((read.secret(), read.public_key()), (key.secret(), key.public_key()));
        }
    }

    #[test]
    fn data(text in damaged(DATA)) {
        if let Some(event) = event(&text) {
            prop_assert!(event.body(BodyFormat::Envelope).contains(event.data.as_str()));
        }
    }

    #[test]
    fn filters(
        text in damaged(&[
            "data.amount * 2 / 1 % 5 >= -1 && name.startsWith('a')",
            r"data.items.exists(it, it.sku.matches('^a\\d+')) || data[0][0] in [1.1, 2u]",
            "data.?items[?0].sku.orValue('') + data['a\\n'] == data[id]",
            "has(data.fee) ? int(data.fee) > size(id) : {'a': true}['a']",
        ]),
        data in damaged(DATA),
    ) {
        if let Some((filter, event)) = reads_back::<Filter>(&text).zip(event(&data)) {
            prop_assert_eq!(judge(&[filter], &event).len(), 1);
        }
    }
}
