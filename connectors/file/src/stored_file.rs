//! Lets a format read a file of a store.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use datax_arrow_engine::Result;
use datax_arrow_formats::{Fetch, SourceFile};
use datax_arrow_store::{Entry, Store};

/// A file as it was listed, and the store that holds it.
#[derive(Clone)]
pub(crate) struct StoredFile {
    pub store: Arc<dyn Store>,
    pub entry: Entry,
}

impl StoredFile {
    pub fn as_source(&self) -> &dyn SourceFile {
        self
    }
}

impl SourceFile for StoredFile {
    fn name(&self) -> String {
        self.store.display(&self.entry.path)
    }

    fn size(&self) -> u64 {
        self.entry.size
    }

    fn is_local(&self) -> bool {
        self.store.is_local()
    }

    fn stream(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.store.read(&self.entry.path, range.start.min(self.size())..range.end.min(self.size()))
    }

    fn fetch(&self, range: Range<u64>) -> Fetch {
        self.store.fetch(&self.entry.path, range)
    }

    fn share(&self) -> Arc<dyn SourceFile> {
        Arc::new(self.clone())
    }
}
