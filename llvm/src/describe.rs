//! Describes live symbols as the plain data that the engine works with.

use optd_jobs::{
    Blob, Constants, Definition, Fallback, InlineAssembly, Inlining, Kind, PLACEHOLDER_PREFIX, Reason, Reference,
    Share, Symbol, Uses,
};
use rustc_hash::FxHashMap;

use crate::debug::Catalog;
use crate::global::Global;
use crate::shim::{self, Assembly, Encoded};
use crate::trails;

/// The symbols to describe of a module whose bodies are still in the bitcode.
#[derive(Clone, Copy)]
pub struct Selection<'s> {
    pub share: Share,
    /// The numbers of the functions that are known already, in ascending order.
    pub except: &'s [u32],
}

impl Selection<'_> {
    pub const ALL: Self = Self { share: Share::ALL, except: &[] };
}

/// Numbers symbols in the order in which they are first seen.
#[derive(Default)]
pub struct Describer<'ir> {
    numbers: FxHashMap<Global<'ir>, u32>,
    /// Numbered, but not yet described.
    pending: Vec<Global<'ir>>,
    next: u32,
    /// A job's results are stored and imported. An input's bodies are neither.
    is_result: bool,
    /// Whether an input's functions get immediates.
    pub hoists: bool,
    /// Whether a result's functions get trails.
    pub follows_trails: bool,
    catalog: Option<&'ir Catalog<'ir>>,
    /// See [`optd_jobs::Split::refusals`].
    pub refusals: Vec<(u32, Fallback)>,
}

impl<'ir> Describer<'ir> {
    /// For a whole module, whose symbols are numbered in its own order.
    pub fn of_module(globals: impl Iterator<Item = Global<'ir>>, catalog: Option<&'ir Catalog<'ir>>) -> Self {
        let mut describer = Self { catalog, ..Self::default() };
        globals.for_each(|global| _ = describer.number(global));
        describer
    }

