//! Damaged input for the parsers that we wrote. Any error will do, but no panic.
//!
//! Each target runs a few seeded rounds or, with `FUZZ_SECONDS`, for that long.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use datax_arrow::{Job, Options, Result, Run, Variables, registry};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Sandbox, plugin};

const USUAL_ROUNDS: u64 = 500;
const ODDITIES: [&str; 12] = [
    "\0",
    "\r\n",
    "杭",
    "😀",
    "\u{feff}",
    "-",
    "\\",
    "${",
    "99999999999999999999",
    "2147483648",
    "1e400",
    "0",
];

/// Cuts, repeats and mixes parts of the seeds.
fn mutated(seeds: &[&str], random: &mut Rng) -> Vec<u8> {
    let mut bytes = random.choice(seeds).unwrap().as_bytes().to_vec();
    for _ in 0..random.usize(1..5) {
        let donor = random.choice(seeds).unwrap().as_bytes();
        let start = random.usize(..donor.len());
        let part = &donor[start..donor.len().min(start + random.usize(1..20))];
        let new = match random.u8(..8) {
            0 | 1 => Vec::new(),
            2 => vec![random.u8(..)],
            3 | 4 => random.choice(ODDITIES).unwrap().into(),
            5 => part.repeat(random.usize(2..200)),
            _ => part.to_vec(),
        };
        let at = random.usize(..=bytes.len());
        bytes.splice(at..bytes.len().min(at + random.usize(..4)), new);
    }
    bytes
}

fn fuzz(seeds: &[&str], target: impl Fn(&[u8], &mut Rng) -> Result<()>) {
    for seed in seeds {
        target(seed.as_bytes(), &mut Rng::with_seed(0)).unwrap();
    }
    let seconds = std::env::var("FUZZ_SECONDS").ok().map(|text| text.parse().unwrap());
    let start = Instant::now();
    let goes_on = |round: &u64| {
        seconds.map_or(*round < USUAL_ROUNDS, |seconds| start.elapsed().as_secs() < seconds)
    };
    let rounds = (0..).take_while(goes_on).inspect(|round| {
        let mut random = Rng::with_seed(*round);
        let input = mutated(seeds, &mut random);
        // The engine turns a plugin's panic into an error.
        let is_sound =
            catch_unwind(AssertUnwindSafe(|| target(&input, &mut random))).is_ok_and(|outcome| {
                !outcome.is_err_and(|error| error.message().contains("internal error"))
            });
        assert!(is_sound, "round {round}: {}", input.escape_ascii());
    });
    println!("{} rounds", rounds.count());
}

fn preview(reader: Value, transformers: Value) -> Result<()> {
    let content = json!({"reader": reader, "transformer": transformers, "writer": plugin("streamwriter", json!({}))});
    let job = Job::from_json(&json!({"job": {"content": [content]}}))?;
    Run::new(job, &registry(), Options::default())?.preview(100).map(drop)
}

#[test]
fn job_files() {
    let seed = r#"{/* a */ "job": {"setting": {"speed": {"channel": "2", "byte": 1048576}, "errorLimit": {"percentage": 0.5,}}, // b
        "content": [{"reader": {"name": "txtfilereader", "parameter": {"path": ["in/${day}/*", "\u676d\n"], "fieldDelimiter": "\\t",
          "column": [{"index": 0, "type": "decimal(9,2)"}, {"value": "$day", "type": "date", "format": "yyyyMMdd"}, "*"]}},
        "writer": {"name": "mysqlwriter", "parameter": {"writeMode": "update (a, b)", "preSql": [],
          "connection": [{"jdbcUrl": "jdbc:mysql://127.0.0.1:1/shop?useSSL=false&socketTimeout=5", "table": ["t_[08-10]"]}]}}}]},
        "common": {"column": {"timeZone": "GMT+8", "extraFormats": ["yyyyMMdd"]}}}"#;
    let (registry, mut variables) = (registry(), Variables::default());
    variables.set("day", "20310102");
    // Checking the parameters touches no file and no server.
    fuzz(&[seed], |input, _| {
        let job = Job::parse("job.json", &String::from_utf8_lossy(input), &variables)?;
        Run::new(job, &registry, Options::default()).map(drop)
    });
}

#[test]
fn delimited_text() {
    let sandbox = Sandbox::new();
    let seeds = [
        "id,at,note\r\n1,2031-01-02 03:04:05.6,\"a,\"\"b\"\"\nc\"\r\n-2.5e3,,\\N\n",
        "a,b,c\n#x,1,2\n\n 7 ,true,\"\\\"\"\"\n",
    ];
    fuzz(&seeds, |input, random| {
        sandbox.write("in.csv", input);
        let is_seed = seeds.iter().any(|seed| seed.as_bytes() == input);
        let mut pick = |choices: Value| {
            choices[if is_seed { 0 } else { random.usize(..choices.as_array().unwrap().len()) }]
                .clone()
        };
        let parameter = json!({
            "path": sandbox.path("in.csv"),
            "column": pick(json!([[], ["*"], [{"index": 0, "type": "long"}, {"index": 1, "type": "date"}]])),
            "fieldDelimiter": pick(json!([",", ",,", "杭"])),
            "encoding": pick(json!(["UTF-8", "UTF-8", "GBK"])),
            "skipFooter": pick(json!([0, 1])),
            "csvReaderConfig": pick(json!([{}, {"escapeMode": 2, "useComments": true}, {"useTextQualifier": false, "recordDelimiter": "\r\n"}])),
        });
        preview(plugin("txtfilereader", parameter), json!([]))
    });
}

#[test]
fn groovy_scripts() {
    let seeds = [
        "String s = record.getColumn(0).asString(); if (s == '') return null
         def out = '<' // a
         for (mark in ['杭', 'a']) { if (s?.startsWith(mark)) { out += mark; continue } else break }
         record.setColumn(0, new StringColumn(\"${out}${s.substring(2).toUpperCase()}\")); record",
        "for (int i = 0; i < record.getColumnNumber(); i++) { def v = record.getColumn(i).asString()
           record.setColumn(i, new StringColumn(v != null ? v.replaceAll('[a-c]+(\\\\d)', '$1').trim() : '')) }
         record.addColumn(new LongColumn(record.getColumn(1).asLong() * 3 % 2 - 1)); return record",
    ];
    let column = json!([{"value": "ab1杭"}, {"value": "7", "type": "long"}]);
    fuzz(&seeds, |input, _| {
        let reader = plugin("streamreader", json!({"sliceRecordCount": 2, "column": column}));
        preview(
            reader,
            json!([plugin("dx_groovy", json!({"code": String::from_utf8_lossy(input)}))]),
        )
    });
}

#[test]
fn date_patterns() {
    let sandbox = Sandbox::new();
    let seeds = [
        "yyyy-MM-dd'T'HH:mm:ss.SSSXXX~2031-01-02T03:04:05.678+08:00",
        "EEE, d MMM yy hh:mm a z~Thu, 2 Jan 31 03:04 PM GMT",
        "yyyyMMddHHmmss~20310102030405",
    ];
    fuzz(&seeds, |input, _| {
        let input = String::from_utf8_lossy(input);
        let (format, text) = input.split_once('~').unwrap_or((&input, ""));
        sandbox.write("in.csv", text);
        let column = json!([{"index": 0, "type": "date", "format": format}]);
        preview(
            plugin(
                "txtfilereader",
                json!({"path": sandbox.path("in.csv"), "fieldDelimiter": "~", "column": column}),
            ),
            json!([]),
        )
    });
}
