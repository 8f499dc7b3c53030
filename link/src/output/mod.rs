//! Makes objects out of merged partitions. Each step is a file, and borrows what the earlier ones made.

mod comdats;
mod file;
mod properties;
mod resolve;
mod sections;
mod symbols;

use optd_jobs::Fallback;

use self::comdats::Comdats;
use self::resolve::Resolution;
use self::sections::Sections;
use self::symbols::SymbolTable;
use crate::error::malformed;
use crate::merged::{Merged, Target};

pub fn write(objects: &[&[&Merged]], has_address_table: bool) -> Result<Vec<Vec<u8>>, Fallback> {
    let partitions = objects.concat();
    let target = common_target(&partitions)?;
    let owners: Vec<usize> = objects.iter().enumerate().flat_map(|(index, object)| vec![index; object.len()]).collect();
    let comdats = Comdats::new(&partitions, &owners);
    let resolution = Resolution::new(&partitions, &owners, &comdats)?;

    let mut numbers = vec![0; resolution.symbols.len()];
    let mut range = 0..0;
    let written = objects.iter().map(|object| {
        range = range.end..range.end + object.len();
        let sections = Sections::new(&partitions, range.clone(), target, &comdats)?;
        let symbols = SymbolTable::new(&sections, &resolution, &mut numbers);
        file::write(target, &sections, &symbols, has_address_table)
    });
    written.collect()
}

fn common_target(partitions: &[&Merged]) -> Result<Target, Fallback> {
    let mut targets = partitions.iter().filter_map(|partition| partition.target);
    let mut common = targets.next().ok_or_else(|| malformed("it has no piece"))?;
    for target in targets {
        if (target.machine, target.endian) != (common.machine, common.endian) {
            return Err(malformed("its pieces are for different machines"));
        }
        common.flags |= target.flags;
        common.os_abi = common.os_abi.max(target.os_abi);
    }
    Ok(common)
}
