//! Which of the inputs' definitions and declarations of one name prevails, by the rules of `llvm-link`.

use optd_jobs::{Binding, Linkage, Visibility};

/// What one input says about a name.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub binding: Binding,
    pub is_defined: bool,
    /// The linker has chosen another, or it is in a comdat that an earlier input has too.
    pub is_discarded: bool,
    /// The size of a variable, and its alignment.
    pub layout: (u64, u64),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Clash {
    /// These two candidates are strong definitions.
    Duplicate([usize; 2]),
    /// The largest common symbol is not the most aligned.
    Alignment,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    WeakReference,
    Reference,
    AvailableExternally,
    /// Better than nothing, where the comdat that prevailed lacks this member.
    Discarded,
    LinkOnce,
    Weak,
    Common(u64, u64),
    Strong,
}

fn strength(candidate: &Candidate) -> Strength {
    match candidate.binding.linkage {
        Linkage::ExternalWeak => Strength::WeakReference,
        _ if !candidate.is_defined => Strength::Reference,
        Linkage::AvailableExternally => Strength::AvailableExternally,
        _ if candidate.is_discarded => Strength::Discarded,
        Linkage::LinkOnceAny | Linkage::LinkOnceOdr => Strength::LinkOnce,
        Linkage::WeakAny | Linkage::WeakOdr => Strength::Weak,
        Linkage::Common => Strength::Common(candidate.layout.0, candidate.layout.1),
        Linkage::External | Linkage::Appending | Linkage::Internal | Linkage::Private => Strength::Strong,
    }
}

/// The same, except that the definition may not be left out when nothing uses it.
pub fn indispensable(linkage: Linkage) -> Linkage {
    match linkage {
        Linkage::LinkOnceAny => Linkage::WeakAny,
        Linkage::LinkOnceOdr => Linkage::WeakOdr,
        other => other,
    }
}

/// The candidate that prevails, and its binding once the others have had their say. They are in the order of their inputs,
/// and there is at least one.
pub fn choose(candidates: &[Candidate]) -> Result<(usize, Binding), Clash> {
    let mut best = 0;
    for (index, candidate) in candidates.iter().enumerate().skip(1) {
        match (strength(&candidates[best]), strength(candidate)) {
            (Strength::Strong, Strength::Strong) => return Err(Clash::Duplicate([best, index])),
            (so_far, this) if this > so_far => best = index,
            _ => {}
        }
    }
    let chosen = candidates[best];
    let mut binding = chosen.binding;
    for other in candidates {
        binding.visibility = match (binding.visibility, other.binding.visibility) {
            (Visibility::Hidden, _) | (_, Visibility::Hidden) => Visibility::Hidden,
            (Visibility::Default, visibility) | (visibility, _) => visibility,
        };
        binding.unnamed_address = binding.unnamed_address.min(other.binding.unnamed_address);
        binding.constant &= chosen.is_defined || other.binding.constant;
        if other.is_defined && !other.binding.linkage.is_discardable() {
            binding.linkage = indispensable(binding.linkage);
        }
        if [binding, other.binding].map(|it| it.linkage) == [Linkage::Common; 2] && other.layout.1 > chosen.layout.1 {
            return Err(Clash::Alignment);
        }
    }
    binding.dso_local |= binding.visibility != Visibility::Default && binding.linkage != Linkage::ExternalWeak;
    Ok((best, binding))
}

#[cfg(test)]
mod tests {
    use optd_jobs::Linkage::*;

    use super::*;

    fn defined(linkage: Linkage) -> Candidate {
        let binding =
            Binding { linkage, visibility: Visibility::Default, dso_local: false, constant: true, unnamed_address: 2 };
        Candidate { binding, is_defined: true, is_discarded: false, layout: (4, 4) }
    }

    fn declared(linkage: Linkage) -> Candidate {
        Candidate { is_defined: false, ..defined(linkage) }
    }

    fn chosen(candidates: &[Candidate]) -> (usize, Linkage) {
        choose(candidates).map(|(index, binding)| (index, binding.linkage)).unwrap()
    }

    #[test]
    fn the_stronger_prevails_and_among_equals_the_first() {
        let rising = [declared(ExternalWeak), declared(External)];
        let rising =
            [&rising[..], &[AvailableExternally, LinkOnceOdr, WeakAny, Common, External].map(defined)].concat();
        for pair in rising.windows(2) {
            assert_eq!((chosen(pair).0, chosen(&[pair[1], pair[0]]).0, chosen(&[pair[0], pair[0]]).0), (1, 0, 0));
        }
        assert_eq!(choose(&[External, WeakAny, External].map(defined)), Err(Clash::Duplicate([0, 2])));
    }

    #[test]
    fn a_discarded_member_of_a_comdat_loses_but_keeps_the_symbol_in_the_output() {
        let discarded = |linkage| Candidate { is_discarded: true, ..defined(linkage) };
        assert_eq!(chosen(&[defined(LinkOnceOdr), discarded(WeakOdr)]), (0, WeakOdr));
        assert_eq!(chosen(&[defined(External), discarded(External)]), (0, External));
        assert_eq!(chosen(&[declared(External), discarded(LinkOnceOdr)]), (1, LinkOnceOdr));
    }

    #[test]
    fn the_largest_common_prevails() {
        let common = |layout| Candidate { layout, ..defined(Common) };
        assert_eq!(chosen(&[common((4, 4)), common((40, 16)), common((8, 8))]).0, 1);
        assert_eq!(choose(&[common((4, 32)), common((40, 16))]), Err(Clash::Alignment));
    }

    #[test]
    fn any_declaration_can_hide_a_symbol_or_make_its_address_matter() {
        let mut wary = declared(External);
        wary.binding = Binding { visibility: Visibility::Hidden, unnamed_address: 0, constant: false, ..wary.binding };
        let (_, binding) = choose(&[defined(External), wary]).unwrap();
        assert_eq!(binding, Binding { dso_local: true, constant: true, ..wary.binding });
        assert!(!choose(&[declared(External), wary]).unwrap().1.constant);
    }
}
