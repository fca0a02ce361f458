use serde_json::json;

use super::*;
use crate::event::Event;

fn event(data: &str) -> Event {
    let json = format!(
        r#"{{"id": "e1", "name": "payment.completed", "api_version": "1", "object": null,
            "created_at": "2027-01-02T00:00:00Z", "data": {data}}}"#
    );
    serde_json::from_str(&json).unwrap()
}

fn verdict(source: &str, data: &str) -> Result<bool, String> {
    let filter: Filter = source.parse()?;
    filter.check().unwrap_or_else(|fault| panic!("{source}: {}", fault.reason));
    judge(&[filter], &event(data)).remove(0).map_err(|reason| reason.to_string())
}

/// About 1 MiB, half of it in 5,000 items.
fn large_data() -> String {
    let item = |n| json!({"sku": format!("sku-{n}"), "quantity": n, "title": "x".repeat(60)});
    let items: Vec<_> = (0..5000).map(item).collect();
    json!({"amount": 7, "order": {"state": "paid", "items": items}, "text": "a".repeat(500_000)})
        .to_string()
}

#[test]
fn a_filter_sees_the_whole_event() {
    let data = r#"{"amount": 100000, "fee": 1.5, "currency": "VND", "items": [{"sku": "a-1"}]}"#;
    for (source, expected) in [
        (r#"data.amount >= 100000 && data.currency == "VND""#, true),
        ("data.amount + 1 > 100001 || data.fee > 2", false),
        ("data.fee > 1 && data.amount == 100000.0", true),
        ("name.startsWith('payment.') && event.id == id && event.name == name", true),
        ("object.type == 'payment'", false),
        ("data.currency in ['USD', 'VND'] && !has(data.note)", true),
        (r"data.items.exists(item, item.sku.matches('^a-\\d+$'))", true),
        ("matches(data.currency, '(?i)^usd$')", false),
        ("data.?note.orValue('') == '' && type(data.amount) == int", true),
        ("data.?currency.optMap(it, it.matches('^V')).orValue(false)", true),
        (&["data.amount > 1"; 20].join(" && "), true),
    ] {
        assert_eq!(verdict(source, data), Ok(expected), "{source}");
    }
}

#[test]
fn a_failure_is_told_from_a_mismatch_and_quotes_no_data() {
    let many = json!({"card": "4242", "list": vec![1; 100]}).to_string();
    for (source, data, words) in [
        ("data.amount > 1", "{}", "no field amount"),
        ("data.card > 1", &many, "types"),
        ("data.card", &many, "not true or false"),
        ("data[data.card] == 1", &many, "no field"),
        ("data.list.all(a, data.list.all(b, true))", &many, "too much work"),
        (
            &format!("data.list.all(a, {})", ["data == data"; 25].join(" && ")),
            &json!({"list": vec![1; 900]}).to_string(),
            "too much work",
        ),
        ("data.a == 1", r#"{"a": 1e999}"#, "cannot be read"),
    ] {
        let reason = verdict(source, data).unwrap_err();
        assert!(reason.contains(words) && !reason.contains("4242"), "{source}: {reason}");
    }
}

#[test]
fn what_could_never_work_or_could_cost_without_bound_is_refused_when_saved() {
    for (source, words) in [
        ("data.amount >", "column"),
        ("data.amount = 5", "column"),
        ("amount > 5", "amount is unknown"),
        ("data.a.lower() == 'x'", "lower is not a function"),
        ("event.nmae == 'a'", "nmae is unknown"),
        ("data.amount + 1", "true or false"),
        ("'yes'", "true or false"),
        ("['x'].map(a, a + a).size() > 1", "map and filter"),
        ("data.a.matches(data.b)", "in quotes"),
        ("data.a.matches('(a{99}){99}')", "pattern"),
        (&(["data.a"; 12].join("+") + " == ''"), "+"),
        (&format!("{}true{}", "(".repeat(500), ")".repeat(500)), "column"),
        (&("!(".repeat(500) + "a"), "column"),
    ] {
        let reason = source.parse::<Filter>().unwrap().check().unwrap_err().reason;
        assert!(reason.contains(words), "{source}: {reason}");
    }
}

#[test]
fn an_error_names_the_field_and_a_guard_that_works() {
    let data = r#"{"amount": null, "card": "4242", "items": [{"sku": 1}], "user": {}}"#;
    let missing = |it| format!("the event has no {it}; test for it first with");
    let null = || "data.amount is null; test for that first with".to_owned();
    for (source, fault, guard) in [
        ("data.livemode == true", missing("field livemode"), "has(data.livemode)"),
        ("data.user.address.city == ''", missing("field address"), "has(data.user.address)"),
        ("data['a-b\\n'] == 1", missing(r#"field "a-b\n""#), r#""a-b\n" in data"#),
        ("data.items[1].sku == 1", missing("item data.items[1]"), "size(data.items) > 1"),
        ("data.amount > 5", null(), "data.amount != null"),
        ("data.amount > 5 && size(data.card) > 1", null(), "data.amount != null"),
        ("data.?amount.orValue(0) * 2 > 5", null(), "data.amount != null"),
        ("data.amount.value == 5", null(), "data.amount != null"),
        ("has(data.amount.value)", null(), "data.amount != null"),
        ("data.amount.exists(a, a == 1)", null(), "data.amount != null"),
        ("data.amount.matches('a')", null(), "data.amount != null"),
        ("!data.amount", null(), "data.amount != null"),
    ] {
        assert_eq!(verdict(source, data), Err(format!("{fault} {guard}")), "{source}");
        assert_eq!(verdict(&format!("{guard} && {source}"), data), Ok(false), "{source}");
    }
    for (source, words) in [
        ("data.items.all(i, i.price > 1)", "no field price; test for it first with has(i.price)"),
        (
            "data.items.all(i, i.sku > data.card)",
            "(i.sku is a whole number, data.card is a string)",
        ),
        ("data.card.last == 1", "data.card is a string, not an object"),
        ("data.user && true", "data.user is an object, not true or false"),
        (&format!("data.{} == 1", "a".repeat(900)), "the event has no field aaa"),
    ] {
        let reason = verdict(source, data).unwrap_err();
        assert!(reason.contains(words) && !reason.contains("4242"), "{source}: {reason}");
    }
    assert_eq!(verdict("type(data.card) == int && data.card > 1", data), Ok(false));
    assert_eq!(verdict("int(data.card) > 1", data), Ok(true));
}

#[test]
fn hooks_do_not_change_what_a_filter_means() {
    let data = json!({"a": {"b": [1, {"c": "x"}], "n": null}, "k": "a", "é\"": -1, "t": true});
    let whole = Filter::from_str("data == 1").unwrap();
    let data = data.to_string();
    let parsed = data::Needed::by(whole.program().unwrap().paths()).parse(&data).unwrap();
    let mut library = cel::Context::with_env(compile::ENVIRONMENT.clone());
    library.add_variable_as_val("data", parsed);
    let values = [
        "data",
        "data.a",
        "data.?a",
        "data.?z",
        "data.a.b",
        "data.a.n",
        "data.k",
        "data.t",
        "data[data.k]",
        "data[?data.k]",
        "data['é\"']",
        "[data.a, 1]",
        "{'b': data.a.b}",
        "(data.t ? data.a : 1)",
        "has(data.a.b)",
        "data.?a.orValue(1)",
        "[?data.?z, ?data.?k]",
    ];
    let uses = [
        "$ == null",
        "$.b[1].c == 'x'",
        "$.?b.hasValue()",
        "$.z.hasValue()",
        "has($.b)",
        "has($.z.y)",
        "$[0] == 1",
        "$[?5].hasValue()",
        "size($) == 2",
        "'b' in $",
        "$ < 0",
        "$ || true",
        "$ && true",
        "$.exists(x, x == 1 || x == 'b')",
        "$.all(x, x > 1)",
        "$.exists_one(x, x == 1)",
        "[$].all(data, has(data.b))",
        "$ + $ == 'aa'",
        "type($) == map",
        "$.optMap(x, x.b).hasValue()",
        "$.optFlatMap(x, x.?z).hasValue()",
    ];
    let mut compared = 0;
    for source in values.iter().flat_map(|value| uses.map(|it| it.replace('$', value))) {
        if Filter::from_str(&source).unwrap().check().is_ok() {
            let expression = compile::ENVIRONMENT.parser().parse(&source).unwrap();
            let found = verdict(&source, &data).ok().map(cel::Value::Bool);
            assert_eq!(found, library.resolve(&expression).ok(), "{source}");
            compared += 1;
        }
    }
    assert!(compared > 300, "{compared}");
}

#[test]
fn ordinary_filters_work_on_a_large_event() {
    let data = large_data();
    for source in [
        &["data.amount > 1 && data.order.state == 'paid'"; 10].join(" && "),
        &["data.?order.?state.orValue('') == 'paid'"; 20].join(" && "),
        &["data.order != null && size(data.order.items) > 1"; 15].join(" && "),
        "data.order.items.exists(i, i.sku == 'a' || i.sku == 'sku-4999')",
        "data.order.items.all(i, i.quantity >= 0 && data.amount == 7)",
        "data.?order.?items.orValue([]).exists(i, i.sku.matches('^sku-4999$'))",
        "'state' in data.order && data.order.items[9].quantity == 9",
        "!data.text.contains('b') && data.text.startsWith('a')",
    ] {
        assert_eq!(verdict(source, &data), Ok(true), "{source}");
    }
}

#[test]
fn each_kind_of_repeated_work_is_stopped() {
    let data = large_data();
    let many = |part: &str, separator: &str| vec![part; 900 / (part.len() + 4)].join(separator);
    let each_turn = |test: &str| format!("data.order.items.all(i, {test})");
    for source in [
        format!("[{}].all(x, x == x && x == x)", many("data", ",")),
        format!("[data].all(x, {})", many("x == x", "&&")),
        many("data == data", "&&"),
        many("size({1: data}) > 0", "&&"),
        many("data.?order.hasValue()", "&&"),
        many("data[?string('order')].hasValue()", "&&"),
        many("[true ? data : 1] != []", "&&"),
        many("size(bytes(data.text)) > 0", "&&"),
        many("1 < data", "||"),
        many("data.order.items[0.5]", "||"),
        format!("size({}) > 0", ["data.order.items"; 9].join("+")),
        each_turn("!data.text.contains('b')"),
        each_turn("size(data.text) > 0"),
        each_turn("!(1 in data.order.items)"),
        each_turn("!(data.text in data)"),
        each_turn("data.order.items.all(j, true)"),
        each_turn("data[string('order')] != null"),
        each_turn(&many("i.missing", "||")),
        each_turn(&many("1 < 2", "&&")),
        "data.text.matches('a{1,100}b')".into(),
        "data.order.items.exists(i, i.title.matches('x{1,100}b'))".into(),
    ] {
        let reason = verdict(&source, &data).expect_err(&source);
        assert!(reason.contains("too much work"), "{source}: {reason}");
    }
}

#[test]
fn a_loop_gets_through_a_thousand_items_of_a_small_event() {
    let items: Vec<_> = (0..1000).map(|n| json!({"sku": n.to_string()})).collect();
    let source = "data.items.exists(i, i.sku == 'a' || i.sku == 'b')";
    assert_eq!(verdict(source, &json!({"items": items}).to_string()), Ok(false));
}

#[test]
fn the_longest_chains_fit_the_stack() {
    for link in ["*1", "*id", ".a", "[0]", "[id]", ".size()", "==id", "||id"] {
        for length in [8, 16, 28, 30, 1000 / link.len()] {
            let filter = Filter::from_str(&format!("data{} == 1", link.repeat(length))).unwrap();
            assert_ne!(judge(&[filter], &event("2")), [Ok(true)]);
        }
    }
}

#[test]
fn only_what_a_filter_mentions_is_parsed() {
    let event = event(r#"{"a": {"b": 1, "bad": 1e999}, "list": [1e999], "\u0063": 1, "c": 2}"#);
    let sources =
        ["data.a.b == 1", "size(data.a) == 2", "has(data.list) && data.c == 2", "id != ''"];
    let verdicts = judge(&sources.map(|it| it.parse().unwrap()), &event);
    let verdicts: Vec<_> = verdicts.into_iter().map(Result::ok).collect();
    assert_eq!(verdicts, [Some(true), None, Some(true), Some(true)]);
}

#[test]
fn many_filters_on_one_event_share_a_limit_and_a_cheap_one_is_never_starved() {
    let (costly, cheap) = ("data.list.all(it, it == 1)".parse().unwrap(), "data.a == 1".parse());
    let filters: Vec<_> = std::iter::repeat_n(costly, 99).chain(cheap).collect();
    let verdicts = judge(&filters, &event(&json!({"a": 1, "list": vec![1; 900]}).to_string()));
    let finished = verdicts[..99].iter().take_while(|it| **it == Ok(true)).count();
    assert!((4..30).contains(&finished), "{finished}");
    assert!(verdicts[98].as_ref().is_err_and(|why| why.as_str().contains("together")));
    assert_eq!(verdicts[99], Ok(true));
}
