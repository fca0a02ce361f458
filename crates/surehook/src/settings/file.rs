//! Reads the TOML settings file, whose values become the defaults of the flags.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, anyhow, bail};
use clap::{Arg, Command};
use serde::Deserialize;
use surehook_core::policy::PolicyFields;
use toml::{Spanned, Value};

use crate::text_file;

pub type Profiles = BTreeMap<String, PolicyFields>;

#[derive(Deserialize)]
struct Tables {
    #[serde(default)]
    profiles: Profiles,
}

/// Every command that takes the file then has its values for what flags and variables leave open.
pub fn apply(program: Command, path: &Path) -> anyhow::Result<(Command, Profiles)> {
    (text_file::read(path).and_then(|text| parse(program, &text)))
        .with_context(|| format!("settings file {}", path.display()))
}

fn parse(program: Command, text: &str) -> anyhow::Result<(Command, Profiles)> {
    let line = |offset: usize| text[..offset].matches('\n').count() + 1;
    // The parser's own report would quote the line, which may hold a key.
    let explain = |error: toml::de::Error| {
        anyhow!("line {}: {}", line(error.span().map_or(0, |span| span.start)), error.message())
    };
    let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(explain)?;
    let Tables { profiles } = toml::from_str(text).map_err(explain)?;

    let (serve, mut values) =
        (program.find_subcommand("serve").expect("serve exists"), BTreeMap::new());
    for (key, value) in entries.iter().filter(|(key, _)| key.get_ref() != "profiles") {
        let place = || format!("line {}: {key}", line(key.span().start));
        let (id, value) = checked(serve, key.get_ref(), value).with_context(place)?;
        if values.insert(id, value).is_some() {
            bail!("{}: is given twice, in different spellings", place());
        }
    }
    let with_default = |flag: Arg| match values.get(flag.get_id().as_str()) {
        Some(value) => flag.default_value(value.clone()),
        None => flag,
    };
    let with_defaults = |command: Command| match has_flag(&command, "config") {
        true => command.mut_args(with_default),
        false => command,
    };
    Ok((program.mut_subcommands(with_defaults), profiles))
}

fn has_flag(command: &Command, id: &str) -> bool {
    command.get_arguments().any(|flag| flag.get_id() == id)
}

/// The flag's id, and the value as that flag would take it.
fn checked(command: &Command, key: &str, value: &Value) -> anyhow::Result<(String, String)> {
    let id = key.to_lowercase().replace('-', "_");
    let id = id.trim_start_matches("surehook_");
    if id == "config" || !has_flag(command, id) {
        bail!("is not a setting; `surehook serve --help` lists them");
    }
    let text = as_text(value)?;
    let flag = format!("--{}={text}", id.replace('_', "-"));
    if let Err(error) = command.clone().try_get_matches_from(["serve", &flag]) {
        let reason = std::error::Error::source(&error).map(ToString::to_string);
        bail!(reason.unwrap_or_else(|| error.kind().to_string()));
    }
    Ok((id.into(), text))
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use proptest::prelude::*;

    use super::*;

    const FILES: &str = r#"((retention|hold|Allow-Networks|timeout|é|"a\n") ?=? ?("7d"|"é\\u|true|-1|\[1, \["::1"\]\]|\{a = 1\}|2027-01-02|.)?(\r?\n)|\[profiles(\.é?a)?\]?\n){0,4}"#;

    proptest! {
        #[test]
        fn any_file_is_taken_or_refused_with_its_line(text in FILES) {
            match parse(crate::cli::Command::command(), &text) {
                Ok((program, _)) => {
                    prop_assert!(program.try_get_matches_from(["surehook", "serve"]).is_ok());
                }
                Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error}"),
            }
        }
    }
}
