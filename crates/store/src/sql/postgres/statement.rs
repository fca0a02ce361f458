//! A statement in PostgreSQL's dialect that owns its parameters, so that it can wait to be sent.

use tokio_postgres::{
    Client, Row,
    types::{ToSql, Type},
};

use crate::{
    Result,
    sql::{Cellwise, Value},
};

type Param = (Box<dyn ToSql + Sync + Send>, Type);

pub struct Statement {
    sql: String,
    /// `None` for a script, which may hold several commands and returns nothing.
    params: Option<Vec<Param>>,
}

impl Statement {
    pub fn script(sql: &str) -> Self {
        Self { sql: sql.into(), params: None }
    }

    pub fn new(sql: &str, values: &[Value]) -> Self {
        let param = |value: &Value| -> Param {
            match value {
                Value::Int(number) => (Box::new(*number), Type::INT8),
                Value::Text(text) => (Box::new(text.map(String::from)), Type::TEXT),
                Value::Blob(bytes) => (Box::new(bytes.as_deref().map(Vec::from)), Type::BYTEA),
                Value::List(items) => (Box::new(items.clone()), Type::INT8_ARRAY),
                Value::TextList(items) => (
                    Box::new(Vec::from_iter(items.iter().map(|it| it.to_string()))),
                    Type::TEXT_ARRAY,
                ),
            }
        };
        let sql =
            sql.replace('?', "$").replace("IN rarray(", "= ANY(").replace("rarray(", "unnest(");
        Self { sql, params: Some(values.iter().map(param).collect()) }
    }

    /// Sends rows as one array for each column. `sql` is given the query that yields them, which
    /// unnests in its select list, as PostgreSQL then makes no copy of each array.
    pub fn bulk(width: usize, values: Cellwise, sql: impl FnOnce(&str) -> String) -> Self {
        let mut arrays: Vec<_> = (0..width).map(|_| Array::default()).collect();
        for (column, value) in (0..width).cycle().zip(values) {
            arrays[column].push(value);
        }
        let slots: Vec<_> = (1..=width).map(|number| format!("unnest(${number})")).collect();
        let params = arrays.into_iter().map(Array::into_param).collect();
        Self { sql: sql(&format!("SELECT {}", slots.join(", "))), params: Some(params) }
    }

    pub fn is(&self, script: &str) -> bool {
        self.sql == script
    }

    /// Queues the statement when first polled, so statements go out in the order of polling.
    pub async fn run(&self, client: &Client) -> Result<Vec<Row>> {
        let Some(params) = &self.params else {
            return Ok(client.batch_execute(&self.sql).await.map(|()| Vec::new())?);
        };
        let params: Vec<_> =
            params.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        Ok(client.query_typed(&self.sql, &params).await?)
    }
}

/// One column's values. Only the list of its type fills.
#[derive(Default)]
struct Array {
    ints: Vec<Option<i64>>,
    texts: Vec<Option<String>>,
    blobs: Vec<Option<Vec<u8>>>,
}

impl Array {
    fn push(&mut self, value: Value) {
        match value {
            Value::Int(number) => self.ints.push(number),
            Value::Text(text) => self.texts.push(text.map(String::from)),
            Value::Blob(bytes) => self.blobs.push(bytes.map(Vec::from)),
            Value::List(_) | Value::TextList(_) => unreachable!("no column holds a list"),
        }
    }

    fn into_param(self) -> Param {
        match (self.texts.is_empty(), self.blobs.is_empty()) {
            (false, _) => (Box::new(self.texts), Type::TEXT_ARRAY),
            (_, false) => (Box::new(self.blobs), Type::BYTEA_ARRAY),
            _ => (Box::new(self.ints), Type::INT8_ARRAY),
        }
    }
}
