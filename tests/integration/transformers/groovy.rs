//! `dx_groovy`: the scripts that people write, and those that are refused.

use serde_json::{Value, json};

use super::{Fate, assert_as_model, random_text, refusal, transformed};
use crate::support::plugin;

fn groovy(code: &str) -> Value {
    plugin(
        "dx_groovy",
        json!({"code": code, "extraPackage": ["import groovy.json.JsonSlurper;", ""]}),
    )
}

#[test]
fn a_script_with_branches_follows_the_model() {
    let code = "
        String s = record.getColumn(0).asString()
        if (s == '') return null
        def out = '<'
        for (mark in ['杭', 'a']) {
            if (s?.startsWith(mark)) { out += mark; continue }
            if (s?.endsWith(mark)) break
            out += '.'
        }
        if (s != null && s.contains('é')) { record.setColumn(0, new StringColumn(out)); return record }
        record.setColumn(0, new StringColumn(\"${out}${s.substring(2).toUpperCase()}\"))
        record";
    let mut random = fastrand::Rng::with_seed(7);
    assert_as_model(
        groovy(code),
        "string",
        || random_text(&mut random, "aab杭杭é"),
        |text| {
            let Some(text) = text else { return Fate::Dirty };
            let mut out = "<".to_owned();
            for mark in ["杭", "a"] {
                match (text.starts_with(mark), text.ends_with(mark)) {
                    (true, _) => out += mark,
                    (_, true) => break,
                    _ => out += ".",
                }
            }
            match text.chars().count() {
                0 => Fate::Dropped,
                _ if text.contains('é') => Fate::Becomes(Some(out)),
                1 => Fate::Dirty,
                _ => Fate::Becomes(Some(
                    out + &text.chars().skip(2).collect::<String>().to_uppercase(),
                )),
            }
        },
    );
}

#[test]
fn the_common_idioms() {
    let columns = "id long; s string; cents double; a date; b date; doc string";
    let input = "7,\"ab\tcd\n😀ef\",1990,2031-01-02,2031-01-03 04:05:06,\"{\"\"items\"\":[{\"\"n\"\":\"\"x\"\"},2],\"\"p\"\":1.50}\"\n";
    for (statements, expected) in [
        ("add(s.substring(0, 2) + '###' + s.substring(s.length() - 2))", "ab###ef"),
        (
            r"if (s) s = s.trim(); add(s.replaceAll('[\\r\\n\\t]+', ' ').replaceAll(/[\x{10000}-\x{10FFFF}]/, ''))",
            "ab cd ef",
        ),
        (
            r"add('13812345678'.replaceAll(/(\d{3})\d{4}(\d{4})/, '$1****$2') + 'abc'.replaceAll('b*', '-'))",
            "138****5678-a--c-",
        ),
        (
            "add('EU-' + s.split('\\t')[0].toUpperCase().padLeft(4, '0') + null + 1 + true)",
            "EU-00ABnull1true",
        ),
        ("add(md5('abc') + '*' * 2)", "900150983cd24fb0d6963f7d28e17f72**"),
        ("out.addColumn(new DoubleColumn(record.getColumn(2).asBigDecimal() / 100))", "19.9"),
        (
            "def n = record.getColumn(0).asLong(); add(\"${n / 2} ${n / 3} ${n.intdiv(2)} ${-n % 4} ${(n * 1.005).setScale(2, RoundingMode.HALF_UP)}\")",
            "3.5 2.3333333333 3 -3 7.04",
        ),
        (
            "out.addColumn(new LongColumn(record.getColumn(3).asDate().before(record.getColumn(4).asDate()) ? 1L : 0l))",
            "1",
        ),
        (
            "add(new java.text.SimpleDateFormat('yyyyMMdd HH').format(record.getColumn(4).asDate()) + ' ' + record.getColumn(3).asLong())",
            "20310103 04 1925049600000",
        ),
        (
            "def o = new JsonSlurper().parseText(record.getColumn(5).asString()); out.addColumn(new LongColumn(o.items.size()))\nadd(o.items[0].n); out.addColumn(new DoubleColumn(o.p)); add(o.no?.deeper ?: null)",
            "2|x|1.50|<null>",
        ),
        ("[2, 0].each { out.addColumn(record.getColumn(it)) }", "1990|7"),
        (
            "int i = 0\nwhile (i < record.columnNumber) { def c = record.getColumn(i); if (c.type == Column.Type.DATE) out.addColumn(c); i++ }",
            "2031-01-02 00:00:00|2031-01-03 04:05:06",
        ),
        (
            "add(record.getColumn(9)?.asString() ?: 'none'); add('' + UUID.randomUUID().toString().length())",
            "none|36",
        ),
    ] {
        // `add(x)` stands for `out.addColumn(new StringColumn(x))`.
        let statements = statements.split("add(").collect::<Vec<_>>();
        let expanded = statements[1..].iter().fold(statements[0].to_owned(), |code, rest| {
            let end = rest.find("); ").unwrap_or(rest.len() - 1);
            format!("{code}out.addColumn(new StringColumn({})){}", &rest[..end], &rest[end + 1..])
        });
        let code = format!(
            "def s = record.getColumn(1).asString(); def out = new DefaultRecord()\n{expanded}\nreturn out"
        );
        assert_eq!(
            transformed(columns, input, groovy(&code)),
            (vec![expected.to_owned()], vec![]),
            "{code}"
        );
    }
}

#[test]
fn a_column_that_is_set_in_some_rows_keeps_the_others() {
    let code = "if (record.getColumn(0).getRawData() == null) record.setColumn(0, new LongColumn(0))
                else if (record.getColumn(0).asLong() > 5) record.setColumn(1, new StringColumn('big'))
                return record";
    let rows = transformed("n long; m double", "<null>,1.50\n3,2.0\n9,3\n", groovy(code)).0;
    assert_eq!(rows, ["0|1.50", "3|2.0", "9|big"]);
}

#[test]
fn what_is_not_translated_is_refused_at_its_place() {
    let deep = format!("return {}record{}", "(".repeat(20_000), ")".repeat(20_000));
    for (code, message) in [
        (
            "def s = 1\n  new File('x').text\nreturn record",
            "line 2, column 3 of the script, at `new File('x').text`",
        ),
        ("record.get(0)\nreturn record", "`get(a Long)` on a Record is not translated"),
        ("import a.B\nreturn record", "`import` is not translated"),
        ("record.setColumn(0, new StringColumn('x'))", "end it with `return record`"),
        ("record.setColumn(0, new StringColumn(5)); return record", "`new StringColumn(a Long)`"),
        ("record.getColumn(3).asString(); return record", "null in every row"),
        ("while (true) {}\nreturn record", "never ends"),
        (
            "def s = record.getColumn(0).asString(); while (s) s = s.substring(1); return record",
            "depends on the row",
        ),
        (
            "if (record.getColumn(0).asString()) record.addColumn(new LongColumn(1)); return record",
            "differ in their number of columns",
        ),
        (
            "def x = record.getColumn(0).asString() ? 1 : 'a'; x + x; return record",
            "class depends on the row",
        ),
        (
            "if (record.getColumn(0).asLong() in [7]) return null; return record",
            "depends on its Java class",
        ),
        ("record.getColumn(0).asBigDecimal() % 4; return record", "no `%` for a BigDecimal"),
        (&deep, "nests deeper than 200 levels"),
    ] {
        let said = refusal("v string", groovy(code));
        assert!(said.contains(message) && said.contains("`sql` transformer"), "{said}");
    }
    assert!(refusal("v string", groovy(&" ".repeat(70_000))).contains("longer than 64 KiB"));
}
