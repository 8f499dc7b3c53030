//! `optd config`.

use optd_daemon::Result;
use optd_daemon::client::Client;
use optd_daemon::config::Config;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response, Setting, Sources};
use optd_daemon::text::PathText;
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
