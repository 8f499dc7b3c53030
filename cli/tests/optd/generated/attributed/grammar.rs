//! Expands the templates that programs are made of.
//!
//! | in a template | becomes |
//! |---|---|
//! | `«a¦b»` | one of the alternatives, which may nest |
//! | `‹name›` | the expansion of that rule, anew each time |
//! | `‹name=«a¦b»›` | nothing; `‹name›` is from then on that one expansion |
//! | `№` | the number of the feature, so that its names are its own |

use std::collections::HashMap;

use fastrand::Rng;

#[rustfmt::skip]
const RULES: [(&str, &str); 14] = [
    ("k", "«0¦1¦2¦3¦5¦7¦9¦10¦16¦31¦50¦100¦255»"),
    ("operator", "«+¦-¦*¦^¦|¦&»"),
    ("relation", "«<¦<=¦>¦>=¦==¦!=»"),
    // Without side effects, and of type unsigned.
    ("term", "«x¦x¦‹k›u¦(x >> «1¦3»)¦(x % «3¦7¦10»)¦(x ‹relation› ‹k›u ? ‹k›u : x)»"),
    ("value", "«‹term›¦(‹term› ‹operator› ‹term›)¦(‹term› ‹operator› ‹term› ‹operator› ‹term›)»"),
    ("argument", "«x¦x¦‹k›u¦‹value›¦seed»"),
    ("inlining", "«¦¦A(noinline)¦A(noinline)¦A(always_inline)¦A(flatten)¦A(optnone)¦A(minsize)»"),
    ("placement", "«¦¦¦A(cold)¦A(hot)¦A(aligned(64))¦A(section(\"code_«a¦b»\"))¦A(used)¦A(used, retain)»"),
    ("promise", "«¦¦¦A(nothrow)¦A(no_stack_protector)¦A(disable_tail_calls)¦A(no_builtin)¦A(nodebug)»"),
    ("convention", "«¦¦¦¦¦A(preserve_most)¦A(ms_abi)¦A(regcall)»"),
    ("linkage", "«static¦static¦static¦static inline¦¦A(weak)¦A(visibility(\"«hidden¦protected»\"))»"),
    ("function", "‹inlining› ‹placement› ‹promise› ‹linkage›"),
    // A variable with one of these is certain to be the one that the program gets.
    ("definite", "«¦¦A(aligned(32))¦A(used)¦A(section(\"data_«a¦b»\"))¦A(section(\"data_«a¦b»\"))» «static¦static¦»"),
    ("variable", "«‹definite›¦‹definite›¦‹definite›¦A(weak)¦A(visibility(\"hidden\"))»"),
];

pub struct Grammar<'r> {
    random: &'r mut Rng,
    number: usize,
    bound: HashMap<String, String>,
}

impl<'r> Grammar<'r> {
    pub fn new(random: &'r mut Rng, number: usize) -> Self {
        Self { random, number, bound: HashMap::new() }
    }

    pub fn expand(&mut self, template: &str) -> String {
        let Some(start) = template.find(['«', '‹']) else {
            return template.replace('№', &self.number.to_string());
        };
        let (parts, rest) = bracketed(&template[start..]);
        let before = self.expand(&template[..start]);
        let middle = if template[start..].starts_with('«') {
            let chosen = parts[self.random.usize(..parts.len())];
            self.expand(chosen)
        } else {
            self.rule(parts[0])
        };
        before + &middle + &self.expand(rest)
    }

    fn rule(&mut self, name: &str) -> String {
        if let Some((name, template)) = name.split_once('=') {
            let text = self.expand(template);
            self.bound.insert(name.into(), text);
            return String::new();
        }
        match RULES.iter().find(|rule| rule.0 == name) {
            Some((_, template)) => self.expand(template),
            None => self.bound[name].clone(),
        }
    }
}

/// The alternatives inside the bracket that `text` begins with, and what follows it.
fn bracketed(text: &str) -> (Vec<&str>, &str) {
    let (mut parts, mut from, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        let next = at + character.len_utf8();
        depth += i32::from("«‹".contains(character)) - i32::from("»›".contains(character));
        match (depth, character) {
            (0, _) => return ([parts, vec![&text[from..at]]].concat(), &text[next..]),
            (1, '«' | '‹') => from = next,
            (1, '¦') => parts.push(&text[std::mem::replace(&mut from, next)..at]),
            _ => {}
        }
    }
    panic!("a bracket is not closed in {text}")
}
