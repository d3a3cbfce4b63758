//! Passes over the manifests and files whose partitions or bounds show that no row of them is wanted.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::condition::Condition;
use crate::iceberg::spec::{Column, DataFile, Entry, Manifest, Metadata, Transform, Type, Value};

/// What is known of some values. A bound that is missing is unknown.
pub(crate) struct Range<'a> {
    pub lower: Option<Value<'a>>,
    pub upper: Option<Value<'a>>,
    may_have_null: bool,
    may_have_value: bool,
}

impl<'a> Range<'a> {
    pub fn of_column(file: &'a DataFile, Column { id, kind, .. }: &Column) -> Self {
        let nulls = file.null_counts.get(id);
        let bounds = [file.lower_bounds.get(id), file.upper_bounds.get(id)];
        Self {
            may_have_null: nulls != Some(&0),
            may_have_value: nulls != Some(&file.records),
            ..Self::between(bounds, kind, file.nan_counts.get(id) != Some(&0))
        }
    }

    fn between(bounds: [Option<&'a Vec<u8>>; 2], kind: &Type, may_have_nan: bool) -> Self {
        // Java has compared UUIDs as signed numbers, so their bounds may be in either order.
        let decode = |bytes: &'a Vec<u8>| {
            Value::decode(bytes, kind).filter(|it| !it.is_nan() && *kind != Type::Uuid)
        };
        let [lower, upper] = bounds.map(|bound| bound.and_then(decode));
        let upper = upper.filter(|_| !(may_have_nan && kind.is_floating()));
        Self { lower, upper, may_have_null: true, may_have_value: true }
    }

    fn may_compare(&self, order: Ordering, constant: &Value<'_>) -> bool {
        let lower = self.lower.as_ref().map_or(Less, |lower| lower.compare(constant));
        let upper = self.upper.as_ref().map_or(Greater, |upper| upper.compare(constant));
        self.may_have_value && lower <= order && order <= upper
    }

    /// The same, where these values are what `transform` has made of those that are compared.
    fn may_come_from(
        &self,
        order: Ordering,
        constant: &Value<'_>,
        (transform, source): (&Transform, &Type),
    ) -> bool {
        let Some(result) = transform.apply(constant.clone(), source) else { return true };
        let may_be = |order| self.may_compare(order, &result);
        match (transform, &result) {
            (Transform::Identity, _) => may_be(order),
            (Transform::Bucket(_), _) => self.may_have_value && (order != Equal || may_be(Equal)),
            // Java used to put times before 1970 into the partition after theirs.
            (_, Value::Whole(before @ ..0)) if transform.is_of_time() => {
                may_be(order) || may_be(Equal) || self.may_compare(Equal, &Value::Whole(before + 1))
            }
            _ => may_be(order) || may_be(Equal),
        }
    }
}

/// For a column, what is known of its values or of those of a transform of it.
type Ranges<'a> = dyn Fn(&Column) -> Vec<(&'a Transform, Range<'a>)> + 'a;

fn may_match(condition: &Condition, columns: &[Column], ranges: &Ranges<'_>) -> bool {
    match condition {
        Condition::All(parts) => parts.iter().all(|part| may_match(part, columns, ranges)),
        Condition::Any(parts) => parts.iter().any(|part| may_match(part, columns, ranges)),
        Condition::IsNull(at, is_null) => ranges(&columns[*at])
            .iter()
            .all(|(_, range)| if *is_null { range.may_have_null } else { range.may_have_value }),
        Condition::Compare(at, orders, constant) => {
            let (ranges, kind) = (ranges(&columns[*at]), &columns[*at].kind);
            let may_be = |order: &Ordering| {
                ranges.iter().all(|(by, it)| it.may_come_from(*order, constant, (by, kind)))
            };
            orders.iter().any(may_be)
        }
    }
}

/// The fields of a spec that say something of `column`: their positions, transforms and types.
fn fields_of<'a>(
    column: &Column,
    spec_id: i32,
    metadata: &'a Metadata,
) -> Vec<(usize, &'a Transform, Type)> {
    let fields =
        metadata.spec_with(spec_id).map_or(&[][..], |spec| &spec.fields).iter().enumerate();
    let fields =
        fields.filter(|(_, it)| it.source_id == column.id && it.transform != Transform::Void);
    fields
        .filter_map(|(at, it)| Some((at, &it.transform, it.transform.result(&column.kind)?)))
        .collect()
}

