//! The list of files in a unit's line table. It grows as entries and rows name files, of whichever input.

use std::borrow::Cow;

use gimli::SectionId;
use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use super::tables::Strings;
use super::tree::{File, FileId};

pub struct FileTable {
    /// With each one's directory. The first is the unit's own, which DWARF 4 does not list.
    files: Vec<(FileId, u64)>,
    /// The first is the unit's own too.
    directories: Vec<Box<[u8]>>,
    directory_indices: FxHashMap<Box<[u8]>, u64>,
    by_path: FxHashMap<(u64, Box<[u8]>), u64>,
    by_id: FxHashMap<FileId, u64>,
}

impl FileTable {
    pub fn new(all: &[File], primary: FileId, version: u16) -> Self {
        let File { base, name, .. } = &all[primary.index()];
        let mut table = Self {
            files: Vec::new(),
            directories: vec![base.clone()],
            directory_indices: FxHashMap::from_iter([(base.clone(), 0), (Box::default(), 0)]),
            by_path: FxHashMap::default(),
            by_id: FxHashMap::default(),
        };
        let directory = table.directory(&all[primary.index()]);
        table.files.push((primary, directory));
        table.by_path.extend((version >= 5).then(|| ((directory, name.clone()), 0)));
        table
    }

    pub fn index(&mut self, all: &[File], id: FileId) -> u64 {
        if let Some(&index) = self.by_id.get(&id) {
            return index;
        }
        let file = &all[id.index()];
        let directory = self.directory(file);
        let index = *self.by_path.entry((directory, file.name.clone())).or_insert_with(|| {
            self.files.push((id, directory));
            self.files.len() as u64 - 1
        });
        self.by_id.insert(id, index);
        index
    }

    fn directory(&mut self, File { base, directory, .. }: &File) -> u64 {
        // The file may be from a unit that was compiled elsewhere.
        let path: Cow<'_, [u8]> = match &**directory {
            [b'/', ..] => Cow::Borrowed(directory),
            _ if base.is_empty() || *base == self.directories[0] => Cow::Borrowed(directory),
            [] => Cow::Borrowed(base),
            _ => [base.strip_suffix(b"/").unwrap_or(base), directory].join(&b'/').into(),
        };
        *self.directory_indices.entry(path.into()).or_insert_with_key(|path| {
            self.directories.push(path.clone());
            self.directories.len() as u64 - 1
        })
    }

    pub fn write_version_4(&self, all: &[File], header: &mut Buffer) {
        for directory in &self.directories[1..] {
            header.text(directory);
        }
        header.byte(0);
        for &(file, directory) in &self.files[1..] {
            header.text(&all[file.index()].name);
            header.unsigned(directory);
            // Neither a time nor a size.
            header.put(&[0, 0]);
        }
        header.byte(0);
    }

    pub fn write_version_5<'a>(&'a self, all: &'a [File], header: &mut Buffer, strings: &mut Strings<'a>) {
        let mut text = |header: &mut Buffer, text| header.offset(SectionId::DebugLineStr, strings.add(text));
        let path = (gimli::DW_LNCT_path, gimli::DW_FORM_line_strp);
        write_format(header, &[path]);
        header.unsigned(self.directories.len() as u64);
        for directory in &self.directories {
            text(header, directory);
        }

        let files = || self.files.iter().map(|&(file, directory)| (&all[file.index()], directory));
        // All files have one format.
        let has_checksums = files().all(|(file, _)| file.md5.is_some());
        let has_sources = files().any(|(file, _)| file.source.is_some());
        let mut format = vec![path, (gimli::DW_LNCT_directory_index, gimli::DW_FORM_udata)];
        format.extend(has_checksums.then_some((gimli::DW_LNCT_MD5, gimli::DW_FORM_data16)));
        format.extend(has_sources.then_some((gimli::DW_LNCT_LLVM_source, gimli::DW_FORM_line_strp)));
        write_format(header, &format);
        header.unsigned(self.files.len() as u64);
        for (file, directory) in files() {
            text(header, &file.name);
            header.unsigned(directory);
            if let Some(md5) = file.md5.filter(|_| has_checksums) {
                header.put(&md5);
            }
            if has_sources {
                text(header, file.source.as_deref().unwrap_or_default());
            }
        }
    }
}

fn write_format(header: &mut Buffer, format: &[(gimli::DwLnct, gimli::DwForm)]) {
    header.byte(format.len() as u8);
    for (content, form) in format {
        header.unsigned(content.0.into());
        header.unsigned(form.0.into());
    }
}
