//! `optd config`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use optd_daemon::client::Client;
use optd_daemon::config::Config;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response, Setting, Sources};
use optd_daemon::text::PathText;
use optd_daemon::{Context, Error, Result};
use serde_json::json;

use crate::terminal::{self, FAINT, harmless, say};

/// A daemon keeps the file as it last read it, and the environment that it was started in.
pub fn differences_from_daemon(instance: &Instance, ours: &[Setting]) -> Vec<String> {
    let answer = Client::connect(instance).ok().flatten().map(|client| client.ask(&Request::Settings));
    let Some(Ok(Response::Settings(theirs))) = answer else { return Vec::new() };
    let describe = |(ours, theirs): (&Setting, Setting)| {
        let Setting { key, value, source } = theirs;
        let is_from_file = |source: &str| !source.starts_with("OPTD_");
        let remedy = match is_from_file(&source) && is_from_file(&ours.source) {
            true => "`optd reload` makes it read the file again",
            false => "after `optd stop` the next one has this shell's",
        };
        format!("the running daemon has {key} = {value:?} ({source}), not {:?}; {remedy}", ours.value)
    };
    ours.iter().zip(theirs).filter(|(ours, theirs)| ours.value != theirs.value).map(describe).collect()
}

fn find<'c>(config: &'c Config, key: &str) -> Result<&'c Setting> {
    config.settings.iter().find(|setting| setting.key == key).ok_or_else(|| {
        let keys: Vec<&str> = config.settings.iter().map(|setting| &*setting.key).collect();
        Error(format!("there is no setting {key:?}; choose one of {}", keys.join(", ")))
    })
}

pub fn get(instance: &Instance, key: &str) -> Result<()> {
    say!("{}", harmless(&find(&Config::load(&instance.config)?, key)?.value));
    Ok(())
}

/// In one step, and behind any link. A new file is private, since it may come to hold a secret.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut scratch = tempfile::NamedTempFile::new_in(folder)?;
    match path.metadata() {
        Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(old) => scratch.as_file().set_permissions(old.permissions())?,
        Err(_) => {}
    }
    scratch.write_all(text.as_bytes())?;
    scratch.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Changes one line of the file, and keeps its comments and its permissions.
pub fn set(instance: &Instance, key: &str, value: &str) -> Result<()> {
    let path = &instance.config;
    find(&Config::parse(path, &[], false)?, key)?;
    let bytes = Config::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let mut document = match text.parse::<toml_edit::DocumentMut>() {
        Ok(document) if !is_malformed => document,
        Ok(_) => return Err(Error(format!("{} is not valid UTF-8; save it as UTF-8 first", path.shown()))),
        Err(error) => return Config::parse(path, &bytes, false).and(Err(Error(error.message().into()))),
    };
    let mut new = toml_edit::Value::from(value);
    if let Some(old) = document.get(key).and_then(toml_edit::Item::as_value) {
        old.decor().clone_into(new.decor_mut());
    }
    document[key] = new.into();
    let text = document.to_string();
    Config::parse(path, text.as_bytes(), false)?;

    instance.prepare()?;
    replace(path, &text).context(|| format!("cannot write {}", path.shown()))?;
    let config = Config::load(path)?;
    if let Setting { source, .. } = find(&config, key)?
        && source.starts_with("OPTD_")
    {
        terminal::warning(&format!("{source} overrides the file; unset it"));
    }
    Client::connect(instance)?.map_or(Ok(()), |client| client.ask(&Request::Reload).map(drop))
}

pub fn config(instance: &Instance, json: bool) -> Result<()> {
    let config = Config::load(&instance.config)?;
    for difference in differences_from_daemon(instance, &config.settings) {
        terminal::warning(&difference);
    }
    let paths = [
        ("config", &instance.config),
        ("cache", &instance.cache),
        ("state", &instance.state),
        ("socket", &instance.socket),
    ];
    if json {
        let settings = config
            .settings
            .iter()
            .map(|setting| (setting.key.clone(), json!({ "value": setting.value, "source": setting.source })));
        let mut all: serde_json::Map<_, _> = settings.collect();
        all.insert("watch".into(), json!(config.watches));
        all.insert("paths".into(), paths.iter().map(|(name, path)| (*name, path.spelled())).collect());
        return terminal::json(&all);
    }

    for (name, path) in paths {
        say!("{FAINT}# {name}: {}{FAINT:#}", path.shown());
    }
    for setting in &config.settings {
        say!(
            "{:<28}{FAINT} # {}{FAINT:#}",
            format!("{} = {:?}", setting.key, setting.value),
            harmless(&setting.source)
        );
    }
    for watch in &config.watches {
        let options = &watch.options;
        say!("\n[[watch]]{FAINT} # {}{FAINT:#}", instance.config.shown());
        match &watch.sources {
            Sources::Folder { dir, ignore } => say!("dir = {dir:?}\nout = {:?}\nignore = {ignore:?}", watch.out),
            Sources::Program { inputs, exports, .. } => {
                say!("inputs = {inputs:?}\nout = {:?}", watch.out);
                if let Some(exports) = exports {
                    say!("export = {exports:?}");
                }
            }
        }
        say!("level = \"{}\"\nemit = \"{}\"\nstrict = {}", options.level, options.emit, watch.strict);
        say!("function_sections = {}\ndata_sections = {}", options.function_sections, options.data_sections);
        if let Some(cpu) = &options.cpu {
            say!("cpu = {cpu:?}");
        }
        if let Some(model) = &options.relocation {
            say!("relocation = \"{model}\"");
        }
    }
    Ok(())
}
