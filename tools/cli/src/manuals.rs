//! Writes the manual pages and shell completions, for `make install`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// An installation's `share` folder.
    share: PathBuf,
}

pub fn run(args: &Args, command: &Command) -> Result<ExitCode> {
    // The generators of completions would offer a hidden subcommand.
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command = Command::new("hsa")
        .version(env!("CARGO_PKG_VERSION"))
        .about(command.get_about().cloned().unwrap_or_default())
        .subcommands(shown);

    let folder = |name| {
        let folder = args.share.join(name);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/vendor-completions"),
    ] {
        clap_complete::generate_to(shell, &mut command, "hsa", folder(name)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
