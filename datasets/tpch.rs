//! Writes the TPC-H tables as CSV files with a header.
//!
//! The same arguments give the same bytes. A file gets its name only once it is complete.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tpchgen::{csv, generators};

/// From one supplier up to the largest scale that TPC-H defines.
const SCALES: RangeInclusive<f64> = 0.0001..=100_000.0;

/// Writes the TPC-H tables as CSV files with a header.
#[derive(Parser)]
struct Options {
    /// The folder that receives TABLE.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The scale factor; at 1, lineitem has 6,001,215 rows
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// The tables to write [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', ignore_case = true)]
    tables: Vec<Table>,
    /// Cut each table, except region and nation, into TABLE.1.csv to TABLE.N.csv
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    parts: i32,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| SCALES.contains(scale));
    scale.ok_or_else(|| format!("give a number from {} to {}", SCALES.start(), SCALES.end()))
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Table {
    Region,
    Nation,
    Supplier,
    Customer,
    Part,
    Partsupp,
    Orders,
    Lineitem,
}

impl Table {
    /// The generators of the two fixed tables ignore parts, and would repeat every row in each.
    fn can_be_cut(self) -> bool {
        !matches!(self, Self::Region | Self::Nation)
    }

    /// Writes the header and the rows of one part, counting from 1.
    fn write(self, scale: f64, part: i32, parts: i32, out: &mut impl Write) -> io::Result<()> {
        macro_rules! write_rows {
            ($generator:ident, $row:ident) => {{
                writeln!(out, "{}", csv::$row::header())?;
                generators::$generator::new(scale, part, parts)
                    .iter()
                    .try_for_each(|row| writeln!(out, "{}", csv::$row::new(row)))
            }};
        }
        match self {
            Self::Region => write_rows!(RegionGenerator, RegionCsv),
            Self::Nation => write_rows!(NationGenerator, NationCsv),
            Self::Supplier => write_rows!(SupplierGenerator, SupplierCsv),
            Self::Customer => write_rows!(CustomerGenerator, CustomerCsv),
            Self::Part => write_rows!(PartGenerator, PartCsv),
            Self::Partsupp => write_rows!(PartSuppGenerator, PartSuppCsv),
            Self::Orders => write_rows!(OrderGenerator, OrderCsv),
            Self::Lineitem => write_rows!(LineItemGenerator, LineItemCsv),
        }
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

fn save(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    let unfinished = path.with_extension("unfinished");
    let mut file = BufWriter::with_capacity(1 << 20, File::create(&unfinished)?);
    write(&mut file)?;
    file.flush()?;
    fs::rename(unfinished, path)
}

fn generate(Options { out, scale, tables, parts }: Options) -> Result<(), String> {
    fs::create_dir_all(&out).map_err(|error| format!("{}: {error}", out.display()))?;
    for table in if tables.is_empty() { Table::value_variants() } else { &tables } {
        let parts = if table.can_be_cut() { parts } else { 1 };
        for part in 1..=parts {
            let number = if parts == 1 { String::new() } else { format!(".{part}") };
            let path = out.join(format!("{table}{number}.csv"));
            save(&path, |file| table.write(scale, part, parts, file))
                .map_err(|error| format!("{}: {error}", path.display()))?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match generate(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// The lines of each file that the arguments produce.
    fn generated(arguments: &str) -> BTreeMap<String, Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let start = ["datasets", "--out", folder.path().to_str().unwrap()];
        generate(Options::parse_from(start.into_iter().chain(arguments.split(' ')))).unwrap();
        let read = |file: fs::DirEntry| {
            let text = fs::read_to_string(file.path()).unwrap();
            (file.file_name().into_string().unwrap(), text.lines().map(String::from).collect())
        };
        fs::read_dir(&folder).unwrap().map(Result::unwrap).map(read).collect()
    }

    #[test]
    fn all_tables_have_a_header_and_the_standard_row_counts() {
        let files = generated("--scale 0.01");
        let found = files.iter().map(|(name, lines)| {
            (name.as_str(), lines[0].split(',').next().unwrap(), lines.len() - 1)
        });
        let expected = [
            ("customer.csv", "c_custkey", 1_500),
            ("lineitem.csv", "l_orderkey", 60_175),
            ("nation.csv", "n_nationkey", 25),
            ("orders.csv", "o_orderkey", 15_000),
            ("part.csv", "p_partkey", 2_000),
            ("partsupp.csv", "ps_partkey", 8_000),
            ("region.csv", "r_regionkey", 5),
            ("supplier.csv", "s_suppkey", 100),
        ];
        assert_eq!(Vec::from_iter(found), expected);
    }

    #[test]
    fn parts_add_up_to_the_whole_table() {
        let whole = generated("--scale 0.001 --tables lineitem,nation");
        let cut = generated("--scale 0.001 --tables lineitem,nation --parts 2");
        assert_eq!(Vec::from_iter(cut.keys()), ["lineitem.1.csv", "lineitem.2.csv", "nation.csv"]);
        let joined = [&cut["lineitem.1.csv"], &cut["lineitem.2.csv"][1..]].concat();
        assert_eq!(joined, whole["lineitem.csv"]);
        assert_eq!(cut["nation.csv"], whole["nation.csv"]);
    }

    #[test]
    fn the_smallest_scale_works_and_others_are_refused() {
        assert_eq!(generated("--scale 0.0001")["supplier.csv"].len(), 2);
        for scale in ["0", "0.00009", "-1", "NaN", "inf", "large"] {
            assert!(parse_scale(scale).is_err(), "{scale}");
        }
    }
}
