//! Errors of usage. They repeat the argument at fault, which may hold a password.

use clap::Parser;
use clap::error::{ContextKind, ContextValue};
use datax_arrow_engine::{mask_secrets, remember_secrets_in_arguments};

use super::args::Cli;

/// The command line, or else the end of the process.
pub fn parse() -> Cli {
    let words = std::env::args_os().skip(1);
    let arguments: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    remember_secrets_in_arguments(&arguments);
    let error = match Cli::try_parse() {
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
