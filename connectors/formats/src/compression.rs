//! Codecs that wrap a whole file. Every member of a file is read, and one that is cut short fails.

use std::io::{self, BufReader, Read, Write};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datax_arrow_engine::{Error, Result, suggest};
use flate2::write::ZlibEncoder;
use liblzma::write::XzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{ZipArchive, ZipWriter};

use crate::block_codec::{BlockCodec, HadoopReader, HadoopWriter};
use crate::source::{Seekable, SourceFile};

const BUFFER_BYTES: usize = 1 << 17;
const SNAPPY_FRAMES: &[u8] = b"\xff\x06\0\0sNaPpY";

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Bzip2,
    Zip,
    Zstd,
    Xz,
    /// Zlib, as in Hadoop's `.deflate`.
    Deflate,
    /// Hadoop's blocks, or for reading also Snappy's own frames.
    Snappy,
    /// Hadoop's blocks.
    Lz4,
}

impl<'de> Deserialize<'de> for Compression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        name.parse().map_err(serde::de::Error::custom)
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "" | "none" | "uncompressed" => Self::None,
            "gzip" | "gz" => Self::Gzip,
            "bzip2" | "bz2" | "bzip" => Self::Bzip2,
            "zip" => Self::Zip,
            "zstd" | "zst" | "zstandard" => Self::Zstd,
            "xz" => Self::Xz,
            "deflate" | "zlib" => Self::Deflate,
            "snappy" | "hadoop-snappy" | "framing-snappy" => Self::Snappy,
            "lz4" => Self::Lz4,
            _ => {
                let error = Error::new(format!("no compression `{name}`"));
                let names =
                    ["none", "gzip", "bzip2", "zip", "zstd", "xz", "deflate", "snappy", "lz4"];
                return Err(error.help(suggest(name, names)));
            }
        })
    }
}

impl Compression {
    /// The codec of `file`, for a job that names this one.
    pub(crate) fn of(self, file: &dyn SourceFile) -> Result<Self> {
        // Jobs say `"compress": ""` by habit, and no text starts like a compressed file.
        if self != Self::None {
            return Ok(self);
        }
        // Hadoop's own codecs have no magic number, and go by the name.
        let by_name = [Self::Deflate, Self::Snappy, Self::Lz4]
            .into_iter()
            .find(|codec| file.name().ends_with(codec.extension()));
        Ok(Self::sniff(&file.bytes(0..file.size().min(16))?).or(by_name).unwrap_or_default())
    }

    /// The ending by which Hadoop knows the codec.
    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zip => ".zip",
            Self::Zstd => ".zst",
            Self::Xz => ".xz",
            Self::Deflate => ".deflate",
            Self::Snappy => ".snappy",
            Self::Lz4 => ".lz4",
        }
    }

    /// For the progress bar alone: about how much a file of `size` holds.
    pub(crate) fn usual_content(self, size: u64) -> u64 {
        if self == Self::None { size } else { size.saturating_mul(4) }
    }

    /// The codec of a file that starts with `head`. Ten bytes are enough.
    fn sniff(head: &[u8]) -> Option<Self> {
        match head {
            [0x1F, 0x8B, 8, ..] => Some(Self::Gzip),
            // Text can start with `BZh`, so the magic number of the first block has to follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => head.starts_with(SNAPPY_FRAMES).then_some(Self::Snappy),
        }
    }

    /// Calls `each` with the content of `file`: once, or for a zip file once for each entry.
    pub(crate) fn decode(
        self,
        file: &dyn SourceFile,
        each: &mut dyn FnMut(&mut (dyn Read + Send)) -> Result<()>,
    ) -> Result<()> {
        let mut decoded = |reader: &mut (dyn Read + Send)| each(&mut Decoded(reader, self, file));
        let raw = || file.stream(0..file.size());
        let buffered = || raw().map(|raw| BufReader::with_capacity(BUFFER_BYTES, raw));
        match self {
            _ if file.size() == 0 => each(&mut io::empty()),
            Self::None => each(&mut raw()?),
            Self::Gzip => decoded(&mut flate2::bufread::MultiGzDecoder::new(buffered()?)),
            Self::Bzip2 => decoded(&mut bzip2::bufread::MultiBzDecoder::new(buffered()?)),
            Self::Zstd => decoded(&mut zstd::Decoder::with_buffer(buffered()?)?),
            Self::Xz => decoded(&mut liblzma::bufread::XzDecoder::new_multi_decoder(buffered()?)),
            Self::Deflate => decoded(&mut flate2::bufread::ZlibDecoder::new(buffered()?)),
            Self::Snappy if Self::sniff(&file.bytes(0..file.size().min(16))?) == Some(self) => {
                decoded(&mut snap::read::FrameDecoder::new(buffered()?))
            }
            Self::Snappy => decoded(&mut HadoopReader::new(BlockCodec::Snappy, buffered()?)),
            Self::Lz4 => decoded(&mut HadoopReader::new(BlockCodec::Lz4, buffered()?)),
            Self::Zip => {
                let explain = |error: zip::result::ZipError| match error {
                    zip::result::ZipError::Io(error) => self.explain(error, file),
                    other => self.explain(io::Error::other(other), file),
                };
                let seekable = BufReader::new(Seekable::new(file));
                let mut archive = ZipArchive::new(seekable).map_err(explain)?;
                for index in 0..archive.len() {
                    let mut entry = archive.by_index(index).map_err(explain)?;
                    if !entry.is_dir() && !is_finder_litter(entry.name_raw()) {
                        decoded(&mut entry)?;
                    }
                }
                Ok(())
            }
        }
    }

    /// An error of the store is passed on as it is, since it may be worth another attempt.
    fn explain(self, error: io::Error, file: &dyn SourceFile) -> Error {
        error.downcast::<Error>().unwrap_or_else(|error| {
            let codec = format!("{self:?}").to_lowercase();
            Error::new(format!("cannot be read as {codec}: {error}"))
                .at(file.name())
                .help("the file is cut short or corrupt, or `compress` names the wrong codec")
        })
    }

    /// Starts a file. A zip file gets one entry, named `data`.
    pub(crate) fn encoder<W: Write>(self, sink: W) -> Result<Compressor<W>> {
        let size = Arc::default();
        let sink = Counted { sink, size: Arc::clone(&size) };
        let codec = match self {
            Self::None => Codec::None(sink),
            Self::Gzip => Codec::Gzip(flate2::write::GzEncoder::new(sink, Default::default())),
            Self::Bzip2 => Codec::Bzip2(bzip2::write::BzEncoder::new(sink, Default::default())),
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Codec::Zstd(encoder)
            }
            // The usual level takes a hundred megabytes, and ten times as long.
            Self::Xz => Codec::Xz(XzEncoder::new(sink, 1)),
            Self::Deflate => Codec::Deflate(ZlibEncoder::new(sink, Default::default())),
            Self::Snappy => Codec::Hadoop(HadoopWriter::new(BlockCodec::Snappy, sink)),
            Self::Lz4 => Codec::Hadoop(HadoopWriter::new(BlockCodec::Lz4, sink)),
            Self::Zip => {
                let mut archive = ZipWriter::new_stream(sink);
                let options = SimpleFileOptions::default().large_file(true);
                archive.start_file("data", options).map_err(io::Error::from)?;
                Codec::Zip(Box::new(archive))
            }
        };
        Ok(Compressor { codec, size })
    }
}

