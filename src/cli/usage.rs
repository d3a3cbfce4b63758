//! Errors of usage. They repeat the argument at fault, which may hold a password.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use datax_arrow_engine::{mask_secrets, remember_secrets_in_arguments};

use super::args::Cli;

/// The command line, or else the end of the process.
pub fn parse() -> Cli {
    let words = words().unwrap_or_else(|error| {
        let message = format!("cannot read the file of arguments: {error}\n");
        clap::Error::raw(ErrorKind::Io, message).exit()
    });
    let arguments =
        Vec::from_iter(words.iter().skip(1).map(|it| it.to_string_lossy().into_owned()));
    remember_secrets_in_arguments(&arguments);
    let error = match Cli::try_parse_from(words) {
        Ok(cli) => return cli,
        Err(error) => with_tip(error),
    };
    let message = error.to_string();
    let masked = mask_secrets(&shorten_arguments(&message, &arguments));
    if !error.use_stderr() || masked == message {
        error.exit();
    }
    eprint!("{masked}");
    std::process::exit(error.exit_code())
}

/// A lone `@FILE` stands for the arguments in that file, each ended by a NUL. That keeps their
/// passwords out of the process list.
fn words() -> std::io::Result<Vec<OsString>> {
    let mut words = Vec::from_iter(std::env::args_os());
    if let [_, only] = &words[..]
        && let Some(path) = only.as_bytes().strip_prefix(b"@")
    {
        let listed = std::fs::read(OsStr::from_bytes(path))?;
        words.pop();
        let listed = listed.strip_suffix(b"\0").unwrap_or(&listed).split(|byte| *byte == 0);
        words.extend(listed.map(|word| OsStr::from_bytes(word).to_owned()));
    }
    Ok(words)
}

/// DataX takes a job with no command before it, and its users will try that here.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let word = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    if let Some(job) = word.filter(|word| word.contains(['.', '/'])) {
        let tip = format!("to run that job, use `datax-arrow run {job}`");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// In an argument that could not be read, a password cannot be found for sure. So one that is more
/// than a word or a path is shown only up to where a password could start.
fn shorten_arguments(message: &str, arguments: &[String]) -> String {
    let mut values: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let of_flags = arguments.iter().filter_map(|word| word.strip_prefix('-')?.split_once('='));
    values.extend(of_flags.map(|(_, value)| value));
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));

    let mut message = message.to_owned();
    for value in values {
        let shown = match value.find([':', '=', '@']) {
            Some(at) if value[at..].starts_with('@') => "",
            Some(at) => &value[..=at],
            None => continue,
        };
        if shown != value && value.len() > 1 {
            message = message.replace(value, &format!("{shown}***"));
        }
    }
    message
}
