//! The commands, and where each is carried out.

use std::path::PathBuf;

use clap::{
    Arg, CommandFactory, FromArgMatches, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};
use clap_complete::Shell;
use surehook_core::secret::MASK;

use crate::{local, offline, remote, serve, settings, settings::Settings, terminal::say};

/// A self-hosted webhook delivery server
#[derive(Parser)]
#[command(name = "surehook", version)]
pub enum Command {
    /// Run the server
    Serve(Box<Settings>),
    /// Run a throwaway server with one webhook, and show each attempt
    Dev(local::Dev),
    /// Run a throwaway server with receivers in all kinds of trouble, and live traffic
    Demo(local::Demo),
    #[command(flatten)]
    Remote(remote::Command),
    #[command(flatten)]
    Offline(offline::Command),
    /// Print a completion script for your shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(settings) => serve::run(&settings).await,
            Self::Dev(dev) => dev.run().await,
            Self::Demo(demo) => demo.run().await,
            Self::Remote(command) => command.run().await,
            Self::Offline(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "surehook", &mut script);
                say!("{}", String::from_utf8(script)?)
            }
        }
    }
}

pub fn parse() -> anyhow::Result<Command> {
    let declared = without_empty_variables(Command::command());
    let matches = declared.clone().try_get_matches().unwrap_or_else(|it| without_secret(it).exit());
    let file = matches.subcommand().and_then(|(_, it)| it.try_get_one::<PathBuf>("config").ok()?);
    let Some(path) = file else { return Ok(Command::from_arg_matches(&matches)?) };
    let (with_file, profiles) = settings::file::apply(declared, path)?;
    let mut command = Command::from_arg_matches(&with_file.get_matches())?;
    if let Command::Serve(settings) = &mut command {
        settings.profiles = profiles;
    }
    Ok(command)
}

/// An error quotes the value at fault, and a header, field or URL may hold a secret.
fn without_secret(mut error: clap::Error) -> clap::Error {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    if error.kind() == ErrorKind::ValueValidation
        && (flag.contains("VALUE>") || flag.contains("URL"))
    {
        error.insert(ContextKind::InvalidValue, ContextValue::String(MASK.into()));
    }
    error
}

/// Compose files often pass variables that are set but empty, and those count as unset. An empty
/// database URL does not: it would send events to a store that nobody meant to use.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let unless_empty = |flag: Arg| {
        let is_empty = flag.get_env().and_then(std::env::var_os).is_some_and(|it| it.is_empty());
        if is_empty && flag.get_id() != "database_url" { flag.env(None) } else { flag }
    };
    command.mut_args(unless_empty).mut_subcommands(without_empty_variables)
}
