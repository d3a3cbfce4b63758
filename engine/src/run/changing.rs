//! Finds the variables that give one job another target with each run, as in `dt=${day}`.

use super::pipeline::Pipeline;
use crate::job::settings::Content;
use crate::{Job, JobContext, Registry, Role};

/// Where `pipeline` writes, with `${name}` for each such variable. `None` if it has none.
///
/// A variable that also chooses the source makes another job, and not another day of the same. So
/// does a plain word, such as `prod`, unless it is the value of a partition.
pub(super) fn target_template(
    pipeline: &Pipeline,
    content: &Content,
    (file, registry): (&Job, &Registry),
) -> Option<String> {
    let (source, target) = (pipeline.reader.identity()?.place, pipeline.writer.identity()?.place);
    let places_without = |names: &[&str], job: &JobContext| {
        let entry =
            file.without_variables(names)?.place(format!("job.content[{}]", pipeline.content));
        let (reader, writer) = (&content.reader.name, &content.writer.name);
        let reader =
            registry.readers.make(Role::Reader, reader, &entry.join("reader"), job).ok()?;
        let writer =
            registry.writers.make(Role::Writer, writer, &entry.join("writer"), job).ok()?;
        Some((reader.identity()?.place, writer.identity()?.place))
    };
    let muted =
        || JobContext { warnings: file.muted().warnings().clone(), ..JobContext::default() };

    let mut changing = Vec::new();
    for (name, value) in file.variables().into_iter().filter(|(_, value)| target.contains(value)) {
        let Some((other_source, template)) = places_without(&[name], &muted()) else { continue };
        let is_serial = value.contains(|c: char| c.is_ascii_digit()) || template.contains("=$");
        if other_source == source && template != target && is_serial {
            changing.push(name);
        }
    }
    if changing.is_empty() {
        return None;
    }
    // The writer names its folders of all days, which the reader must then pass over.
    let job = JobContext { outputs: pipeline.outputs.clone(), ..muted() };
    places_without(&changing, &job).map(|(_, template)| template)
}
