//! `.debug_gnu_pubnames` and `.debug_gnu_pubtypes`, from which a linker makes gdb's index without reading a `.dwo` file.

use gimli::SectionId;

use super::buffer::Buffer;
use super::tree::{Entry, Id, Tree, Value, is_open};

const TYPE: u8 = 1 << 4;
const VARIABLE: u8 = 2 << 4;
const FUNCTION: u8 = 3 << 4;
const STATIC: u8 = 1 << 7;

/// LLVM makes it up for the bounds of arrays.
const INDEX_TYPE: &[u8] = b"__ARRAY_SIZE_TYPE__";

/// The names that one unit defines.
pub struct Index<'t> {
    tree: &'t Tree,
    parents: Vec<Option<Id>>,
    /// Only C++ qualifies names, and shares types between units.
    is_cxx: bool,
    /// Each with its attributes.
    names: Vec<(Id, u8)>,
    types: Vec<(Id, u8)>,
}

impl<'t> Index<'t> {
    pub fn of(tree: &'t Tree, root: Id) -> Self {
        let language = tree[root].number(gimli::DW_AT_language).map(|number| gimli::DwLang(number as u16));
        let is_cxx = language.and_then(|it| it.static_string()).is_some_and(|name| name.contains("C_plus_plus"));
        let mut index = Self { tree, parents: Vec::new(), is_cxx, names: Vec::new(), types: Vec::new() };
        tree.note_parents(root, &mut index.parents);
        let mut stack = vec![root];
        while let Some(id) = stack.pop() {
            index.enter(id);
            stack.extend(tree[id].children.iter().rev());
        }
        index
    }

    fn parent(&self, id: Id) -> Option<Id> {
        self.parents[id.index()]
    }

    /// The entry that has the name and the scope.
    fn declaration(&self, id: Id) -> Id {
        self.tree[id].reference(gimli::DW_AT_specification).unwrap_or(id)
    }

    fn is_at_file_scope(&self, id: Id) -> bool {
        self.parent(id).is_some_and(|parent| is_open(self.tree[parent].tag))
    }

    fn enter(&mut self, id: Id) {
        let (entry, declaration) = (&self.tree[id], &self.tree[self.declaration(id)]);
        if entry.get(gimli::DW_AT_declaration).is_some() || name(declaration).is_none() {
            return;
        }
        let linkage = if declaration.get(gimli::DW_AT_external).is_some() { 0 } else { STATIC };
        match entry.tag {
            gimli::DW_TAG_namespace => self.names.push((id, TYPE)),
            gimli::DW_TAG_subprogram => self.names.push((id, FUNCTION | linkage)),
            gimli::DW_TAG_enumerator if self.parent(id).is_some_and(|it| self.is_at_file_scope(it)) => {
                self.names.push((id, VARIABLE | STATIC));
            }
            gimli::DW_TAG_variable if self.is_at_file_scope(id) || has_static_storage(entry) => {
                self.names.push((id, VARIABLE | linkage));
            }
            _ if !self.is_at_file_scope(id) || entry.name() == Some(INDEX_TYPE) => {}
            gimli::DW_TAG_typedef | gimli::DW_TAG_base_type => self.types.push((id, TYPE | STATIC)),
            gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type => self.types.push((id, TYPE | if self.is_cxx { 0 } else { STATIC })),
            _ => {}
        }
    }

    fn qualified_name(&self, id: Id) -> Vec<u8> {
        let id = self.declaration(id);
        let scopes = std::iter::successors(self.parent(id).filter(|_| self.is_cxx), |&scope| self.parent(scope));
        let scopes = scopes.map(|scope| &self.tree[scope]);
        let named = scopes.filter(|it| !matches!(it.tag, gimli::DW_TAG_compile_unit | gimli::DW_TAG_enumeration_type));
        let mut parts: Vec<&[u8]> = [&self.tree[id]].into_iter().chain(named).filter_map(name).collect();
        parts.reverse();
        parts.join(&b"::"[..])
    }

    /// `unit` is the range of `.debug_info` that the tables speak for, and `offsets` says where each entry is in its unit.
    pub fn write(&self, unit: std::ops::Range<u32>, offsets: &[u32]) -> [(SectionId, Buffer); 2] {
        let table = |entries: &[(Id, u8)]| {
            let mut table = Buffer::opened(2);
            table.offset(SectionId::DebugInfo, unit.start);
            table.fixed(unit.len() as u64, 4);
            for &(id, attributes) in entries {
                table.fixed(offsets[id.index()].into(), 4);
                table.byte(attributes);
                table.text(&self.qualified_name(id));
            }
            table.fixed(0, 4);
            table.closed()
        };
        [(SectionId::DebugGnuPubNames, table(&self.names)), (SectionId::DebugGnuPubTypes, table(&self.types))]
    }
}

fn has_static_storage(variable: &Entry) -> bool {
    let Some(Value::Expression(location)) = variable.get(gimli::DW_AT_location) else { return false };
    let starts = [gimli::DW_OP_addr, gimli::DW_OP_addrx, gimli::DW_OP_const8u, gimli::DW_OP_GNU_const_index];
    starts.iter().any(|start| location.bytes.first() == Some(&start.0))
        && location.bytes.last() != Some(&gimli::DW_OP_stack_value.0)
}

fn name(entry: &Entry) -> Option<&[u8]> {
    entry.name().or((entry.tag == gimli::DW_TAG_namespace).then_some(b"(anonymous namespace)"))
}
