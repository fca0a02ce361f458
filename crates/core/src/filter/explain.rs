//! Says why a filter failed, and how to correct it. The library's messages are not used, because
//! they quote values, which would outlive the erasure of their event.

use cel::{
    ExecutionError,
    common::{
        types::{CelOptional, Kind},
        value::Val,
    },
};

use super::path::Step;

const NULL: &str = "null";

pub(super) fn json_type(value: &dyn Val) -> &'static str {
    match value.get_type().kind() {
        Kind::NullType => NULL,
        Kind::Boolean => "a boolean",
        Kind::Int | Kind::UInt => "a whole number",
        Kind::Double => "a decimal number",
        Kind::String => "a string",
        Kind::List => "an array",
        Kind::Map => "an object",
        _ if value.downcast_ref::<CelOptional>().is_some() => "an optional",
        _ => "of another type",
    }
}

pub(super) fn missing(parent: &str, step: &Step) -> String {
    let key = step.literal();
    let (what, guard) = match (step.identifier(), step.name()) {
        (Some(name), _) => (format!("field {name}"), format!("has({parent}.{name})")),
        (None, Some(_)) => (format!("field {key}"), format!("{key} in {parent}")),
        (None, None) => (format!("item {parent}[{key}]"), format!("size({parent}) > {key}")),
    };
    format!("the event has no {what}; test for it first with {guard}")
}

pub(super) fn wrong_type(field: &str, value: &dyn Val, wanted: &str) -> String {
    match json_type(value) {
        NULL => null(field),
        found => format!("{field} is {found}, not {wanted}; test it first with type({field})"),
    }
}

fn null(field: &str) -> String {
    format!("{field} is null; test for that first with {field} != null")
}

/// `fields` are the names and JSON types of what the failed operation read.
pub(super) fn failed_operation(error: &ExecutionError, fields: &[(String, &str)]) -> String {
    use ExecutionError::*;
    let (fault, fix) = match (error, fields.iter().find(|(_, found)| *found == NULL)) {
        (Interrupted, _) => {
            ("the filter takes too much work on this event", "make it read or loop over less")
        }
        (NoSuchKey(_), _) => {
            ("the event has no field of a name that was looked up", "test for it first with in")
        }
        (IndexOutOfBounds(_), _) => ("a list is shorter than an index", "test its size() first"),
        (DivisionByZero(_) | RemainderByZero(_) | Overflow(..), _) => {
            ("a calculation overflows or divides by zero", "test its numbers first")
        }
        (_, Some((field, _))) => return null(field),
        (FunctionError { .. }, _) => ("a function cannot use its value", "test the value first"),
        _ => (
            "an operation does not apply to the types of its values",
            "test them first with type(), or convert them with int(), double() or string()",
        ),
    };
    let fields: Vec<_> = fields.iter().map(|(name, found)| format!("{name} is {found}")).collect();
    match fields.is_empty() {
        true => format!("{fault}; {fix}"),
        false => format!("{fault} ({}); {fix}", fields.join(", ")),
    }
}
