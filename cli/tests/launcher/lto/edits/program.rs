//! A small C program of several files, and random edits to it.
//!
//! A function uses only symbols with higher numbers, so the program ends. Every state links: a symbol that wants to be
//! static or hidden is that only while its users allow it.

use std::fmt::Write;

use fastrand::Rng;

/// File 0 has `main`, and is always an object.
pub const FILES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Object,
    Archive,
    SharedLibrary,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct File {
    pub home: Home,
    /// The compiler and its flag for LTO.
    compiler: &'static str,
}

const NATIVE: &str = "clang-22";
const COMPILERS: [&str; 5] =
    ["optd-cc clang-22 -flto", "optd-cc clang-22 -flto=thin", "clang-22 -flto", "clang-22 -flto=thin", NATIVE];

impl File {
    fn random(random: &mut Rng, index: usize) -> Self {
        if index == 0 {
            // So that every link has bitcode.
            return Self { home: Home::Object, compiler: COMPILERS[random.usize(..4)] };
        }
        let home = [Home::Object, Home::Object, Home::Archive, Home::Archive, Home::SharedLibrary][random.usize(..5)];
        Self { home, compiler: if home == Home::SharedLibrary { NATIVE } else { COMPILERS[random.usize(..5)] } }
    }

    pub fn compiler(self) -> String {
        format!("{} {}", self.compiler, if self.home == Home::SharedLibrary { "-fPIC" } else { "-fPIE" })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Linkage {
    Global,
    Weak,
    Static,
    Hidden,
}

const LINKAGES: [Linkage; 4] = [Linkage::Global, Linkage::Weak, Linkage::Static, Linkage::Hidden];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Function,
    NeverInlined,
    Variable,
    Constant,
}

const KINDS: [Kind; 6] =
    [Kind::Function, Kind::Function, Kind::Function, Kind::NeverInlined, Kind::Variable, Kind::Constant];

#[derive(Clone, Copy)]
struct Use {
    symbol: u32,
    /// Chooses between the ways to call or to access it.
    manner: u8,
}

struct Symbol {
    number: u32,
    kind: Kind,
    file: usize,
    linkage: Linkage,
    /// Another file, which has a weak definition with another value.
    rival: Option<usize>,
    value: u32,
    uses: Vec<Use>,
}

impl Symbol {
    fn is_function(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::NeverInlined)
    }

    fn rival(&self) -> Option<usize> {
        self.rival.filter(|&file| file != self.file)
    }

    fn declarator(&self) -> String {
        match self.kind {
            Kind::Function | Kind::NeverInlined => format!("unsigned s{}(unsigned x)", self.number),
            Kind::Variable => format!("unsigned s{}", self.number),
            Kind::Constant => format!("const unsigned s{}", self.number),
        }
    }
}

pub struct Program {
    pub files: [File; FILES],
    /// By number. The first is what `main` calls.
    symbols: Vec<Symbol>,
}

impl Program {
    pub fn new(random: &mut Rng) -> Self {
        let root = Symbol {
            number: 0,
            kind: Kind::Function,
            file: 0,
            linkage: Linkage::Global,
            rival: None,
            value: 1,
            uses: vec![],
        };
        let mut program = Self { files: std::array::from_fn(|index| File::random(random, index)), symbols: vec![root] };
        for _ in 0..14 {
            program.add_symbol(random);
        }
        for _ in 0..8 {
            let user = random.usize(..program.symbols.len());
            program.add_use(random, user);
        }
        program
    }

