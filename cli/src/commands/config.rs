//! `optd config`.

use optd_daemon::Result;
use optd_daemon::config::Config;
use optd_daemon::instance::Instance;
use serde_json::json;

use crate::terminal::{self, FAINT, harmless, say};

pub fn config(instance: &Instance, json: bool) -> Result<()> {
    let config = Config::load(&instance.config)?;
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
            .map(|setting| (setting.key.into(), json!({ "value": setting.value, "source": setting.source })));
        let mut all: serde_json::Map<_, _> = settings.collect();
        all.insert("watch".into(), json!(config.watches));
        all.insert("paths".into(), paths.iter().map(|(name, path)| (*name, path.to_string_lossy())).collect());
        return terminal::json(&all);
    }

    for (name, path) in paths {
        say!("{FAINT}# {name}: {}{FAINT:#}", harmless(path.display()));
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
        say!("\n[[watch]]{FAINT} # {}{FAINT:#}", harmless(instance.config.display()));
        say!("dir = {:?}\nout = {:?}\nignore = {:?}", watch.dir, watch.out, watch.ignore);
        say!("level = \"{}\"\nemit = \"{}\"\nstrict = {}", options.level, options.emit, watch.strict);
        say!("function_sections = {}\ndata_sections = {}", options.function_sections, options.data_sections);
        options.cpu.iter().for_each(|cpu| say!("cpu = {cpu:?}"));
        options.relocation.iter().for_each(|model| say!("relocation = \"{model}\""));
    }
    Ok(())
}