pub(super) fn may_list(
    condition: &Condition,
    columns: &[Column],
    manifest: &Manifest,
    metadata: &Metadata,
) -> bool {
    may_match(condition, columns, &|column| {
        let range = |(at, transform, kind): (usize, _, Type)| {
            let summary = manifest.summaries.get(at)?;
            let bounds = [summary.lower.as_ref(), summary.upper.as_ref()];
            let range = Range::between(bounds, &kind, summary.has_nan != Some(false));
            Some((transform, Range { may_have_null: summary.has_null, ..range }))
        };
        fields_of(column, manifest.spec_id, metadata).into_iter().filter_map(range).collect()
    })
}

pub(super) fn may_hold(
    condition: &Condition,
    columns: &[Column],
    entry: &Entry,
    metadata: &Metadata,
) -> bool {
    may_match(condition, columns, &|column| {
        let range = |(at, transform, _): (usize, _, Type)| {
            let value = entry.file.partition.get(at)?;
            let (may_have_null, may_have_value) = (value.is_none(), value.is_some());
            Some((
                transform,
                Range { lower: value.clone(), upper: value.clone(), may_have_null, may_have_value },
            ))
        };
        let of_partition = fields_of(column, entry.spec_id, metadata).into_iter().filter_map(range);
        of_partition
            .chain([(&Transform::Identity, Range::of_column(&entry.file, column))])
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int32Array};
    use datax_arrow_engine::JobContext;

    use super::*;
    use crate::iceberg::spec::{Schema, Values};

    /// A condition on `n`, and whether it holds for `value`, in SQL's three-valued logic.
    fn condition(
        random: &mut fastrand::Rng,
        value: Option<i32>,
        depth: u8,
    ) -> (String, Option<bool>) {
        let (a, b) = (random.i32(-9..9), random.i32(-9..9));
        match random.u8(..if depth == 0 { 6 } else { 9 }) {
            0 if b < 0 => (format!("n = {a}"), value.map(|n| n == a)),
            0 if b < 5 => (format!("n >= {}", f64::from(a) + 0.5), value.map(|n| n > a)),
            0 => ("n <> 99999999999.5".to_owned(), value.map(|_| true)),
            1 => (format!("n < {a}"), value.map(|n| n < a)),
            2 => (format!("{a} <= n"), value.map(|n| a <= n)),
            3 => (format!("n NOT IN ({a}, {b})"), value.map(|n| n != a && n != b)),
            4 => (format!("n BETWEEN {a} AND {b}"), value.map(|n| a <= n && n <= b)),
            5 => ("n IS NULL".to_owned(), Some(value.is_none())),
            6 => {
                let (text, truth) = condition(random, value, depth - 1);
                (format!("NOT ({text})"), truth.map(|truth| !truth))
            }
            join => {
                let [(left, x), (right, y)] = [(); 2].map(|()| condition(random, value, depth - 1));
                let (word, deciding) = if join == 7 { ("AND", false) } else { ("OR", true) };
                let truth =
                    if [x, y].contains(&Some(deciding)) { Some(deciding) } else { x.and(y) };
                (format!("({left}) {word} ({right})"), truth)
            }
        }
    }

    #[test]
    fn a_condition_holds_as_in_sql_and_no_partition_with_a_wanted_row_is_passed_over() {
        let (mut random, mut passed_over) = (fastrand::Rng::with_seed(8), 0);
        let schema = Schema { fields: vec![Column::new(1, "n", Type::Int)], ..Schema::default() };
        let transforms = [Transform::Identity, Transform::Bucket(3), Transform::Truncate(4)];
        for _ in 0..3000 {
            let value = (random.u8(..5) > 0).then(|| random.i32(-9..9));
            let ((text, truth), mut columns) = (condition(&mut random, value, 3), Vec::new());
            let parsed =
                Condition::parse(&text, &schema, &mut columns, &JobContext::default()).unwrap();
            let array: ArrayRef = Arc::new(Int32Array::from(vec![value]));
            let holds = parsed.evaluate(&|_| Values::new(&array, &Type::Int), 1).unwrap().value(0);
            assert_eq!(holds, truth == Some(true), "{text} for {value:?}");

            let transform = &transforms[random.usize(..3)];
            let result = value.and_then(|n| transform.apply(Value::Whole(n.into()), &Type::Int));
            let (may_have_null, may_have_value) = (value.is_none(), value.is_some());
            let range = || Range {
                lower: result.clone(),
                upper: result.clone(),
                may_have_null,
                may_have_value,
            };
            let is_read = may_match(&parsed, &columns, &|_| vec![(transform, range())]);
            assert!(is_read || !holds, "{text} for {value:?} by {transform}");
            passed_over += usize::from(!is_read);
        }
        assert!(passed_over > 1000, "{passed_over}");
    }
}
