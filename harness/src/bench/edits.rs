//! One-function edits of C, C++ or Rust, in functions drawn by a fixed seed. No edit adds a line.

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
const C_DECLARATIONS: &str = "extern int edit_flag __asm__(\"edit_flag\"), edit_sink[8] __asm__(\"edit_sink\"); \
    void edit_note(const char *) __asm__(\"edit_note\"), edit_count(int) __asm__(\"edit_count\");";
const RUST_DECLARATIONS: &str = "extern \"C\" { static edit_flag: i32; static mut edit_sink: [i32; 8]; \
    fn edit_note(text: *const u8); fn edit_count(n: i32); }";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cpp,
    Rust,
}

pub struct Edit {
    pub file: String,
    pub text: String,
    /// Where in the text the change starts.
    pub offset: usize,
}

pub struct Editor {
    language: Language,
    /// Each name and text.
    files: Vec<(String, String)>,
    /// The bodies that have not been edited yet, between their braces, in random order.
    bodies: Vec<(usize, Range<usize>)>,
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The body of the function whose definition starts `text`. In C and C++ those start in the first column.
fn body_at(text: &str, language: Language, compiled: &BTreeSet<String>) -> Option<Range<usize>> {
    let line = text.lines().next()?;
    let indentation = &line[..line.len() - line.trim_start().len()];
    let name = match language {
        Language::Rust if line.contains("const fn") || line.contains("//") => return None,
        Language::Rust => line.split_once("fn ")?.1.split(|character| !is_in_name(character)).next()?,
        _ if !line.starts_with(char::is_alphabetic) => return None,
        _ => line.split_once('(')?.0.trim_end().rsplit(|character| !is_in_name(character)).next()?,
    };
    if name.is_empty() || !compiled.contains(name) {
        return None;
    }
    let (open, close) = (text.find("{\n")?, text.find(&format!("\n{indentation}}}"))?);
    (open < close && !text[..open].contains(");") && !text[..open].contains('}')).then_some(open + 1..close)
}

impl Editor {
    /// `compiled` holds the names of the functions that survive preprocessing.
    pub fn new(language: Language, files: Vec<(String, String)>, compiled: &BTreeSet<String>) -> Self {
        let mut bodies = Vec::new();
        for (index, (_, text)) in files.iter().enumerate() {
            let mut offset = 0;
            for line in text.split_inclusive('\n').take_while(|line| !line.starts_with("mod tests")) {
                let body = body_at(&text[offset..], language, compiled);
                bodies.extend(body.map(|body| (index, offset + body.start..offset + body.end)));
                offset += line.len();
            }
        }
        fastrand::Rng::with_seed(2718).shuffle(&mut bodies);
        Self { language, files, bodies }
    }

    /// An original file with one more function edited. The edit may lie in code that is compiled out.
    pub fn next(&mut self, kind: Kind) -> Edit {
        loop {
            let (file, body) = self.bodies.pop().expect("a function that has not been edited");
            let (file, source) = &self.files[file];
            let edit = match kind {
                Kind::Constant => raise_literal(source, body),
                _ => Some((body.start..body.start, self.statement(kind))),
            };
            if let Some((place, new)) = edit {
                let text = [&source[..place.start], &new, &source[place.end..]].concat();
                return Edit { file: file.clone(), text, offset: place.start };
            }
        }
    }

    fn statement(&self, kind: Kind) -> String {
        let (number, is_rust) = (self.bodies.len(), self.language == Language::Rust);
        let code = match (kind, is_rust) {
            (Kind::String, false) => format!("if (edit_flag) edit_note(\"edit {number}\");"),
            (Kind::String, true) => format!("if edit_flag != 0 {{ edit_note(b\"edit {number}\".as_ptr()) }}"),
            (Kind::Loop, false) => format!("for (int i = 0; i < edit_flag; i++) edit_sink[i & 7] += {number};"),
            (Kind::Loop, true) => format!("for i in 0..edit_flag {{ edit_sink[i as usize & 7] += {number} }}"),
            (Kind::Call | Kind::Constant, _) => format!("edit_count({number});"),
        };
        if is_rust {
            format!("unsafe {{ {RUST_DECLARATIONS} {code} }};")
        } else {
            format!("{{ {C_DECLARATIONS} {code} }}")
        }
    }

    /// Forgets the functions that start before this share of their file.
    pub fn skip(&mut self, share: f64) {
        self.bodies.retain(|(file, body)| body.start as f64 >= share * self.files[*file].1.len() as f64);
    }
}

/// Adds one to the first decimal literal that follows an operator, outside assertions and comments.
fn raise_literal(source: &str, body: Range<usize>) -> Option<(Range<usize>, String)> {
    let mut offset = body.start;
    source[body].split_inclusive('\n').find_map(|line| {
        let start = offset;
        offset += line.len();
        let code = line.split("/*").next()?.split("//").next()?;
        let follows_operator = |at: usize| code[..at].trim_end().ends_with(['=', '<', '>', '+', '-']);
        let mut digits = code.match_indices(|character: char| character.is_ascii_digit());
        let (at, _) =
            digits.find(|&(at, _)| follows_operator(at) && !code.contains("assert") && !code.contains("**"))?;
        let length = code[at..].find(|character: char| !character.is_alphanumeric())?;
        let value: u64 = code[at..at + length].parse().ok()?;
        Some((start + at..start + at + length, (value + 1).to_string()))
    })
}
