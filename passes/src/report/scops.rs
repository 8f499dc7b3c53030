//! A function's static control parts. Polly finds them; this is how they are kept. Sets are in isl's notation.

use std::fmt;

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::Label;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Polyhedral {
    /// In the order of their entries.
    pub parts: Vec<Scop>,
    /// Every loop, in the order of their headers.
    pub loops: Vec<LoopCoverage>,
    /// Every `llvm.assume` of a condition, in the order of the body.
    pub assumptions: Vec<Assumption>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Scop {
    pub entry: Label,
    /// The first block after it. `None` if it ends with the function.
    pub exit: Option<Label>,
    pub depth: u32,
    pub parameters: Vec<Parameter>,
    /// The values that the parameters are known to have.
    pub context: String,
    /// Optimized code runs only for those of them that are in this set and not in the next.
    pub assumed_context: String,
    pub invalid_context: String,
    /// What became of each of the function's assumptions here.
    pub assumptions: Vec<Treatment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Parameter {
    pub name: String,
    /// A scalar evolution.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct LoopCoverage {
    pub header: Label,
    /// Why it is in no part. `None` if it is in one.
    pub rejection: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Assumption {
    pub block: Label,
    pub condition: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
pub enum Treatment {
    /// With the set that narrows the context.
    Used(String),
    Ignored(Obstacle),
}

/// The ones that say most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Encode, Decode)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    NotAffine,
    /// It is affine, but Polly gave up on its set.
    TooComplex,
    NotDominating,
    NoPart,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAffine => "not affine",
            Self::TooComplex => "too complex",
            Self::NotDominating => "not dominating",
            Self::NoPart => "no static control part",
        })
    }
}

impl Polyhedral {
    /// Why no part uses an assumption. `None` if one does.
    pub fn obstacle(&self, assumption: usize) -> Option<Obstacle> {
        let obstacles = self.parts.iter().filter_map(|part| part.assumptions.get(assumption)).map(|it| match it {
            Treatment::Used(_) => None,
            Treatment::Ignored(obstacle) => Some(*obstacle),
        });
        obstacles.min().unwrap_or(Some(Obstacle::NoPart))
    }

    /// Jobs know statics only by placeholders.
    pub fn rename_symbols(&mut self, rename: impl Fn(&str) -> String) {
        let parameters = self.parts.iter_mut().flat_map(|part| &mut part.parameters).map(|it| &mut it.value);
        let rejections = self.loops.iter_mut().filter_map(|natural| natural.rejection.as_mut());
        let conditions = self.assumptions.iter_mut().map(|assumption| &mut assumption.condition);
        for text in parameters.chain(rejections).chain(conditions) {
            *text = rename(text);
        }
    }
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "assumption {} in {}", self.condition, self.block)
    }
}

/// Indented to stand under a function's name.
impl fmt::Display for Polyhedral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.parts {
            let exit = part.exit.map_or("the end".into(), |exit| exit.to_string());
            writeln!(f, "  static control part from {} to {exit}, loop depth {}", part.entry, part.depth)?;
            for Parameter { name, value } in &part.parameters {
                writeln!(f, "    parameter {name} = {value}")?;
            }
            writeln!(f, "    context: {}", part.context)?;
            writeln!(f, "    assumed context: {}", part.assumed_context)?;
            writeln!(f, "    invalid context: {}", part.invalid_context)?;
            for (assumption, treatment) in self.assumptions.iter().zip(&part.assumptions) {
                match treatment {
                    Treatment::Used(set) => writeln!(f, "    {assumption} is used: {set}")?,
                    Treatment::Ignored(obstacle) => writeln!(f, "    {assumption} is ignored: {obstacle}")?,
                }
            }
        }
        for natural in &self.loops {
            if let Some(rejection) = &natural.rejection {
                writeln!(f, "  loop {} is in no static control part: {rejection}", natural.header)?;
            }
        }
        for assumption in self.assumptions.iter().filter(|_| self.parts.is_empty()) {
            writeln!(f, "  {assumption} is ignored: {}", Obstacle::NoPart)?;
        }
        if self.loops.is_empty() { writeln!(f, "  no loops") } else { Ok(()) }
    }
}
