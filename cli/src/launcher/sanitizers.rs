//! Reads the `clang -cc1` options that say which sanitizers there are, and how LLVM's passes for them are to run.

use optd_jobs::{AddressChecks, COVERAGE_FEATURES, Sanitizers};

use super::refusal::{Reason, Refusal};
use super::release::Release;

/// The sanitizers that no pass of LLVM's has a part in. A fuzzer's coverage has options of its own.
#[rustfmt::skip]
const IN_FRONT_END: &[&str] = &[
    "alignment", "array-bounds", "bool", "builtin", "enum", "float-cast-overflow", "float-divide-by-zero", "function",
    "fuzzer", "fuzzer-no-link", "implicit-bitfield-conversion", "implicit-integer-sign-change",
    "implicit-signed-integer-truncation", "implicit-unsigned-integer-truncation", "integer-divide-by-zero", "leak",
    "nonnull-attribute", "null", "nullability-arg", "nullability-assign", "nullability-return", "object-size",
    "pointer-overflow", "return", "returns-nonnull-attribute", "shift-base", "shift-exponent",
    "signed-integer-overflow", "unreachable", "unsigned-integer-overflow", "unsigned-shift-base", "vla-bound", "vptr",
];

const USE_AFTER_RETURN: [&str; 3] = ["never", "runtime", "always"];

pub struct SanitizerOptions {
    all: Sanitizers,
    has_address: bool,
    /// Counts only with `has_address`, which may come later.
    address: AddressChecks,
    strips_dead_variables: bool,
}

impl Default for SanitizerOptions {
    fn default() -> Self {
        let address =
            AddressChecks { recover: false, use_after_scope: false, use_after_return: 1, odr_indicators: true };
        Self { all: Sanitizers::default(), has_address: false, address, strips_dead_variables: false }
    }
}

impl SanitizerOptions {
    /// False if the option is not one of those that this reads.
    pub fn read(&mut self, option: &str, release: Release) -> Result<bool, Refusal> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let refusal = || Reason::Sanitizer.because(option);
        let feature = name.strip_prefix("-fsanitize-coverage-").filter(|it| COVERAGE_FEATURES.contains(it));
        match name {
            "-fsanitize" => value.split(',').try_for_each(|sanitizer| self.add(sanitizer, release))?,
            "-fsanitize-recover" => self.address.recover |= value.split(',').any(|it| it == "address"),
            "-fsanitize-address-use-after-scope" => self.address.use_after_scope = true,
            "-fno-sanitize-address-use-odr-indicator" => self.address.odr_indicators = false,
            "-fsanitize-address-globals-dead-stripping" => self.strips_dead_variables = true,
            "-fsanitize-address-use-after-return" => {
                self.address.use_after_return =
                    USE_AFTER_RETURN.iter().position(|it| *it == value).ok_or_else(refusal)? as u8;
            }
            "-fsanitize-coverage-type" if release.older().is_none() => {
                self.all.coverage_level =
                    value.parse().ok().filter(|level| (1..=3).contains(level)).ok_or_else(refusal)?;
            }
            _ if feature.is_some() => self.all.coverage.extend(feature.map(str::to_owned)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A sanitizer's runtime belongs to its own release.
    fn add(&mut self, sanitizer: &str, release: Release) -> Result<(), Refusal> {
        match (sanitizer, release.older()) {
            ("address", None) => self.has_address = true,
            ("thread", None) => self.all.thread = true,
            (_, None) if IN_FRONT_END.contains(&sanitizer) => {}
            _ => return Err(Reason::Sanitizer.because(format!("-fsanitize={sanitizer}"))),
        }
        Ok(())
    }

    /// `None` if no pass has anything to do.
    pub fn finish(self) -> Result<Option<Sanitizers>, Refusal> {
        // The other way of registering variables needs a table of all those in the module.
        if self.has_address && !self.strips_dead_variables {
            return Err(Reason::Sanitizer.because("-fno-sanitize-address-globals-dead-stripping"));
        }
        if let (Some(feature), 0) = (self.all.coverage.first(), self.all.coverage_level) {
            return Err(Reason::Sanitizer.because(format!("-fsanitize-coverage={feature}")));
        }
        let all = Sanitizers { address: self.has_address.then_some(self.address), ..self.all };
        Ok((all != Sanitizers::default()).then_some(all))
    }
}
