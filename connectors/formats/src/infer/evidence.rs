//! What the values of a column so far say about its type, in memory that does not grow with them.

use arrow::datatypes::TimeUnit;
use datax_arrow_engine::convert::exact::is_negative_zero;

use super::respell::Spelling;
use super::{Guess, Number, exists, is_non_finite};

/// About values as programs spell them.
#[derive(Clone)]
pub(super) struct Evidence {
    /// The types other than numbers that all fit, the narrowest first.
    others: Vec<Guess>,
    /// Unset once a value is no number.
    numbers: Option<Numbers>,
    has_finite_value: bool,
}

#[derive(Clone)]
struct Numbers {
    whole_digits: usize,
    least_scale: usize,
    scale: usize,
    has_exponent: bool,
    /// Whether there is a NaN, an infinity or a negative zero.
    needs_float: bool,
    fit_integer: bool,
    fit_float: bool,
}

impl Default for Evidence {
    fn default() -> Self {
        let numbers = Numbers {
            whole_digits: 0,
            least_scale: usize::MAX,
            scale: 0,
            has_exponent: false,
            needs_float: false,
            fit_integer: true,
            fit_float: true,
        };
        let others =
            [&[Guess::Boolean, Guess::Bytes, Guess::Date][..], &Guess::TIMESTAMPS].concat();
        Self { others, numbers: Some(numbers), has_finite_value: false }
    }
}

impl Evidence {
    /// Tells whether a type is still possible.
    pub fn observe(&mut self, value: &[u8]) -> bool {
        let is_finite = !is_non_finite(value);
        self.has_finite_value |= is_finite;
        match (&mut self.numbers, Number::read(value)) {
            (Some(numbers), None) if !is_finite => numbers.needs_float = true,
            (Some(numbers), Some(number)) => numbers.add(&number, value),
            _ => self.numbers = None,
        }
        self.others.retain(|guess| guess.fits(value));
        if self.others.first().is_some_and(|guess| guess.is_temporal()) && !exists(value) {
            self.others.clear();
        }
        self.numbers.is_some() || !self.others.is_empty()
    }

    pub fn guess(&self) -> Option<Guess> {
        let guess = self.numbers.as_ref().map_or(self.others.first().copied(), Numbers::guess);
        guess.filter(|_| self.has_finite_value)
    }

    fn has_fraction(&self) -> bool {
        self.numbers.as_ref().is_some_and(|numbers| numbers.scale > 0)
    }
}

impl Numbers {
    fn add(&mut self, number: &Number<'_>, value: &[u8]) {
        self.whole_digits = self.whole_digits.max(number.whole.len());
        self.least_scale = self.least_scale.min(number.fraction.len());
        self.scale = self.scale.max(number.fraction.len());
        self.has_exponent |= number.has_exponent;
        self.needs_float |= value[0] == b'-' && is_negative_zero(value);
        self.fit_integer = self.fit_integer && Guess::Integer.fits(value);
        self.fit_float = self.fit_float && Guess::Float.fits(value);
    }

    fn guess(&self) -> Option<Guess> {
        let (float, scale) = (self.fit_float.then_some(Guess::Float), self.scale as u8);
        // Long fractions of uneven length were printed from binary, and later ones may be longer.
        let is_binary = self.scale > 8 && self.least_scale < self.scale;
        match self.whole_digits + self.scale {
            _ if self.has_exponent || self.needs_float || (is_binary && self.fit_float) => float,
            _ if self.scale == 0 => self.fit_integer.then_some(Guess::Integer),
            ..=14 => Some(Guess::Decimal { precision: 18, scale }),
            15..=38 => Some(Guess::Decimal { precision: 38, scale }),
            _ => float,
        }
    }
}

/// A type, and how its values are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Found {
    pub guess: Guess,
    pub spelling: Option<Spelling>,
}

/// What the job, or a file's other columns, say about values that have two meanings.
#[derive(Clone, Copy, Default)]
pub(crate) struct Customs {
    /// Unset, a comma is a decimal mark only where it can be nothing else.
    pub decimal_comma: Option<bool>,
    /// Whether `1.234` may be a thousand and more, so that it stays text.
    pub may_group_by_points: bool,
    /// Whether the files come from different programs, which need not agree on their numbers.
    pub is_mixed: bool,
    pub date_order: Option<Spelling>,
}

/// About values in any spelling.
#[derive(Clone)]
pub(crate) struct ColumnEvidence {
    plain: Option<Evidence>,
    /// The spellings that all values have.
    spelt: Vec<(Spelling, Evidence)>,
    /// Whether a date is another one with its day first than with its month first.
    has_two_dates: bool,
    has_values: bool,
    buffers: [Vec<u8>; 2],
}

