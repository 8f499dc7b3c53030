//! Source edits through `optd-cc`, against ccache.

use std::path::Path;

use crate::Arguments;
use crate::measure::Report;

pub fn measure(_optd: &Path, _arguments: &Arguments, _report: &mut Report) {}
