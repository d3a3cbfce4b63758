//! Where a transformer's columns come from. A delete has only a key, which must find its way
//! past the transformers.

/// What a [`crate::Transform`], or a series of them, does with its input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lineage {
    /// For each output, the input that it is, unless it is computed.
    pub sources: Vec<Option<usize>>,
    /// The inputs that anything is computed from.
    pub reads: Vec<usize>,
    /// Whether it filters.
    pub drops_rows: bool,
}

impl Lineage {
    /// Of no transformer at all.
    pub(crate) fn untouched(columns: usize) -> Self {
        Self { sources: (0..columns).map(Some).collect(), ..Self::default() }
    }

    pub(crate) fn followed_by(mut self, next: &Self) -> Self {
        self.reads.extend(next.reads.iter().filter_map(|input| self.sources[*input]));
        Self {
            sources: next.sources.iter().map(|input| self.sources[(*input)?]).collect(),
            reads: self.reads,
            drops_rows: self.drops_rows || next.drops_rows,
        }
    }

    /// The outputs that are one of `inputs`.
    pub(crate) fn outputs_of(&self, inputs: &[usize]) -> Vec<usize> {
        let is_one = |at: &usize| self.sources[*at].is_some_and(|input| inputs.contains(&input));
        (0..self.sources.len()).filter(is_one).collect()
    }

    /// The first output that is this input.
    pub(crate) fn output_of(&self, input: usize) -> Option<usize> {
        self.sources.iter().position(|source| *source == Some(input))
    }
}
