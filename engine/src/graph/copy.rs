//! One symbol on its way from a program's graph into another that has only a part of the program.

use std::borrow::Cow;

use bincode::{Decode, Encode};

use super::entry::{Declaration, Form, Place, Version};
use super::facets::Facets;
use super::ids::SymbolId;
use super::lent::Lent;
use super::symbols::Graph;

/// It keeps its id. A static loses its name, which no job sees.
#[derive(Encode, Decode)]
pub struct Copied<'g> {
    id: SymbolId,
    place: Place,
    declaration: Lent<'g, Declaration>,
    /// Whether its name leads to it.
    is_interned: bool,
    versions: Vec<(Form, Lent<'g, Version>)>,
}

impl<'g> Copied<'g> {
    /// With the bodies and the outlines that `facets` name, in the forms up to `last`.
    pub fn of(graph: &'g Graph, id: SymbolId, facets: Facets, last: Form) -> Self {
        let mut versions: Vec<(Form, Lent<'g, Version>)> = Vec::new();
        for form in [Form::Input, Form::Analyzed, Form::Solved, Form::Simplified].into_iter().filter(|&it| it <= last) {
            let Some(version) = graph.at(id, form) else { continue };
            if matches!(versions.last(), Some(&(_, Lent(Cow::Borrowed(earlier)))) if std::ptr::eq(earlier, version)) {
                continue;
            }
            if facets.contains(form.facet()) {
                versions.push((form, version.into()));
            } else if facets.contains(Facets::OUTLINE) && form >= Form::Solved {
                versions.push((form, Lent(Cow::Owned(version.outline_alone()))));
            }
        }
        let declaration = graph.declaration(id);
        let is_interned = declaration.global_name.as_ref().is_some_and(|name| graph.global(name) == Some(id));
        Self { id, place: graph.place(id), declaration: declaration.into(), is_interned, versions }
    }

    pub fn paste(self, graph: &mut Graph) -> SymbolId {
        let Self { id, place, declaration, is_interned, versions } = self;
        let name = declaration.0.global_name.clone().unwrap_or_default();
        if is_interned {
            graph.intern_as(&name, id);
        }
        graph.declare(id, &name, 0, place, declaration.0.into_owned());
        for (form, version) in versions {
            graph.set_version(id, form, Some(version.0.into_owned()));
        }
        id
    }
}
