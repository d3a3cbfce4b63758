//! What a program says: each line goes to the log, and the last ones into the error if it fails.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::task::JoinHandle;

const KEPT_LINES: usize = 20;
const LONGEST_LINE: u64 = 64 << 10;
/// A child of the program may keep the pipe open for good.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(crate) struct Transcript {
    lines: Arc<Mutex<VecDeque<String>>>,
    listener: Option<JoinHandle<()>>,
}

impl Transcript {
    /// Must be called inside the runtime.
    pub fn of(name: &str, output: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let lines = Arc::new(Mutex::new(VecDeque::new()));
        let (name, kept, mut output) = (name.to_owned(), lines.clone(), BufReader::new(output));
        let listen = async move {
            let mut line = Vec::new();
            while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await
            {
                let text = String::from_utf8_lossy(&line).trim_end().to_owned();
                tracing::info!("{name}: {text}");
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.push_back(text);
                if kept.len() > KEPT_LINES {
                    kept.pop_front();
                }
                line.clear();
            }
        };
        Self { lines, listener: Some(tokio::spawn(listen)) }
    }

    /// For a program that has ended: the end of a message about it, which may be empty.
    pub async fn last_words(&mut self) -> String {
        if let Some(listener) = self.listener.take() {
            let _ = tokio::time::timeout(LAST_WORDS, listener).await;
        }
        let lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        match lines.is_empty() {
            true => String::new(),
            false => lines.iter().fold("; it said:".to_owned(), |text, line| text + "\n  " + line),
        }
    }
}
