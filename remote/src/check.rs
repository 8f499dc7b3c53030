//! A test of the connection, for `optd doctor`.

use std::time::{Duration, Instant};

use crate::connection::{Call, Connection, Patience};
use crate::{Address, Mode, Settings};

const NAME: &str = "v1/doctor";

pub struct Checked {
    /// How long one read took on an open connection.
    pub latency: Duration,
    /// Whether the last writer to run this test had another secret.
    pub secret_differs: bool,
}

/// Reads one object, and unless the remote is read-only, writes it and reads it back.
pub fn check(address: &Address, settings: &Settings) -> Result<Checked, String> {
    let connection = Connection::new(address).map_err(|fault| format!("cannot connect: {fault}"))?;
    let patience = Patience { deadline: None, silence: settings.timeout, cancelled: &|| false };
    let call = |call| {
        let mut answer = None;
        connection.wave(vec![call], &patience, |_, bytes| answer = bytes).map(|()| answer)
    };
    let read = || call(Call::Read(NAME.into())).map_err(|fault| format!("cannot read: {fault}"));

    let secret_differs = read()?.is_some_and(|sealed| settings.seal.open(NAME, sealed).is_none());
    let written = (settings.mode == Mode::ReadWrite).then(|| settings.seal.close(NAME, b""));
    if let Some(sealed) = &written {
        call(Call::Write(NAME.into(), sealed.clone().into()))
            .map_err(|fault| format!("cannot write: {fault}; if that is as meant, set remote_mode to read-only"))?;
    }
    let begun = Instant::now();
    if read()? != written && written.is_some() {
        return Err("it takes a write but does not give it back; check that the URL names a cache".into());
    }
    Ok(Checked { latency: begun.elapsed(), secret_differs })
}
