//! C programs of any number of files, each with 100 small functions. Every function has a part in what is printed.
//!
//! A file has ten groups of ten. A group's entry calls an entry and an inlinable getter in earlier files, which makes the
//! first files popular. Neighbouring files call each other, and so do some statics. Six functions in ten can be inlined.

use fastrand::Rng;

use crate::edits::Kind;

pub const FUNCTIONS_PER_FILE: usize = 100;
const GROUPS: usize = 10;

/// One group. `#` stands for its number, `$` for its file's and its own, `K` for a constant, and `@NAME` for the place
/// where that function is edited.
const GROUP: &str = r#"
static const u table_#[4] = {K, K, K, K};
static u count_#;
static u scale_#(u x) { @scale return x * (K | 1) + 1; }
static u fold_#(u x) { @fold return x ^ x >> 7 ^ K; }
static u pick_#(u x) { @pick return table_#[x & 3] + x; }
static u bump_#(u x) { @bump return count_# += x; }
static APART u hash_#(u x) { @hash return mix(scale_#(x), K); }
static APART u label_#(u x) { @label return note("group $", fold_#(x)); }
static u even_#(u x, u n);
static u odd_#(u x, u n) { @odd return ODD; }
static APART u even_#(u x, u n) { @even return n ? odd_#(x + K, n - 1) * 3 : x; }
u get_$(u x) { @get return pick_#(x) + K; }
u GETTER(u), CALLEE(u, u);
APART u entry_$(u x, u depth) {
  @entry x = hash_#(x) + label_#(bump_#(x)) + even_#(x, 2 + (x & 3)) + get_$(x) + GETTER(x);
  return depth ? CALLEE(x, depth - 1) + K : x;
}
"#;

const HEADER: &str =
    "typedef unsigned u;\n#define APART __attribute__((noinline))\nu mix(u, u), note(const char *, u);\n";

/// One more statement in one function.
#[derive(Clone, Copy)]
pub struct Edit {
    pub file: usize,
    group: usize,
    function: &'static str,
    kind: Kind,
}

/// Each in a file of its own, so there must be ten. The same functions' roles and kinds come in every program.
pub fn edits(files: usize) -> Vec<Edit> {
    let roles = [
        ("scale", Kind::Constant),
        ("label", Kind::String),
        ("entry", Kind::Call),
        ("hash", Kind::Loop),
        ("get", Kind::Constant),
        ("odd", Kind::Constant),
        ("bump", Kind::Call),
        ("even", Kind::Loop),
        ("fold", Kind::String),
    ];
    let mut random = Rng::with_seed(2718);
    let edit = |(index, (function, kind))| Edit {
        file: (index + 1) * files / (roles.len() + 1),
        group: random.usize(..GROUPS),
        function,
        kind,
    };
    roles.into_iter().enumerate().map(edit).collect()
}

fn statement(kind: Kind) -> &'static str {
    match kind {
        Kind::Constant => "x += 12345;",
        Kind::String => "x = note(\"edited\", x);",
        Kind::Call => "{ u entry_0_1(u, u); x ^= entry_0_1(x, 0); }",
        Kind::Loop => "for (u i = 0, end = 1 + (x & 7); i < end; i++) x = x * 5 + i;",
    }
}

/// One of `files` files. A program's files are also the first ones of any larger program.
pub fn file(file: usize, files: usize, edit: Option<Edit>) -> String {
    let mut random = Rng::with_seed(file as u64);
    let mut text = String::from(HEADER);
    for group in 0..GROUPS {
        let getter = format!("get_{}_{}", random.usize(..=file), random.usize(..GROUPS));
        let callee = match group {
            0 => format!("entry_{}_0", (file ^ 1).min(files - 1)),
            _ => format!("entry_{}_{}", random.usize(..=file), random.usize(..group)),
        };
        let mut code = GROUP.replace("ODD", if group % 5 == 0 { "n ? even_#(x ^ K, n - 1) + x : x" } else { "x + n" });
        if let Some(edit) = edit.filter(|edit| edit.group == group) {
            code = code.replace(&format!("@{}", edit.function), statement(edit.kind));
        }
        let code = code.replace("GETTER", &getter).replace("CALLEE", &callee).replace('#', &group.to_string());
        let code = code.replace('$', &format!("{file}_{group}"));
        let code = code.split(' ').filter(|word| !word.starts_with('@')).collect::<Vec<_>>().join(" ");
        for part in code.split_inclusive('K') {
            text += &part.replace('K', &format!("{}u", random.u32(2..)));
        }
    }
    let entries: String = (0..GROUPS).map(|group| format!("entry_{file}_{group}, ")).collect();
    text + &format!("u (*const entries_{file}[])(u, u) = {{{entries}0}};\n")
}

/// The file with `main` and the two functions that every other file calls.
pub fn main_file(files: usize) -> String {
    let declarations: String = (0..files).map(|file| format!("extern Entry entries_{file}[];\n")).collect();
    let tables: String = (0..files).map(|file| format!("entries_{file}, ")).collect();
    format!(
        r#"{HEADER}int printf(const char *, ...);
typedef u (*const Entry)(u, u);
{declarations}static Entry *const files[] = {{{tables}0}};
u mix(u x, u y) {{ return (x << 5 | x >> 27) ^ y; }}
APART u note(const char *text, u x) {{ while (*text) x = x * 31 + *text++; return x; }}
int main(int count, char **words) {{
  for (u file = 0; files[file]; file++) {{
    u x = file;
    for (Entry *entry = files[file]; *entry; entry++) x = x * 33 + (*entry)(x, count + 2);
    printf("%u\n", x);
  }}
}}
"#
    )
}
