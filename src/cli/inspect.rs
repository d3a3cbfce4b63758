//! `check`, `preview` and `plan`: what a job would do. Each gives the text to print.

use datax_arrow_engine::convert::type_name;
use datax_arrow_engine::{ByteSize, Plan, Preview, Result, Run, mask_secrets};

use super::summary::count;
use super::table::table;

const LONGEST_CELL: usize = 60;

pub fn check(run: Run, offline: bool) -> Result<String> {
    if offline {
        return Ok("The job file is valid. Its source and target were not checked.\n".to_owned());
    }
    run.check()?;
    Ok("The job is valid, and its source and target are ready.\n".to_owned())
}

pub fn preview(run: Run, rows: usize) -> Result<String> {
    let render = |Preview { table: name, schema, rows, .. }: Preview| {
        let names = schema.fields().iter().map(|field| cell(field.name())).collect();
        let types = schema.fields().iter().map(|field| type_name(field.data_type())).collect();
        let shown =
            |value: &Option<String>| value.as_deref().map_or_else(|| "NULL".to_owned(), cell);
        let values = rows.iter().map(|row| row.iter().map(shown).collect());
        let title = name.map(|name| format!("{}:\n", cell(&name))).unwrap_or_default();
        title + &table(&[names, types].into_iter().chain(values).collect::<Vec<_>>())
    };
    Ok(run.preview(rows)?.into_iter().map(render).collect::<Vec<_>>().join("\n"))
}

/// Data must not move the cursor or break the line.
fn cell(text: &str) -> String {
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == LONGEST_CELL => return shown + "…",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

pub fn plan(run: Run) -> Result<String> {
    Ok(listing(&run.plan()?))
}

pub fn listing(plan: &Plan) -> String {
    let (tasks, groups) =
        (count(plan.tasks.len() as u64, "task"), count(plan.groups.len() as u64, "group"));
    let mut text =
        format!("{tasks} in {groups}, on {}\n", count(plan.channels() as u64, "channel"));
    for (number, group) in plan.groups.iter().enumerate() {
        text += &format!("\ngroup {number}: {}\n", count(group.channels as u64, "channel"));
        let row = |id: &usize| {
            let task = &plan.tasks[*id];
            let labels = match &task.splits[..] {
                [first, _, _, .., last] => format!("{} to {}", first.label, last.label),
                few => few.iter().map(|split| split.label.as_str()).collect::<Vec<_>>().join("; "),
            };
            let size = task.size().map(|size| ByteSize(size).to_string());
            vec![format!("  task {id}"), size.unwrap_or_default(), mask_secrets(&labels)]
        };
        text += &table(&group.tasks.iter().map(row).collect::<Vec<_>>());
    }
    if !plan.statements.is_empty() {
        text += "\nIt creates:\n";
        text.extend(
            plan.statements.iter().map(|statement| format!("{};\n", mask_secrets(statement))),
        );
    }
    text += if plan.removals.is_empty() { "\nIt deletes nothing.\n" } else { "\nIt deletes:\n" };
    text.extend(plan.removals.iter().map(|removal| format!("  {}\n", mask_secrets(removal))));
    text
}
