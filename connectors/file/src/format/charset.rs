//! The encodings of text files, which are those that the engine converts bytes with.

pub(crate) use datax_arrow_engine::convert::Charset;
