//! The `surehook` command.

mod data_dir;
mod serve;
mod settings;
mod settings_file;
mod welcome;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(settings) => settings_file::apply(settings).and_then(serve::run),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