impl ColumnEvidence {
    pub fn new(spellings: &[Spelling]) -> Self {
        Self {
            plain: Some(Evidence::default()),
            spelt: spellings.iter().map(|spelling| (*spelling, Evidence::default())).collect(),
            has_two_dates: false,
            has_values: false,
            buffers: Default::default(),
        }
    }

    /// Tells whether a type is still possible.
    pub fn observe(&mut self, value: &[u8]) -> bool {
        self.has_values = true;
        self.plain.take_if(|plain| !plain.observe(value));
        self.spelt.retain_mut(|(spelling, evidence)| {
            let plain = &mut self.buffers[usize::from(*spelling == Spelling::MonthFirst)];
            plain.clear();
            spelling.respell(value, plain).is_some() && evidence.observe(plain)
        });
        if let [.., (Spelling::DayFirst, _), (Spelling::MonthFirst, _)] = self.spelt[..] {
            self.has_two_dates |= self.buffers[0] != self.buffers[1];
        }
        self.plain.is_some() || !self.spelt.is_empty()
    }

    pub fn has_values(&self) -> bool {
        self.has_values
    }

    fn spelt(&self, spelling: Spelling) -> Option<&Evidence> {
        self.spelt.iter().find(|(own, _)| *own == spelling).map(|(_, evidence)| evidence)
    }

    fn found_as(&self, spelling: Spelling) -> Option<Found> {
        let guess = self.spelt(spelling)?.guess()?;
        let is_date = matches!(spelling, Spelling::DayFirst | Spelling::MonthFirst);
        let is_of_kind = if is_date { guess.is_temporal() } else { guess.is_number() };
        is_of_kind.then_some(Found { guess, spelling: Some(spelling) })
    }

    /// The order of day and month, if only one of them gives dates.
    pub fn date_order(&self) -> Option<Spelling> {
        let orders = [Spelling::DayFirst, Spelling::MonthFirst].map(|it| self.found_as(it));
        orders[0].xor(orders[1])?.spelling
    }

    /// Whether its values are dates whose day and month could each come first.
    pub fn has_open_date_order(&self) -> bool {
        self.has_two_dates
            && self.found_as(Spelling::DayFirst).is_some()
            && self.date_order().is_none()
    }

    /// Whether its values are numbers with a comma that may be a decimal mark.
    pub fn may_have_decimal_comma(&self) -> bool {
        self.spelt(Spelling::DecimalComma).is_some_and(Evidence::has_fraction)
    }

    /// The same, where the comma cannot stand between thousands.
    pub fn has_decimal_comma(&self) -> bool {
        self.may_have_decimal_comma() && self.found_as(Spelling::Thousands).is_none()
    }

    /// Whether its values are numbers whose points all have three digits after them, as `1.234` has.
    pub fn may_group_by_points(&self) -> bool {
        self.plain.as_ref().is_some_and(Evidence::has_fraction)
            && self.found_as(Spelling::DecimalComma).is_some()
    }

    /// Whether its values are numbers with a point that can only be a decimal mark.
    pub fn has_decimal_point(&self) -> bool {
        self.plain.as_ref().is_some_and(Evidence::has_fraction) && !self.may_group_by_points()
    }

    pub fn found(&self, customs: Customs) -> Option<Found> {
        let has_comma = customs.decimal_comma == Some(true);
        if let Some(plain) = &self.plain {
            return match self.may_group_by_points() {
                true if customs.may_group_by_points => None,
                true if has_comma => self.found_as(Spelling::DecimalComma),
                _ => plain.guess().map(|guess| Found { guess, spelling: None }),
            };
        }
        if customs.is_mixed
            && [Spelling::DecimalComma, Spelling::Thousands]
                .iter()
                .any(|it| self.found_as(*it).is_some())
        {
            return None;
        }
        // Without a fraction, groups of digits may be telephone numbers or addresses.
        if has_comma && self.may_have_decimal_comma() {
            return self.found_as(Spelling::DecimalComma);
        }
        if self.spelt(Spelling::Thousands).is_some_and(Evidence::has_fraction) {
            return self.found_as(Spelling::Thousands);
        }
        match self.has_open_date_order() {
            true => self.found_as(customs.date_order?),
            false => self.found_as(self.date_order().unwrap_or(Spelling::DayFirst)),
        }
    }

    /// Whether its values are timestamps with digits beyond microseconds.
    pub fn in_nanoseconds(&self) -> Option<Guess> {
        self.plain.as_ref()?.guess().filter(|guess| {
            matches!(
                guess,
                Guess::WallClock(TimeUnit::Nanosecond) | Guess::Instant(TimeUnit::Nanosecond)
            )
        })
    }
}
