//! Tells of all that a migration cannot carry: in one list, and as SQL to finish by hand.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Error, JobContext, Result};

use super::Migration;
use super::plan::{Leftover, SchemaPlan};
use crate::connection::Connection;

impl Leftover {
    fn words(&self) -> String {
        let what = self.omission.what.split_whitespace().collect::<Vec<_>>().join(" ");
        if self.cause.is_empty() { what } else { format!("{what} ({})", self.cause) }
    }
}

impl Migration {
    pub fn check_leftovers(&self, plan: &SchemaPlan, job: &JobContext) -> Result<()> {
        let words = |is_vital: bool| -> Vec<String> {
            plan.leftovers
                .iter()
                .filter(|it| it.omission.is_vital == is_vital)
                .map(Leftover::words)
                .collect()
        };
        let (vital, minor) = (words(true), words(false));
        if !vital.is_empty() && self.leftovers_file.is_none() {
            let mut cause = format!(
                "the target would behave differently, since these cannot be carried:\n  {}",
                vital.join("\n  ")
            );
            if !minor.is_empty() {
                cause += &format!("\nThese would not be carried either:\n  {}", minor.join("\n  "));
            }
            return Err(Error::new(cause).help(
                "`--allow-partial-schema` (`allowPartialSchema` in a job) goes on, and writes them to a SQL file to finish by hand",
            ));
        }
        if !plan.leftovers.is_empty() {
            job.warn(format!("not carried: {}", [vital, minor].concat().join(", ")));
        }
        Ok(())
    }

    pub fn write_leftovers(&self, connection: &dyn Connection, job: &JobContext) -> Result<()> {
        let Some(path) = &self.leftovers_file else { return Ok(()) };
        let leftovers = self.plan(connection).leftovers;
        if leftovers.is_empty() {
            return Ok(());
        }
        let mut text = format!(
            "-- What was not carried, in the SQL of the source ({}).\n",
            self.source.family
        );
        for leftover in &leftovers {
            text += &format!("\n-- {}\n", leftover.words());
            let sql = leftover.omission.sql.trim_end().trim_end_matches(';');
            let is_statement = ["CREATE ", "ALTER ", "SET "]
                .iter()
                .any(|verb| sql.to_uppercase().starts_with(verb));
            match sql {
                "" => {}
                _ if is_statement => text += &format!("{sql};\n"),
                _ => text.extend(sql.split(['\n', '\r']).map(|line| format!("--   {line}\n"))),
            }
        }
        let written = write_beside_others(path, &text).map_err(|error| {
            Error::new(format!("cannot write {}: {error}", path.display()))
                .help("name another file, as in `--allow-partial-schema=FILE`")
        })?;
        job.warn(format!("what was not carried is in {}", written.display()));
        Ok(())
    }
}

/// A file of that name may be half finished by hand, so a different one gets a number.
fn write_beside_others(path: &Path, text: &str) -> std::io::Result<PathBuf> {
    let (mut candidate, extension) =
        (path.to_owned(), path.extension().unwrap_or_default().to_string_lossy());
    for number in 2.. {
        match std::fs::File::create_new(&candidate) {
            Ok(mut file) => file.write_all(text.as_bytes())?,
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(_) if std::fs::read(&candidate)? == text.as_bytes() => {}
            Err(_) => {
                candidate = path.with_extension(format!("{number}.{extension}"));
                continue;
            }
        }
        break;
    }
    Ok(candidate)
}
