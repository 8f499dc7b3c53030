//! A crate's modules, with the names that each defines, imports and mentions. Read from tokens, so macros count too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path such as `crate::index::Entry`.
pub type ItemPath = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub defined: BTreeSet<String>,
    pub imports: BTreeMap<String, ItemPath>,
    pub globs: Vec<ItemPath>,
    /// What its code names, and what it imports for itself. A re-export is not among them.
    pub used: Vec<ItemPath>,
}

/// By their paths from the root.
pub type Modules = BTreeMap<ItemPath, Module>;

const DEFINING: [&str; 8] = ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

pub fn load(root: &Path) -> Modules {
    let mut modules = Modules::new();
    read_module(&mut modules, Vec::new(), root, &root.with_file_name(""), parse(root));
    modules
}

fn parse(file: &Path) -> TokenStream {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    text.parse().unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// A token as text. A group is its opening bracket.
fn text(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{".into(),
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => "[".into(),
        TokenTree::Group(_) => "(".into(),
        other => other.to_string(),
    }
}

fn contents(token: &TokenTree) -> TokenStream {
    if let TokenTree::Group(group) = token { group.stream() } else { TokenStream::new() }
}

/// `folder` holds the files of the module's children.
fn read_module(modules: &mut Modules, path: ItemPath, file: &Path, folder: &Path, tokens: TokenStream) {
    let mut module = Module { file: file.into(), ..Module::default() };
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let (mut code, mut index, mut is_test) = (Vec::new(), 0, false);
    while let Some(token) = tokens.get(index) {
        let (word, next) = (text(token), tokens.get(index + 1).map(text).unwrap_or_default());
        if word == "mod" {
            let (body, path, folder) = (&tokens[index + 2], [&path, &[next.clone()][..]].concat(), folder.join(next));
            let own_file = [folder.with_extension("rs"), folder.join("mod.rs")].into_iter().find(|file| file.exists());
            match (text(body).as_str(), own_file) {
                // Unit tests may use the whole crate.
                _ if is_test => {}
                ("{", _) => read_module(modules, path, file, &folder, contents(body)),
                (_, Some(file)) => read_module(modules, path, &file, &folder, parse(&file)),
                (_, None) => panic!("there is no file for {}", folder.display()),
            }
            (index, is_test) = (index + 3, false);
            continue;
        }
        match word.as_str() {
            "[" => is_test |= contents(token).to_string() == "cfg (test)",
            ";" | "{" => is_test = false,
            _ if DEFINING.contains(&word.as_str()) => _ = module.defined.insert(next),
            _ => {}
        }
        code.push(token.clone());
        index += 1;
    }
    module.read_code(&code);
    modules.insert(path, module);
}

impl Module {
    fn read_code(&mut self, tokens: &[TokenTree]) {
        let words: Vec<String> = tokens.iter().map(text).collect();
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let before: Vec<&str> = words[index.saturating_sub(2)..index].iter().map(String::as_str).collect();
            let mut end = index + 1;
            match token {
                TokenTree::Group(group) => self.read_code(&Vec::from_iter(group.stream())),
                TokenTree::Ident(word) if word == "use" && words[end] != "<" => {
                    end += words[end..].iter().position(|word| word == ";").expect("the end of an import");
                    self.read_import(&[], &tokens[index + 1..end], matches!(before[..], [.., "pub"] | ["pub", "("]));
                }
                TokenTree::Ident(word) => {
                    let mut path = vec![word.to_string()];
                    while let [_, _, TokenTree::Ident(next), ..] = &tokens[end..]
                        && words[end..end + 2] == [":", ":"]
                    {
                        path.push(next.to_string());
                        end += 3;
                    }
                    let is_called = words.get(end).is_some_and(|next| next == "(");
                    let is_item = path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase);
                    let is_member = matches!(before[..], [.., "." | "fn"] | [":", ":"]) && before != [".", "."];
                    if is_item && !is_member {
                        self.used.push(path);
                    }
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            index = end;
        }
    }

    fn read_import(&mut self, prefix: &[String], tree: &[TokenTree], is_reexport: bool) {
        let (mut path, mut alias) = (prefix.to_vec(), None);
        for (index, token) in tree.iter().enumerate() {
            match text(token).as_str() {
                ":" => {}
                "self" if !path.is_empty() => {}
                "*" => return self.globs.push(path),
                "{" => {
                    for branch in Vec::from_iter(contents(token)).split(|token| text(token) == ",") {
                        self.read_import(&path, branch, is_reexport);
                    }
                    return;
                }
                "as" => {
                    alias = Some(text(&tree[index + 1]));
                    break;
                }
                segment => path.push(segment.into()),
            }
        }
        if let Some(name) = alias.or(path.last().cloned()).filter(|_| !tree.is_empty()) {
            self.used.extend((!is_reexport).then(|| path.clone()));
            self.imports.insert(name, path);
        }
    }
}
