//! Takes the place of `grpc` in a build without that feature.

use std::sync::Arc;
use std::time::Duration;

use crate::action::{Ended, Fault, Program, Traffic};
use crate::settings::Settings;

pub enum Connection {}

pub enum Installed {}

impl Connection {
    pub fn open(_: &Settings, _: Arc<Traffic>) -> Result<Self, Fault> {
        Err(Fault::Failed("this optd was built without the cargo feature `farm`; build it with that".into()))
    }

    pub fn install(&self, _: &Program) -> Result<Installed, Fault> {
        match *self {}
    }

    pub fn run(&self, _: &Installed, _: Vec<Vec<u8>>, _: Duration, _: &dyn Fn() -> bool) -> Result<Ended, Fault> {
        match *self {}
    }
}
