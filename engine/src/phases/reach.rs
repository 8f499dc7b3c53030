//! Keeps a census of the graph in one form.

use optd_jobs::Uses;

use crate::graph::{Census, Edge, Facets, Form, Graph, SymbolId};

/// Counts again the symbols of which one of `facets` has changed, and logs `logged` for those whose usage then has.
///
/// `edges` may depend on nothing but those facets of the symbol itself, and its declaration.
pub fn recount(
    census: &mut Census,
    graph: &mut Graph,
    (facets, logged): (Facets, Facets),
    edges: impl Fn(&Graph, SymbolId) -> Vec<Edge>,
) {
    for id in graph.changed(facets | Facets::DECLARATION) {
        let (declaration, mut edges) = (graph.declaration(id), edges(graph, id));
        edges.extend(declaration.companions().map(|symbol| Edge::new(symbol, Uses::empty())));
        census.set(id, declaration.is_root, edges);
    }
    for id in census.settle() {
        graph.note(id, logged);
    }
}

pub fn references(graph: &Graph, id: SymbolId, form: Form) -> Vec<Edge> {
    let version = graph.at(id, form).filter(|_| graph.birth(id) <= form);
    version.map(|version| version.references.to_vec()).unwrap_or_default()
}
