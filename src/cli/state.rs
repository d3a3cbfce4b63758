//! `state show` and `state reset`. Each gives the text to print.

use std::path::Path;

use datax_arrow_engine::{Error, Result, Run, Watermarks};

use super::args::WatermarkArgs;
use super::home::registry;
use super::load;
use super::table::table;

pub fn show(args: &WatermarkArgs) -> Result<String> {
    let (watermarks, keys) = find(args)?;
    let mut texts = Vec::new();
    for key in &keys {
        let Some(file) = watermarks.get(key)?.filter(|file| !file.tables.is_empty()) else {
            continue;
        };
        let rows = file.tables.into_iter().map(|(name, watermark)| match name.is_empty() {
            true => vec![format!("  {}", watermark.summary)],
            false => vec![format!("  {name}"), watermark.summary],
        });
        texts.push(format!(
            "{key}: {}, as of {}\n{}",
            file.job,
            file.stored_at,
            table(&rows.collect::<Vec<_>>())
        ));
    }
    Ok(if texts.is_empty() { nothing(args) } else { texts.join("\n") })
}

pub fn reset(args: &WatermarkArgs, all: bool) -> Result<String> {
    let (watermarks, mut keys) = find(args)?;
    if args.job.is_none() {
        // One that cannot be read is reset too.
        keys.retain(|key| !matches!(watermarks.get(key), Ok(Some(file)) if file.tables.is_empty()));
    }
    if args.job.is_none() && !all && keys.len() > 1 {
        return Err(Error::new(format!("{} jobs have a watermark", keys.len()))
            .help("name a job file, or a key from `datax-arrow state show`, or give `--all`"));
    }
    let mut text = String::new();
    for key in &keys {
        watermarks.reset(key)?;
        text += &format!("{key} is reset: its next run reads everything.\n");
    }
    Ok(if keys.is_empty() { nothing(args) } else { text })
}

/// The keys that are asked for. A job's own is among them even if only its target has the watermark.
fn find(args: &WatermarkArgs) -> Result<(Watermarks, Vec<String>)> {
    let registry = registry();
    let watermarks = Watermarks::open(&args.state.journaling().folder, &registry)?;
    let mut keys = watermarks.keys()?;
    match &args.job {
        None => {}
        Some(key) if keys.contains(key) => keys = vec![key.clone()],
        Some(file) => {
            let job = load::job(Path::new(file), &args.variables.parse())?;
            let own =
                Run::new(job.only_inspected(), &registry, args.state.options())?.watermark_keys();
            if own.is_empty() {
                return Err(Error::new(format!("{file} is not an incremental job"))
                    .help("give its reader `incremental`"));
            }
            let stored = std::mem::take(&mut keys);
            for [key, version_1] in own {
                keys.extend(Some(version_1).filter(|old| *old != key && stored.contains(old)));
                keys.push(key);
            }
        }
    }
    Ok((watermarks, keys))
}

fn nothing(args: &WatermarkArgs) -> String {
    let whose = if args.job.is_some() { "The job has" } else { "There is" };
    format!(
        "{whose} no watermark in {}.\n",
        datax_arrow_engine::mask_secrets(&args.state.journaling().folder)
    )
}
