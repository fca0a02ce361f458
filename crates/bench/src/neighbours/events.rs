//! What the noisy side publishes.

use serde_json::{Value, json};

use super::{caller::Call, scene::NOISY};

pub fn one(space: &str, data: Value) -> Call {
    Call::post(&format!("events?space={space}"), json!({"name": "noise", "data": data}))
}

/// A batch for the noisy space, of events with these fields.
pub fn batch(events: impl IntoIterator<Item = Value>) -> Call {
    let mut events = Vec::from_iter(events);
    events.iter_mut().for_each(|event| event["name"] = "noise".into());
    Call::post(&format!("events/batch?space={NOISY}"), json!({"events": events}))
}

pub fn tiny_batch(count: usize) -> Call {
    batch(vec![json!({"data": 1}); count])
}

/// Random, so that it stays large when compressed.
pub fn text(bytes: usize) -> Value {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect::<String>().into()
}

/// An order of about this size. Its many small fields take far more memory when parsed.
pub fn order(bytes: usize) -> Value {
    let item = || {
        json!({
            "sku": text(8),
            "quantity": fastrand::u8(1..10),
            "price": {"amount": fastrand::u16(1000..10_000), "currency": "EUR"},
            "taxable": true,
            "tags": ["book", "sale"],
        })
    };
    let items = std::iter::repeat_with(item).take(bytes / (item().to_string().len() + 1));
    json!({"amount": 1200, "items": Vec::from_iter(items)})
}
