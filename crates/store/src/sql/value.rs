//! How the model's types go into and come out of columns.

use std::borrow::Cow;

use surehook_core::{
    access::{KeyHash, Role},
    attempt::Trigger,
    audit::AuditAction,
    delivery::{DeliveryState, FailureReason},
    diagnosis::{Cause, ErrorLabel},
    event::{BodyFormat, EventName, Fingerprint},
    id::*,
    summary::Hour,
    text::Line,
    time::Timestamp,
    webhook::Skip,
};
use uuid::Uuid;

use crate::{Error, Result};

/// A null keeps its type, which PostgreSQL needs.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<Cow<'a, [u8]>>),
    List(Vec<i64>),
    TextList(Vec<&'a str>),
}

impl Value<'_> {
    pub fn list(items: impl IntoIterator<Item = i64>) -> Self {
        Self::List(items.into_iter().collect())
    }
}

pub trait Column<'a>: Sized {
    fn value(this: Option<Self>) -> Value<'a>;

    fn into_value(self) -> Value<'a> {
        Self::value(Some(self))
    }
}

impl<'a, T: Column<'a>> Column<'a> for Option<T> {
    fn value(this: Option<Self>) -> Value<'a> {
        T::value(this.flatten())
    }
}

/// One row, as a database gives it.
pub trait Cells {
    fn int(&self, index: usize) -> Result<Option<i64>>;
    fn text(&self, index: usize) -> Result<Option<&str>>;
    fn blob(&self, index: usize) -> Result<Option<&[u8]>>;
}

pub trait FromCell: Sized {
    fn read(cells: &dyn Cells, index: usize) -> Result<Option<Self>>;
}

/// Reads a row's columns from left to right.
pub struct Row<'a> {
    cells: &'a dyn Cells,
    next: usize,
}

impl<'a> Row<'a> {
    pub fn new(cells: &'a dyn Cells) -> Self {
        Self { cells, next: 0 }
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        self.maybe()?.ok_or_else(|| Error::fault(format!("column {} is null", self.next)))
    }

    pub fn maybe<T: FromCell>(&mut self) -> Result<Option<T>> {
        self.next += 1;
        T::read(self.cells, self.next - 1)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_slice(&self.take::<Vec<u8>>()?).map_err(Error::fault)
    }

    /// Text that is kept as bytes.
    pub fn maybe_text_bytes(&mut self) -> Result<Option<String>> {
        self.maybe()?.map(String::from_utf8).transpose().map_err(Error::fault)
    }
}

macro_rules! columns {
    (
        $variant:ident, $cell:ident,
        |$this:ident| $store:expr,
        |$raw:ident| $load:expr,
        $($stored:ty => $loaded:ty),+
    ) => {$(
        impl<'a> Column<'a> for $stored {
            fn value(this: Option<Self>) -> Value<'a> {
                Value::$variant(this.map(|$this| $store))
            }
        }

        impl FromCell for $loaded {
            fn read(cells: &dyn Cells, index: usize) -> Result<Option<Self>> {
                cells.$cell(index)?.map(|$raw| $load).transpose()
            }
        }
    )+};
}

macro_rules! numbers {
    ($($name:ty),+) => {
        columns!(
            Int, int,
            |it| it as i64,
            |raw| (raw as i128).try_into().map_err(Error::fault),
            $($name => $name),+
        );
    };
}

macro_rules! wrapped_numbers {
    ($($name:ty),+) => { columns!(Int, int, |it| it.0, |raw| Ok(Self(raw)), $($name => $name),+); };
}

macro_rules! words {
    ($($name:ty),+) => {
        columns!(
            Text, text,
            |it| it.as_str(),
            |raw| raw.parse().map_err(Error::fault),
            $($name => $name),+
        );
    };
}

macro_rules! texts {
    ($($name:ty),+) => {
        columns!(
            Text, text,
            |it| it.as_str(),
            |raw| raw.parse().map_err(Error::fault),
            $(&'a $name => $name),+
        );
    };
}

macro_rules! uuids {
    ($($name:ty),+) => {
        columns!(
            Blob, blob,
            |it| Cow::Borrowed(&it.0.as_bytes()[..]),
            |raw| Uuid::from_slice(raw).map(Self).map_err(Error::fault),
            $(&'a $name => $name),+
        );
    };
}

numbers!(i64, u32, u16, usize);
wrapped_numbers!(
    Timestamp,
    Hour,
    SpaceSeq,
    WebhookSeq,
    KeySeq,
    EventSeq,
    DeliverySeq,
    ReplaySeq,
    EventTypeSeq
);
words!(
    Role,
    Trigger,
    DeliveryState,
    FailureReason,
    Cause,
    ErrorLabel,
    BodyFormat,
    Skip,
    AuditAction
);
texts!(SpaceId, WebhookId, EventId, EventName, Line);
uuids!(EventUuid, DeliveryId, AttemptId, KeyId, BulkId);
columns!(Int, int, |it| it.into(), |raw| Ok(raw != 0), bool => bool);
columns!(Text, text, |it| it, |raw| Ok(raw.into()), &'a str => String);
columns!(Blob, blob, |it| it.into(), |raw| Ok(raw.into()), &'a [u8] => Vec<u8>);
columns!(
    Blob, blob,
    |it| Cow::Borrowed(&it.0[..]),
    |raw| raw.try_into().map(Self).map_err(Error::fault),
    &'a KeyHash => KeyHash, &'a Fingerprint => Fingerprint
);

impl<'a> Column<'a> for Vec<u8> {
    fn value(this: Option<Self>) -> Value<'a> {
        Value::Blob(this.map(Cow::Owned))
    }
}
