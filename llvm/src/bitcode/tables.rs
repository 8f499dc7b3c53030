//! The numbered things that records refer to, each reduced to a digest that holds no such number.

use optd_jobs::Digest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Types,
    AttributeGroups,
    AttributeLists,
    Values,
    Metadata,
}

#[derive(Clone, Copy)]
pub struct Link(pub Table, pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// Two that read the same are the same.
    Content,
    /// A symbol, a named struct or a distinct node, which another that reads the same cannot stand in for.
    Own,
    /// Inline assembly, which `read` looks at, so that a body with some is always parsed.
    Assembly,
}

pub struct Entry {
    pub digest: Digest,
    /// What it refers to and the digest does not cover, in order.
    pub links: Vec<Link>,
    pub identity: Identity,
    /// The function that last mentioned it, counting from 1, and the number that it got there.
    pub last_mention: (u32, u32),
}

#[derive(Default)]
pub struct Tables([Vec<Entry>; 5]);

impl std::ops::Index<Table> for Tables {
    type Output = Vec<Entry>;

    fn index(&self, table: Table) -> &Vec<Entry> {
        &self.0[table as usize]
    }
}

impl std::ops::IndexMut<Table> for Tables {
    fn index_mut(&mut self, table: Table) -> &mut Vec<Entry> {
        &mut self.0[table as usize]
    }
}

/// Bytes to be hashed.
#[derive(Default)]
pub struct Transcript(Vec<u8>);

impl Transcript {
    #[inline(always)]
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    #[inline(always)]
    pub fn numbers(&mut self, numbers: &[u64]) {
        self.number(numbers.len() as u64);
        for &number in numbers {
            self.number(number);
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn digest(&mut self, digest: Digest) {
        self.0.extend_from_slice(&digest.0);
    }

    /// Leaves it empty.
    pub fn finish(&mut self) -> Digest {
        let digest = Digest::of_bytes(&self.0);
        self.0.clear();
        digest
    }
}

/// An entry in the making.
#[derive(Default)]
pub struct Draft {
    pub text: Transcript,
    links: Vec<Link>,
}

impl Draft {
    /// What is known by its digest alone becomes part of this one's. So a type's alias analysis tree, however large,
    /// costs a function one digest.
    pub fn refer(&mut self, tables: &Tables, table: Table, index: u64) {
        let target = tables[table].get(index as usize);
        let closed = target.filter(|entry| entry.identity == Identity::Content && entry.links.is_empty());
        self.text.number(closed.is_some().into());
        match closed {
            Some(entry) => self.text.digest(entry.digest),
            None => self.links.push(Link(table, index)),
        }
    }

    /// For a field that holds 0 for nothing, and otherwise one more than the index.
    pub fn refer_optionally(&mut self, tables: &Tables, table: Table, field: u64) {
        match field.checked_sub(1) {
            Some(index) => self.refer(tables, table, index),
            None => self.text.number(2),
        }
    }

    pub fn refer_to_all(&mut self, tables: &Tables, table: Table, indices: &[u64]) {
        self.text.number(indices.len() as u64);
        for &index in indices {
            self.refer(tables, table, index);
        }
    }

    /// Leaves it empty.
    pub fn finish(&mut self, identity: Identity) -> Entry {
        Entry { digest: self.text.finish(), links: std::mem::take(&mut self.links), identity, last_mention: (0, 0) }
    }
}
