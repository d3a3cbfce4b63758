//! Lets several cores parse the blocks of one stream, and keeps them in order.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;

use datax_arrow_engine::{Error, Result};

use super::tokens::{Block, Blocks};

/// Gives every block of `blocks` to `parse`, and the results to `deliver` in the stream's order.
/// `parse` also learns whether its block is the first. At most two blocks wait for each helper.
pub(super) fn parse_blocks<T: Send>(
    blocks: &mut Blocks<'_>,
    size: usize,
    helpers: usize,
    parse: impl Fn(&Block, bool) -> Result<T> + Sync,
    mut deliver: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let stopped = || Error::new("a thread that parses text has stopped");
    thread::scope(|scope| {
        let start_helper = |_| {
            let (work, to_do) = mpsc::channel::<(Block, bool)>();
            let (done, results) = mpsc::channel();
            let parse = &parse;
            thread::Builder::new().name("parse".into()).spawn_scoped(scope, move || {
                to_do.iter().try_for_each(|(block, is_first)| {
                    done.send((parse(&block, is_first), block)).ok()
                })
            })?;
            Ok((work, results))
        };
        let helpers = (0..helpers).map(start_helper).collect::<Result<Vec<_>>>()?;
        let mut turns = helpers.iter().cycle();
        let mut waiting = VecDeque::<&mpsc::Receiver<(Result<T>, Block)>>::new();
        let mut spare = Vec::new();
        let mut is_first = true;
        loop {
            let mut block: Block = spare.pop().unwrap_or_default();
            blocks.next(&mut block, size)?;
            // A giant row is parsed here and alone, so that only one is ever in memory.
            let is_alone = block.is_last || block.bytes.len() > 4 * size;
            let helper = if is_alone { None } else { turns.next() };
            let room = helper.map_or(0, |_| 2 * helpers.len() - 1);
            for results in waiting.drain(..waiting.len().saturating_sub(room)) {
                let (parsed, used) = results.recv().map_err(|_| stopped())?;
                deliver(parsed?)?;
                spare.push(used);
            }
            match helper {
                Some((work, results)) => {
                    work.send((block, is_first)).map_err(|_| stopped())?;
                    waiting.push_back(results);
                }
                None => {
                    deliver(parse(&block, is_first)?)?;
                    if block.is_last {
                        return Ok(());
                    }
                    spare.push(block);
                }
            }
            is_first = false;
        }
    })
}
