//! Reads the TOML settings file, whose values become the defaults of the flags.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail};
use clap::{Command, FromArgMatches};
use serde::Deserialize;
use surehook_core::policy::PolicyFields;
use toml::{Spanned, Value};

use crate::Settings;

#[derive(Deserialize)]
struct Profiles {
    #[serde(default)]
    profiles: BTreeMap<String, PolicyFields>,
}

/// Fills in what flags and variables left open.
pub fn apply(settings: Settings) -> anyhow::Result<Settings> {
    let Some(path) = &settings.config else { return Ok(settings) };
    let text = std::fs::read_to_string(path).map_err(Into::into);
    text.and_then(|text| parse(&text)).with_context(|| format!("settings file {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<Settings> {
    let line = |offset: usize| text[..offset].matches('\n').count() + 1;
    // The parser's own report would quote the line, which may hold a key.
    let explain = |error: toml::de::Error| {
        anyhow!("line {}: {}", line(error.span().map_or(0, |span| span.start)), error.message())
    };
    let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(explain)?;
    let Profiles { profiles } = toml::from_str(text).map_err(explain)?;

    let mut serve = crate::command().find_subcommand("serve").expect("serve exists").clone();
    for (key, value) in entries.iter().filter(|(key, _)| key.get_ref() != "profiles") {
        let context = || format!("line {}: {key}", line(key.span().start));
        serve = with_default(serve, key.get_ref(), value).with_context(context)?;
    }
    let matches = serve.try_get_matches_from(std::env::args_os().skip(1))?;
    Ok(Settings { profiles, ..Settings::from_arg_matches(&matches)? })
}

fn with_default(command: Command, key: &str, value: &Value) -> anyhow::Result<Command> {
    let id = key.to_lowercase().replace('-', "_");
    let id = id.trim_start_matches("surehook_");
    if id == "config" || !command.get_arguments().any(|argument| argument.get_id() == id) {
        bail!("is not a setting; `surehook serve --help` lists them");
    }
    let text = as_text(value)?;
    let flag = format!("--{}={text}", id.replace('_', "-"));
    if let Err(error) = command.clone().try_get_matches_from(["serve", &flag]) {
        let reason = std::error::Error::source(&error).map(ToString::to_string);
        bail!(reason.unwrap_or_else(|| error.kind().to_string()));
    }
    Ok(command.mut_arg(id, |argument| argument.default_value(text)))
}

fn as_text(value: &Value) -> anyhow::Result<String> {
    Ok(match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(as_text).collect::<Result<Vec<_>, _>>()?.join(","),
        Value::Table(_) => bail!("must be a value, not a table"),
        Value::Datetime(date) => date.to_string(),
        other => other.to_string(),
    })
}
