//! What Daytona does not publish. A client must work with and without each.

#[derive(Clone, Copy)]
pub(super) enum Habit {
    /// An accepted change is a 202, and not a 200.
    AcceptsWith202,
    /// A create answers `pending`, and does not hold.
    AnswersBeforeBoot,
    /// A repeated start, pause or delete is a 409, and not a success.
    RefusesRepeats,
    ForksInheritLabels,
    /// An upload or a mkdir creates parents, and a mkdir accepts an existing folder.
    MakesParents,
    /// An upload to a link is refused, and not followed.
    RefusesLinks,
    /// Some lists are bare arrays, and not `{items}`; results are bare bundles, and not `{data}`.
    SendsBareLists,
    /// A stream from an evicted cursor is a 409, and does not start with a warning.
    RefusesExpiredCursors,
    /// A process that a signal ended has an exit code too.
    GivesCodesWithSignals,
}

impl Habit {
    pub(super) fn is_in(self, seed: u64) -> bool {
        seed >> (self as u32) & 1 == 1
    }
}