    /// Changes at least one file's source, compiler or home, and says how.
    pub fn edit(&mut self, random: &mut Rng) -> &'static str {
        let state = |program: &Self| (program.files, (0..FILES).map(|file| program.source(file)).collect::<Vec<_>>());
        let before = state(self);
        loop {
            let kind = self.try_edit(random);
            if state(self) != before {
                return kind;
            }
        }
    }

    fn try_edit(&mut self, random: &mut Rng) -> &'static str {
        let (index, file) = (random.usize(..self.symbols.len()), random.usize(..FILES));
        let symbol = &mut self.symbols[index];
        match random.u8(..14) {
            0 | 1 => {
                symbol.value = random.u32(1..100);
                "body"
            }
            2 => {
                self.add_use(random, index);
                "add a use"
            }
            3 if !symbol.uses.is_empty() => {
                symbol.uses.remove(random.usize(..symbol.uses.len()));
                "remove a use"
            }
            4 => {
                self.add_symbol(random);
                "add a symbol"
            }
            5 if index > 0 => {
                let gone = self.symbols.remove(index).number;
                for symbol in &mut self.symbols {
                    symbol.uses.retain(|used| used.symbol != gone);
                }
                "remove a symbol"
            }
            6 | 7 => {
                symbol.linkage = LINKAGES[random.usize(..4)];
                "linkage"
            }
            8 => {
                symbol.rival = symbol.rival.xor(Some(file));
                "weak rival"
            }
            9..=11 => {
                symbol.file = file;
                "move a symbol"
            }
            _ => {
                self.files[file] = File::random(random, file);
                "move a file"
            }
        }
    }

    fn add_symbol(&mut self, random: &mut Rng) {
        let number = self.symbols.last().unwrap().number + 1;
        let users = self.symbols.iter_mut().filter(|symbol| symbol.is_function()).collect::<Vec<_>>();
        random.choice(users).unwrap().uses.push(Use { symbol: number, manner: random.u8(..) });
        self.symbols.push(Symbol {
            number,
            kind: KINDS[random.usize(..KINDS.len())],
            file: random.usize(..FILES),
            linkage: LINKAGES[random.usize(..4)],
            rival: (random.u8(..6) == 0).then(|| random.usize(..FILES)),
            value: random.u32(1..100),
            uses: Vec::new(),
        });
    }

    fn add_use(&mut self, random: &mut Rng, user: usize) {
        if let Some(used) = random.choice(&self.symbols[user + 1..]).filter(|_| self.symbols[user].is_function()) {
            let used = Use { symbol: used.number, manner: random.u8(..) };
            self.symbols[user].uses.push(used);
        }
    }

    /// The files that use or define a symbol.
    fn files_naming<'p>(&'p self, symbol: &'p Symbol) -> impl Iterator<Item = usize> + 'p {
        let users = self.symbols.iter().filter(|user| user.uses.iter().any(|used| used.symbol == symbol.number));
        users.map(|user| user.file).chain([symbol.file]).chain(symbol.rival()).chain((symbol.number == 0).then_some(0))
    }

    fn specifiers(&self, symbol: &Symbol) -> &'static str {
        let is_shared = |file: usize| self.files[file].home == Home::SharedLibrary;
        let mut files = self.files_naming(symbol);
        match symbol.linkage {
            Linkage::Weak => "__attribute__((weak))",
            Linkage::Static if files.all(|file| file == symbol.file) => "static",
            Linkage::Hidden if files.all(|file| is_shared(file) == is_shared(symbol.file)) => {
                "__attribute__((visibility(\"hidden\")))"
            }
            _ => "",
        }
    }

    fn statement(&self, used: Use) -> String {
        let symbol = self.symbols.iter().find(|symbol| symbol.number == used.symbol).unwrap();
        let name = format!("s{}", symbol.number);
        match (symbol.kind, used.manner % 4) {
            (Kind::Variable, 0 | 1) => format!("x += {name}++;"),
            (Kind::Variable | Kind::Constant, _) => format!("x ^= {name};"),
            (_, 0) => format!("x += {name}({});", used.manner),
            (_, 1) => format!("if (x & 4) x ^= {name}(x >> 1);"),
            (_, 2) => format!("{{ unsigned (*volatile call)(unsigned) = {name}; x += call(x); }}"),
            _ => format!("x = {name}(x);"),
        }
    }

    /// A constructor notes that the file is in the program, which for an archive's member is up to the linker.
    pub fn source(&self, file: usize) -> String {
        let mut text = format!(
            "extern unsigned loaded;\n__attribute__((constructor)) static void note(void) {{ loaded += {}; }}\n",
            1 << file
        );
        // From the last, so that each is declared before its users.
        for symbol in self.symbols.iter().rev() {
            let (declarator, value) = (symbol.declarator(), symbol.value);
            _ = if symbol.file == file && symbol.is_function() {
                let inlining = if symbol.kind == Kind::NeverInlined { "__attribute__((noinline))" } else { "" };
                let body: String = symbol.uses.iter().map(|&used| self.statement(used)).collect();
                writeln!(
                    text,
                    "{inlining} {} {declarator} {{ {body} return x * 33 + {value}; }}",
                    self.specifiers(symbol)
                )
            } else if symbol.file == file {
                writeln!(text, "{} {declarator} = {value};", self.specifiers(symbol))
            } else if symbol.rival() == Some(file) {
                let definition = if symbol.is_function() { "{ return x + 1000; }" } else { "= 1000;" };
                writeln!(text, "__attribute__((weak)) {declarator} {definition}")
            } else if self.files_naming(symbol).any(|user| user == file) {
                writeln!(text, "extern {declarator};")
            } else {
                Ok(())
            };
        }
        if file == 0 {
            text += "unsigned loaded; int printf(const char *, ...);\nint main(int count, char **words) {\n  \
                     for (int n = 0; n < 4; n++) printf(\"%u \", s0(count + n));\n  printf(\"%u\", loaded);\n}\n";
        }
        text
    }
}
