//! The parts of a symbol that can change apart from each other.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Facets: u16 {
        /// One bit for each `Form`: the latest body that is no later than that form.
        const BODIES = 0x7f;
        /// What a caller that does not import a body knows of it, in any form.
        const OUTLINE = 1 << 7;
        const DECLARATION = 1 << 8;
        /// A literal's name, which no job sees. Any other symbol with another name is another symbol.
        const NAME = 1 << 9;
        /// Which input it comes from.
        const HOME = 1 << 10;
        /// How the code that can run uses it.
        const USAGE = 1 << 11;
        /// Its call cycle, and the callees that are simplified before it.
        const ORDER = 1 << 12;
        /// Whether it is going to be compiled or emitted, and whether what is takes its address.
        const LIVENESS = 1 << 13;
        /// Its machine code.
        const CODE = 1 << 14;
        /// Its jobs, or what the solver knows of it, even if the results are as they were.
        const JOBS = 1 << 15;
    }
}
