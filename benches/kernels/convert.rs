//! Text to values and back, one column of one batch at a time.

use std::fmt;
use std::sync::Arc;

use arrow::array::StringArray;
use datax_arrow_engine::Want;
use datax_arrow_engine::convert::{Conventions, DatePattern, TextParser, TextRenderer};
use divan::Bencher;
use divan::counter::ItemsCount;
use fastrand::Rng;

const ROWS: usize = 8192;

/// A column as a job declares it, and a source of cells for it.
#[derive(Clone, Copy)]
struct Column {
    declared: &'static str,
    format: Option<&'static str>,
    cell: fn(&mut Rng) -> String,
}

const COLUMNS: [Column; 8] = [
    Column { declared: "int", format: None, cell: |rng| rng.u8(..100).to_string() },
    Column { declared: "bigint", format: None, cell: |rng| rng.u64(..6_000_000_000).to_string() },
    Column { declared: "decimal(15,2)", format: None, cell: money },
    Column { declared: "double", format: None, cell: money },
    Column { declared: "date", format: Some("yyyy-MM-dd"), cell: date },
    Column {
        declared: "date",
        format: Some("yyyy/MM/dd"),
        cell: |rng| date(rng).replace('-', "/"),
    },
    Column { declared: "timestamp", format: None, cell: timestamp },
    Column { declared: "string", format: None, cell: words },
];

fn money(rng: &mut Rng) -> String {
    format!("{}.{:02}", rng.u32(..100_000), rng.u8(..100))
}

fn date(rng: &mut Rng) -> String {
    format!("{}-{:02}-{:02}", rng.u16(1990..2030), rng.u8(1..=12), rng.u8(1..=28))
}

fn timestamp(rng: &mut Rng) -> String {
    format!("{} {:02}:{:02}:{:02}", date(rng), rng.u8(..24), rng.u8(..60), rng.u8(..60))
}

fn words(rng: &mut Rng) -> String {
    const WORDS: [&str; 6] = ["express ", "deposits ", "among ", "the ", "订单", "已发货"];
    (0..rng.u8(1..8)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect()
}

impl Column {
    fn cells(self) -> StringArray {
        let mut rng = Rng::with_seed(1);
        StringArray::from_iter_values((0..ROWS).map(|_| (self.cell)(&mut rng)))
    }

    fn pattern(self) -> Option<DatePattern> {
        self.format.map(|format| format.parse().unwrap())
    }

    fn parser(self, conventions: &Arc<Conventions>) -> TextParser {
        let declared = self.declared.parse().unwrap();
        TextParser::new("c", &declared, self.pattern().as_ref(), &Want::Any, conventions).unwrap()
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.declared)?;
        self.format.map_or(Ok(()), |format| write!(f, " {format}"))
    }
}

#[divan::bench(args = COLUMNS)]
fn parse(bencher: Bencher, column: Column) {
    let (parser, cells) = (column.parser(&Arc::default()), column.cells());
    let mut rejections = Vec::new();
    bencher
        .counter(ItemsCount::new(ROWS))
        .bench_local(|| parser.parse(&cells, 0, &mut rejections).unwrap());
    assert!(rejections.is_empty());
}

#[divan::bench(args = COLUMNS)]
fn render(bencher: Bencher, column: Column) {
    let conventions = Arc::default();
    let mut rejections = Vec::new();
    let parser = column.parser(&conventions);
    let values = parser.parse(&column.cells(), 0, &mut rejections).unwrap();
    let renderer =
        TextRenderer::new(parser.field(), column.pattern().as_ref(), &conventions).unwrap();
    bencher
        .counter(ItemsCount::new(ROWS))
        .bench_local(|| renderer.render(&values, 0, &mut rejections).unwrap());
    assert!(rejections.is_empty());
}