/// What macOS adds to the archives that it makes.
fn is_finder_litter(name: &[u8]) -> bool {
    name.split(|byte| *byte == b'/').any(|part| part == b"__MACOSX" || part == b".DS_Store")
}

struct Decoded<'a>(&'a mut (dyn Read + Send), Compression, &'a dyn SourceFile);

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => self.1.explain(error, self.2).into(),
        })
    }
}

/// A file that is being compressed. It is complete only after [`Self::finish`].
pub(crate) struct Compressor<W: Write> {
    codec: Codec<Counted<W>>,
    size: Arc<AtomicU64>,
}

enum Codec<W: Write> {
    None(W),
    Gzip(flate2::write::GzEncoder<W>),
    Bzip2(bzip2::write::BzEncoder<W>),
    Zip(Box<ZipWriter<StreamWriter<W>>>),
    Zstd(zstd::Encoder<'static, W>),
    Xz(XzEncoder<W>),
    Deflate(ZlibEncoder<W>),
    Hadoop(HadoopWriter<W>),
}

impl<W: Write> Compressor<W> {
    pub fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(match &mut self.codec {
            Codec::None(sink) => sink.write_all(bytes),
            Codec::Gzip(encoder) => encoder.write_all(bytes),
            Codec::Bzip2(encoder) => encoder.write_all(bytes),
            Codec::Zip(archive) => archive.write_all(bytes),
            Codec::Zstd(encoder) => encoder.write_all(bytes),
            Codec::Xz(encoder) => encoder.write_all(bytes),
            Codec::Deflate(encoder) => encoder.write_all(bytes),
            Codec::Hadoop(encoder) => encoder.write_all(bytes),
        }?)
    }

    /// The bytes that have reached the sink.
    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    pub fn finish(self) -> Result<()> {
        let mut sink = match self.codec {
            Codec::None(sink) => sink,
            Codec::Gzip(encoder) => encoder.finish()?,
            Codec::Bzip2(encoder) => encoder.finish()?,
            Codec::Zip(archive) => archive.finish().map_err(io::Error::from)?.into_inner(),
            Codec::Zstd(encoder) => encoder.finish()?,
            Codec::Xz(encoder) => encoder.finish()?,
            Codec::Deflate(encoder) => encoder.finish()?,
            Codec::Hadoop(encoder) => encoder.finish()?,
        };
        Ok(sink.flush()?)
    }
}

/// A sink that counts its bytes.
pub(crate) struct Counted<W> {
    pub sink: W,
    pub size: Arc<AtomicU64>,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.sink.write(bytes)?;
        self.size.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
