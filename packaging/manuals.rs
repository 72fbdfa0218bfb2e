//! Writes the man pages and shell completions into the directory that it is given.
//! `packaging/build` runs it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use rdma_hook::Cli;

fn main() -> Result<()> {
    let usage = "usage: manuals DIRECTORY DATE";
    let directory = PathBuf::from(std::env::args_os().nth(1).context(usage)?);
    let date = std::env::args().nth(2).context(usage)?;
    fs::create_dir_all(&directory)?;

    let mut command = Cli::command().disable_help_subcommand(true);
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, "rdma-hook", &directory)?;
    }
    for page in command.get_subcommands().chain([&command]) {
        let source = concat!("rdma-hook ", env!("CARGO_PKG_VERSION"));
        let title = page
            .get_display_name()
            .unwrap_or(page.get_name())
            .to_uppercase();
        clap_mangen::Man::new(page.clone())
            .title(title)
            .source(source)
            .date(&date)
            .generate_to(&directory)?;
    }
    Ok(())
}
