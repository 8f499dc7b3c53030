//! What a function's unit holds, and which edits reach it, on graphs that are made by hand.

use optd_jobs::{Blob, Content, Digest, Inlinable, Inlining, Kind, Linkage, Options, Parameters, Settings, Uses};

use super::callees::import_callees;
use super::compose::{Composer, Purpose};
use super::imports::{Import, Rule};
use super::manifest::Role;
use crate::graph::{Census, Declaration, Defined, Edge, Facets, Form, Graph, Place, Readers, SymbolId, Version, View};
use crate::phases::order::Order;

struct Fixture {
    graph: Graph,
    census: Census,
    /// Those of the units that have been planned.
    readers: Readers,
}

fn call(symbol: SymbolId) -> Edge {
    Edge::new(symbol, Uses::CALLED)
}

impl Fixture {
    fn new() -> Self {
        let settings = Settings {
            encoded: Blob::new(Vec::new()),
            names_target: true,
            shared_library: false,
            gpu: false,
            landing_pads: false,
            takes_holes: true,
            shadowed: Vec::new(),
        };
        Self { graph: Graph::new(settings, false), census: Census::default(), readers: Readers::default() }
    }

    fn add(&mut self, name: &str, kind: Kind, linkage: Linkage, size: u32, edges: &[Edge]) -> SymbolId {
        let mut declaration = Declaration { kind, defined: Defined::Split, plain_data: true, ..Declaration::absent() };
        declaration.binding.linkage = linkage;
        declaration.global_name = (!linkage.is_local()).then(|| name.into());
        declaration.interposable = linkage == Linkage::WeakAny;
        let id = self.graph.allocate();
        self.graph.declare(id, &name.into(), 0, Place::Nowhere, declaration);
        self.define(id, "first", size, edges);
        id
    }

    fn function(&mut self, name: &str, size: u32, edges: &[Edge]) -> SymbolId {
        self.add(name, Kind::Function, Linkage::External, size, edges)
    }

    fn define(&mut self, id: SymbolId, body: &str, size: u32, edges: &[Edge]) {
        let version = Version {
            header: Blob::new(Vec::new()),
            body: Blob::new(body.into()),
            references: edges.into(),
            origins: Box::default(),
            immediates: Box::default(),
            trails: None,
            tested: Parameters::default(),
            image: None,
            settled: edges.iter().map(|edge| edge.symbol).collect(),
            sliced: Box::default(),
            size,
            inlining: Inlining::Allowed,
            inlinable: Inlinable::default(),
            ignored: Parameters::default(),
            has_assembly: false,
            is_uniform: false,
        };
        self.graph.set_version(id, Form::Input, Some(version));
        self.census.set(id, !self.graph.declaration(id).is_local(), edges.into());
        for changed in self.census.settle() {
            self.graph.note(changed, Facets::USAGE);
        }
    }

    /// The key of the unit in which `function` is simplified, and the roles of its other members.
    fn plan(&mut self, function: SymbolId) -> (Digest, Vec<Role>) {
        let (view, order) = (View::new(&self.graph, Some(&self.census)), Order::default());
        let mut composer = Composer::new(&view, Purpose::Optimization, Form::Solved, &[function]);
        let calls = view.references(function, Form::Solved).iter().filter(|edge| edge.uses.contains(Uses::CALLED));
        let callees: Vec<SymbolId> = calls.map(|edge| edge.symbol).collect();
        let rule = Rule { view: &view, options: &Options::default(), importer: function };
        import_callees(&mut composer, rule, Form::Solved, &callees, &order);
        let (unit, manifest) = composer.finish().unwrap();
        for (member, shown) in unit.members.iter().zip(manifest.members.iter()) {
            assert_eq!(matches!(member.content, Content::Body(..)), shown.role <= Role::Constant);
        }
        self.readers.set(function.0, view.into_reads());
        self.graph.end_build();
        (Digest::of(&unit), manifest.members[1..].iter().map(|shown| shown.role).collect())
    }

    fn is_stale(&self, function: SymbolId) -> bool {
        self.readers.of(self.graph.log()).contains(&function.0)
    }
}

#[test]
fn a_callee_is_imported_by_its_size_its_linkage_and_how_far_off_it_is() {
    let mut fixture = Fixture::new();
    let remote = fixture.function("remote", 5, &[]);
    let [near, too_large] = [60, 61].map(|size| fixture.function(&format!("inner{size}"), size, &[call(remote)]));
    let small = fixture.function("small", 110, &[call(near), call(too_large)]);
    let large = fixture.function("large", 111, &[]);
    let once = fixture.add("once", Kind::Function, Linkage::Internal, 4000, &[]);
    let weak = fixture.add("weak", Kind::Function, Linkage::WeakAny, 5, &[]);
    let caller = fixture.function("caller", 5, &[small, large, once, weak].map(call));

    let (shared, last_call) = (Role::Imported(Import::Shared), Role::Imported(Import::LastCall));
    let direct = [shared, Role::Settled, last_call, Role::Settled];
    assert_eq!(fixture.plan(caller).1, [&direct[..], &[shared, Role::Settled, Role::Settled]].concat());
}

#[test]
fn an_edit_reaches_a_caller_only_if_it_can_change_the_key() {
    let mut fixture = Fixture::new();
    let callee = fixture.function("callee", 500, &[]);
    let caller = fixture.function("caller", 5, &[call(callee)]);
    let mut key = fixture.plan(caller).0;
    for (body, size, reaches) in [("second", 520, false), ("third", 100, true), ("fourth", 100, true)] {
        fixture.define(callee, body, size, &[]);
        assert_eq!(fixture.is_stale(caller), reaches, "{body}");
        let after = fixture.plan(caller).0;
        assert_eq!(std::mem::replace(&mut key, after) != after, reaches, "{body}");
    }
}

#[test]
fn a_use_elsewhere_reaches_those_who_relied_on_there_being_none() {
    let mut fixture = Fixture::new();
    let variable = fixture.add("variable", Kind::Variable, Linkage::Internal, 4, &[]);
    let helper = fixture.add("helper", Kind::Function, Linkage::Internal, 500, &[]);
    let [read, write] = [Uses::READ, Uses::WRITTEN].map(|uses| Edge::new(variable, uses));
    let [user, other] = [&[read, call(helper)][..], &[]].map(|edges| fixture.function("function", 5, edges));
    assert_eq!(fixture.plan(user).1, [Role::Constant, Role::Imported(Import::LastCall)]);

    fixture.define(other, "reads", 5, &[read]);
    assert!(!fixture.is_stale(user));
    fixture.define(other, "writes", 5, &[write]);
    assert!(fixture.is_stale(user));
    assert_eq!(fixture.plan(user).1, [Role::Declared, Role::Imported(Import::LastCall)]);
    fixture.define(other, "calls", 5, &[write, call(helper)]);
    assert!(fixture.is_stale(user));
    assert_eq!(fixture.plan(user).1, [Role::Declared, Role::Settled]);
}
