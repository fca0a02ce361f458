//! Text with `{placeholders}`, for signed bytes and header values.

use std::{fmt, str::FromStr};

words! {
    pub enum Placeholder {
        Id = "{id}",
        Name = "{name}",
        Timestamp = "{timestamp}",
        Body = "{body}",
        Signature = "{signature}",
    }
}

/// What the placeholders stand for in one attempt.
pub struct Message<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub timestamp: &'a str,
    pub body: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Literal(String),
    Placeholder(Placeholder),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template(Vec<Part>);

impl Template {
    pub fn uses(&self, placeholder: Placeholder) -> bool {
        self.0.contains(&Part::Placeholder(placeholder))
    }

    pub fn render(&self, message: &Message, signature: &str) -> String {
        let texts = self.0.iter().map(|part| match part {
            Part::Literal(text) => text,
            Part::Placeholder(Placeholder::Id) => message.id,
            Part::Placeholder(Placeholder::Name) => message.name,
            Part::Placeholder(Placeholder::Timestamp) => message.timestamp,
            Part::Placeholder(Placeholder::Body) => message.body,
            Part::Placeholder(Placeholder::Signature) => signature,
        });
        let mut text = String::with_capacity(texts.clone().map(str::len).sum());
        text.extend(texts);
        text
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        if text.len() > 256 {
            return Err("is over the limit of 256 bytes".into());
        }
        // Each copy of the body costs its size again on every attempt.
        if text.to_ascii_lowercase().matches("{body}").count() > 1 {
            return Err("may contain {body} only once".into());
        }
        let mut parts = Vec::new();
        while let Some(open) = text.find('{') {
            let close = open + text[open..].find('}').ok_or("has a { that is never closed")?;
            let placeholder = (text[open..=close].parse())
                .map_err(|choices| format!("has an unknown placeholder; each {choices}"))?;
            parts.extend([Part::Literal(text[..open].into()), Part::Placeholder(placeholder)]);
            text = &text[close + 1..];
        }
        parts.push(Part::Literal(text.into()));
        Ok(Self(parts))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Literal(text) => text.fmt(formatter),
            Part::Placeholder(placeholder) => placeholder.fmt(formatter),
        })
    }
}

json_string!(Template);
