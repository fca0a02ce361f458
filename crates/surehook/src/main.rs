//! The `surehook` command.

mod data_dir;
mod serve;
mod settings;
mod welcome;

use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A self-hosted webhook delivery server
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Settings),
}

/// Compose files often pass variables that are set but empty, and those count as unset. An empty
/// database URL does not: it would send events to a store that nobody meant to use.
fn command() -> clap::Command {
    let unless_empty = |flag: Arg| {
        let is_empty = flag.get_env().and_then(std::env::var_os).is_some_and(|it| it.is_empty());
        if is_empty && flag.get_id() != "database_url" { flag.env(None) } else { flag }
    };
    Cli::command().mut_subcommands(|subcommand| subcommand.mut_args(unless_empty))
}

fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Serve(settings) => settings::file::apply(settings).and_then(serve::run),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
