//! How each symbol is used by all the code that can run.

use optd_jobs::{Kind, Uses};

use super::program::{Form, Program, SymbolId};

pub struct Census {
    /// What the roots lead to, in the order of the output.
    pub reachable: Vec<SymbolId>,
    uses: Vec<Uses>,
    calls: Vec<u32>,
}

impl Census {
    pub fn take(program: &Program, roots: &[SymbolId], form: Form) -> Self {
        let reachable = program.reach(roots, |id| program.references(id, form).map(|(used, _)| used));
        let mut census = Self { reachable, uses: vec![Uses::empty(); program.len()], calls: vec![0; program.len()] };
        for version in census.reachable.iter().filter_map(|&id| program[id].at(form)) {
            for reference in &version.definition.references {
                census.uses[reference.symbol as usize] |= reference.uses;
                census.calls[reference.symbol as usize] += reference.calls;
            }
        }
        census
    }

    fn is_only(&self, program: &Program, id: SymbolId, allowed: Uses) -> bool {
        let uses = self.uses.get(id.index());
        program[id].is_local() && !program[id].pinned && uses.is_some_and(|&uses| allowed.contains(uses))
    }

    pub fn all_callers_known(&self, program: &Program, id: SymbolId) -> bool {
        self.is_only(program, id, Uses::CALLS)
    }

    /// Whether inlining its one call would leave the function dead.
    pub fn has_one_call(&self, program: &Program, id: SymbolId) -> bool {
        self.all_callers_known(program, id) && self.calls[id.index()] == 1 && program[id].symbol.comdat.is_none()
    }

    pub fn is_never_written(&self, program: &Program, id: SymbolId) -> bool {
        let symbol = &program[id].symbol;
        symbol.kind == Kind::Variable && symbol.plain_data && self.is_only(program, id, Uses::READ)
    }
}