    /// For a unit, some of whose members may have been deleted. Numbers past theirs go to what passes created.
    pub fn of_unit(members: &[Option<Global<'ir>>]) -> Self {
        let numbers = members.iter().zip(0..).filter_map(|(member, number)| Some(((*member)?, number))).collect();
        Self { numbers, next: members.len() as u32, is_result: true, ..Self::default() }
    }

    fn number(&mut self, global: Global<'ir>) -> u32 {
        *self.numbers.entry(global).or_insert_with(|| {
            self.pending.push(global);
            self.next += 1;
            self.next - 1
        })
    }

    /// The symbol that has been given `number`, where `members` are those of [`Self::of_unit`].
    pub fn global(&self, members: &[Option<Global<'ir>>], number: u32) -> Option<Global<'ir>> {
        let number = number as usize;
        members.get(number).copied().unwrap_or_else(|| self.pending.get(number - members.len()).copied())
    }

    /// Describes every symbol that has been given a number here, and in turn those that they mention.
    ///
    /// With a `selection` it describes only those, whose bodies are still in the bitcode. Reading each just
    /// before it is encoded, and dropping it just after, keeps the work in the processor's cache.
    pub fn symbols(&mut self, selection: Option<Selection<'_>>) -> Result<Vec<Symbol>, Fallback> {
        let Selection { share: Share { index, count }, except } = selection.unwrap_or(Selection::ALL);
        let mut numbers = (index..).step_by(count as usize).filter(|number| except.binary_search(number).is_err());
        let (mut symbols, known) = (Vec::new(), self.pending.len());
        while let Some(&global) = numbers.next().and_then(|number| self.pending.get(number as usize)) {
            symbols.push(if selection.is_some() && global.has_body() {
                global.with_body(|| self.symbol(global)).ok_or_else(|| unknown(global, "a damaged body"))??
            } else {
                self.symbol(global)?
            });
        }
        match self.pending.get(known).filter(|_| count > 1) {
            Some(&added) => Err(unknown(added, "a number that the other shares do not know")),
            None => Ok(symbols),
        }
    }

    fn symbol(&mut self, global: Global<'ir>) -> Result<Symbol, Fallback> {
        let traits = global.traits();
        let binding = global.binding();
        let name = str::from_utf8(global.name()).ok().filter(|name| !name.contains('\0'));
        let name = name.ok_or_else(|| unknown(global, "a name that is not text"))?;
        if !binding.linkage.is_local() && (name.is_empty() || name.contains(PLACEHOLDER_PREFIX)) {
            return Err(unknown(global, "an exported name that is empty or reserved"));
        }
        if traits.sections.iter().any(|section| section.contains(PLACEHOLDER_PREFIX)) {
            return Err(unknown(global, "a section with a reserved name"));
        }
        // Callers need nothing of what is refused in a function's header, such as its garbage collector.
        let Encoded { bytes: header, refusal, .. } = global.encode_header();
        let definition = match &*refusal {
            "" => self.definition(global)?,
            what if global.has_body() => self.set_apart(global, unknown(global, what))?,
            what => return Err(unknown(global, what)),
        };
        Ok(Symbol {
            name: name.into(),
            kind: global.kind(),
            header: Blob::new(header),
            binding,
            comdat: global.comdat().map_err(|what| unknown(global, what))?,
            interposable: traits.interposable,
            exact: traits.exact,
            plain_data: traits.plain_data,
            sized: traits.sized,
            sections: traits.sections,
            alignment: traits.alignment,
            bytes: traits.bytes,
            is_library: !binding.linkage.is_local() && shim::is_library_name(name),
            thread_local: global.is_thread_local(),
            scalar: global.scalar(),
            definition,
        })
    }

    pub fn definition(&mut self, global: Global<'ir>) -> Result<Option<Definition>, Fallback> {
        let Some((encoded, mentioned)) = global.encode_body(self.catalog.map(Catalog::native), self.hoists) else {
            return Ok(None);
        };
        if encoded.refusal.is_empty() {
            return Ok(Some(self.described(global, encoded, mentioned)));
        }
        let is_for_debug_info = self.catalog.is_some() && global.has_attribute("presplitcoroutine");
        let reason = if is_for_debug_info { Reason::DebugInfo } else { Reason::UnknownIr };
        self.set_apart(global, Fallback { reason, ..unknown(global, &encoded.refusal) })
    }

    /// Leaves a definition of an input to the unsplit group. It is too late for that in a job's result.
    fn set_apart(&mut self, global: Global<'ir>, refusal: Fallback) -> Result<Option<Definition>, Fallback> {
        if self.is_result {
            return Err(refusal);
        }
        let number = self.number(global);
        self.refusals.push((number, refusal));
        Ok(global.survey_body().map(|(surveyed, mentioned)| self.described(global, surveyed, mentioned)))
    }

    fn described(&mut self, global: Global<'ir>, encoded: Encoded, mentioned: Vec<Global<'ir>>) -> Definition {
        let Encoded { bytes, mentions, cost, assembly, origins, immediates, .. } = encoded;
        let has_trails = self.follows_trails && global.has_body();
        let trails = has_trails.then(|| trails::of(global, (&mentioned, &immediates), cost).into());
        let has_image = !self.is_result && !bytes.is_empty() && global.kind() == Kind::Variable;
        let image = has_image.then(|| global.image(&mentioned)).flatten().map(Into::into);
        let references = mentions.iter().zip(mentioned).map(|(mention, global)| Reference {
            symbol: self.number(global),
            uses: Uses(mention.uses),
            constants: Constants(mention.constants),
            calls: mention.calls,
        });
        let statement = |Assembly { text, constraints }| InlineAssembly { template: text, constraints };
        let references = references.collect();
        let is_hindered = || self.is_result && (global.has_attribute("presplitcoroutine") || !global.can_be_inlined());
        Definition {
            references,
            origins,
            immediates,
            trails,
            image,
            size: if global.kind() == Kind::Function { cost } else { u32::try_from(bytes.len()).unwrap_or(u32::MAX) },
            body: if self.is_result { Blob::compressed(&bytes) } else { Blob::new(bytes) },
            inlining: match () {
                () if global.has_attribute("alwaysinline") && is_hindered() => Inlining::Eventually,
                () if global.has_attribute("alwaysinline") => Inlining::Always,
                () if global.has_attribute("noinline") || self.is_result && !global.can_be_inlined() => Inlining::Never,
                () if global.has_attribute("inlinehint") => Inlining::Hinted,
                () => Inlining::Allowed,
            },
            assembly: assembly.into_iter().map(statement).collect(),
        }
    }
}

pub fn header(global: Global<'_>) -> Result<Blob, Fallback> {
    blob(global.encode_header()).map_err(|what| unknown(global, &what))
}

pub fn blob(encoded: Encoded) -> Result<Blob, String> {
    if encoded.refusal.is_empty() { Ok(Blob::new(encoded.bytes)) } else { Err(encoded.refusal) }
}

fn unknown(global: Global<'_>, what: &str) -> Fallback {
    Fallback::new(Reason::UnknownIr, format!("@{} has {what}", String::from_utf8_lossy(global.name())))
}
