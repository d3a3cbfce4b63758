//! How many channels a job gets, and how much memory each of them.

use std::num::{NonZeroU64, NonZeroUsize};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::Options;
use crate::job::settings::{MAX_CHANNELS, Rate, Settings};

/// A database is shared with others, so it gets no more connections than this unasked.
const DEFAULT_DATABASE_CHANNELS: usize = 4;
/// What a task needs to make headway: a few batches, and a small row group.
const LEAST_MEMORY_PER_CHANNEL: u64 = 32 << 20;
/// A column has buffers of its own in the reader and in the writer, however few rows they hold.
const LEAST_MEMORY_PER_COLUMN: u64 = 72 << 10;

/// The channel count that the job asks for. Readers split by it, whatever the memory allows.
pub(super) fn wanted_channels(settings: &Settings, options: &Options, has_database: bool) -> usize {
    let speed = &settings.job.setting.speed;
    let by_default = || {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        if has_database { cores.min(DEFAULT_DATABASE_CHANNELS) } else { cores }
    };
    (options.channels.map(NonZeroUsize::get))
        .or_else(|| channels_by_rate(speed.rate(), settings.channel_rate))
        .or_else(|| speed.channel?.try_into().ok().filter(|count| *count > 0))
        .unwrap_or_else(by_default)
        .min(MAX_CHANNELS)
}

/// DataX's rule: the job's rate over one channel's, and the smaller count if both rates give one.
fn channels_by_rate(job: Rate, channel: Rate) -> Option<usize> {
    let ratio = |job: Option<NonZeroU64>, channel: Option<NonZeroU64>| Some(job?.get() / channel?);
    let counts = [ratio(job.bytes, channel.bytes), ratio(job.records, channel.records)];
    counts.into_iter().flatten().min().map(|count| count.max(1) as usize)
}

/// The memory of a job, dealt out to its channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Budget {
    pub channels: usize,
    /// Readers split by these, whatever the memory allows.
    pub wanted_channels: usize,
    pub memory_limit: u64,
    pub channel_capacity: usize,
    pub plugin_memory: usize,
}

impl Budget {
    pub fn new(wanted_channels: usize, settings: &Settings, options: &Options) -> Self {
        let limit = options.memory.map_or_else(default_limit, |size| size.0);
        Self::within(limit, wanted_channels, settings.channel_capacity.0)
    }

    /// How many of its channels can run at once with rows of so many `columns`.
    pub fn channels_for(&self, columns: usize) -> usize {
        let each = LEAST_MEMORY_PER_COLUMN * columns.max(1) as u64;
        (self.memory_limit / each).clamp(1, self.channels as u64) as usize
    }

    fn within(limit: u64, wanted_channels: usize, wanted_capacity: u64) -> Self {
        let channels = (limit / LEAST_MEMORY_PER_CHANNEL).clamp(1, wanted_channels as u64);
        let share = (limit / channels).max(LEAST_MEMORY_PER_CHANNEL);
        Self {
            channels: channels as usize,
            wanted_channels,
            memory_limit: limit,
            channel_capacity: wanted_capacity.min(share / 8) as usize,
            // The rest is for the batches in each side's hands, and the allocator's slack.
            plugin_memory: (share / 2) as usize,
        }
    }
}

/// 60 % of the container's memory, or of the machine's. No limit where neither is known.
fn default_limit() -> u64 {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(ram) else { return u64::MAX };
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 10 * 6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_give_a_count_only_beside_a_channel_rate() {
        let rate = |bytes, records| Rate {
            bytes: NonZeroU64::new(bytes),
            records: NonZeroU64::new(records),
        };
        assert_eq!(channels_by_rate(rate(3500, 0), rate(1000, 0)), Some(3));
        assert_eq!(channels_by_rate(rate(3500, 20), rate(1000, 10)), Some(2));
        assert_eq!(channels_by_rate(rate(0, 500), rate(0, 1000)), Some(1));
        assert_eq!(channels_by_rate(rate(3500, 0), rate(0, 10)), None);
    }

    #[test]
    fn channels_shrink_to_fit_the_memory() {
        let budget = Budget::within(1 << 30, 64, 64 << 20);
        assert_eq!(
            budget,
            Budget {
                wanted_channels: 64,
                memory_limit: 1 << 30,
                channels: 32,
                channel_capacity: 4 << 20,
                plugin_memory: 16 << 20
            }
        );
        assert_eq!([0, 400, 1000].map(|columns| budget.channels_for(columns)), [32, 32, 14]);
        assert_eq!(Budget::within(1, 8, 1).channels, 1);
        assert_eq!(Budget::within(1 << 40, 8, 1).channels, 8);
    }
}
