//! One-function edits of a C file, in functions drawn by a fixed seed. No edit adds a line.

use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Constant,
    String,
    Call,
    Loop,
}

pub const KINDS: [Kind; 4] = [Kind::Constant, Kind::String, Kind::Call, Kind::Loop];

/// What the inserted code uses. It does nothing while the flag is 0, so the workload's results stay the same.
pub const SUPPORT: &str = "int edit_flag, edit_sink[8]; void edit_note(const char *text) {} void edit_count(int n) {}";
const DECLARATIONS: &str = "extern int edit_flag, edit_sink[8]; void edit_note(const char *), edit_count(int);";

pub struct Editor {
    source: String,
    /// The bodies that have not been edited yet, between their braces, in random order.
    bodies: Vec<Range<usize>>,
}

impl Editor {
    /// `compiled` names the functions that survive preprocessing. Their definitions start in the first column.
    pub fn new(source: String, compiled: &BTreeSet<String>) -> Self {
        let mut bodies = Vec::new();
        let mut offset = 0;
        for line in source.split_inclusive('\n') {
            let name = line.split_once('(').and_then(|(head, _)| head.rsplit([' ', '*']).next());
            let rest = &source[offset..];
            if line.starts_with(char::is_alphabetic)
                && name.is_some_and(|name| compiled.contains(name))
                && let (Some(open), Some(close)) = (rest.find("){\n"), rest.find("\n}"))
                && open < close
                && !rest[..open].contains(");")
            {
                bodies.push(offset + open + 2..offset + close);
            }
            offset += line.len();
        }
        fastrand::Rng::with_seed(2718).shuffle(&mut bodies);
        Self { source, bodies }
    }

    /// The original source with one more function edited. The edit may lie in code that is compiled out.
    pub fn next(&mut self, kind: Kind) -> String {
        loop {
            let body = self.bodies.pop().expect("a function that has not been edited");
            let number = self.bodies.len();
            let insert = |code: String| Some((body.start..body.start, format!("{{ {DECLARATIONS} {code} }}")));
            let edit = match kind {
                Kind::Constant => self.raise_literal(body.clone()),
                Kind::String => insert(format!("if (edit_flag) edit_note(\"edit {number}\");")),
                Kind::Call => insert(format!("edit_count({number});")),
                Kind::Loop => insert(format!("for (int i = 0; i < edit_flag; i++) edit_sink[i & 7] += {number};")),
            };
            if let Some((place, text)) = edit {
                return [&self.source[..place.start], &text, &self.source[place.end..]].concat();
            }
        }
    }

    /// Forgets the functions that start before this share of the file.
    pub fn skip(&mut self, share: f64) {
        self.bodies.retain(|body| body.start as f64 >= share * self.source.len() as f64);
    }

    /// Adds one to the first decimal literal that follows an operator, outside assertions and comments.
    fn raise_literal(&self, body: Range<usize>) -> Option<(Range<usize>, String)> {
        let mut offset = body.start;
        self.source[body].split_inclusive('\n').find_map(|line| {
            let start = offset;
            offset += line.len();
            let code = line.split("/*").next().filter(|code| !code.contains("assert") && !code.contains("**"))?;
            let at =
                code.as_bytes().windows(2).position(|pair| b"=<>+-".contains(&pair[0]) && pair[1].is_ascii_digit())?
                    + 1;
            let length = code[at..].find(|character: char| !character.is_alphanumeric())?;
            let value: u64 = code[at..at + length].parse().ok()?;
            Some((start + at..start + at + length, (value + 1).to_string()))
        })
    }
}
