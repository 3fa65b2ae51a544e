//! Graphs as programs build and inspect them: tasks, and the dependencies between them.

use std::collections::{BTreeMap, BTreeSet};

use super::handles::Table;
use super::task::Conditional;
use super::user_objects::References;
use super::{Attributes, Branching, Condition, Context, Graph, Node, State, Task, pools};
use crate::error::{Error, Result, ensure, valid};

/// How deep graphs may nest.
const MAX_DEPTH: usize = 64;
/// The flag by which each launch of a graph sets a condition back to its default.
const ASSIGN_DEFAULT: u32 = 1;

/// A task in a graph.
#[derive(Clone, Debug)]
pub(crate) struct NodeState {
    pub task: Task,
    pub dependencies: Vec<Node>,
    pub dependents: BTreeSet<Node>,
    pub attributes: Attributes,
    /// Its number in its graph, which a clone keeps.
    pub id: u32,
    /// Pointers to a kernel's arguments, which the program borrows when it asks for the node's parameters.
    lent_arguments: Vec<u64>,
}

#[derive(Default)]
pub(super) struct GraphState {
    id: u32,
    nodes: Table<Node, NodeState>,
    nodes_made: u32,
    /// If it is a clone, its node for each of the original's.
    clones: BTreeMap<Node, Node>,
    has_memory_nodes: bool,
    /// Whether a node of another graph owns this one.
    is_nested: bool,
    pub retained: References,
}

impl GraphState {
    pub(super) fn node(&self, node: Node) -> Result<&NodeState> {
        self.nodes.get(node)
    }

    /// Fails unless these are distinct nodes of this graph.
    pub(super) fn check_members(&self, nodes: &[Node]) -> Result {
        let mut seen = BTreeSet::new();
        valid(nodes.iter().all(|node| self.nodes.0.contains_key(node) && seen.insert(node)))
    }

    /// These nodes and all that they depend on.
    pub(super) fn with_ancestors(&self, nodes: &[Node]) -> BTreeSet<Node> {
        let (mut reached, mut open) = (BTreeSet::new(), nodes.to_vec());
        while let Some(node) = open.pop() {
            if let (true, Ok(state)) = (reached.insert(node), self.nodes.get(node)) {
                open.extend(&state.dependencies);
            }
        }
        reached
    }

    /// The nodes in an order that they can run in, the oldest first where there is a choice.
    pub(super) fn in_order(&self) -> Result<Vec<Node>> {
        let mut unmet: BTreeMap<_, _> =
            self.nodes.0.iter().map(|(&node, state)| (node, state.dependencies.len())).collect();
        let mut ready: BTreeSet<_> =
            unmet.iter().filter(|&(_, &count)| count == 0).map(|(&node, _)| node).collect();
        let mut order = Vec::new();
        while let Some(node) = ready.pop_first() {
            order.push(node);
            for &dependent in &self.nodes.get(node)?.dependents {
                if *unmet.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.insert(dependent);
                }
            }
        }
        valid(order.len() == self.nodes.0.len()).map(|()| order)
    }

    /// Adds a dependency, or removes one that is there.
    fn set_edge(&mut self, from: Node, to: Node, present: bool) -> Result {
        let dependents = &mut self.nodes.get_mut(from)?.dependents;
        let changed = if present { dependents.insert(to) } else { dependents.remove(&to) };
        let dependencies = &mut self.nodes.get_mut(to)?.dependencies;
        match (changed, present) {
            (true, true) => dependencies.push(from),
            (true, false) => dependencies.retain(|&dependency| dependency != from),
            (false, _) => {}
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Graphs {
    table: Table<Graph, GraphState>,
    owners: Table<Node, Graph>,
    /// The value, if any, that each launch starts a condition with.
    conditions: Table<Condition, Option<u32>>,
    ids: u32,
}

impl Graphs {
    pub(super) fn get(&self, graph: Graph) -> Result<&GraphState> {
        self.table.get(graph)
    }

    pub(super) fn get_mut(&mut self, graph: Graph) -> Result<&mut GraphState> {
        self.table.get_mut(graph)
    }

    /// A number that no other graph or executable has.
    pub(super) fn new_id(&mut self) -> u32 {
        self.ids = self.ids.wrapping_add(1);
        self.ids
    }

    pub(super) fn add(&mut self, is_nested: bool) -> Graph {
        let id = self.new_id();
        self.table.add(GraphState { id, is_nested, ..GraphState::default() })
    }

    /// Destroys a graph with those that its nodes own.
    pub(super) fn remove(&mut self, graph: Graph) {
        for (node, state) in self.table.remove(graph).unwrap_or_default().nodes.0 {
            self.owners.0.remove(&node);
            self.discard(&state.task);
        }
    }

    pub(super) fn default_of(&self, condition: Condition) -> Option<u32> {
        *self.conditions.get(condition).ok()?
    }

    fn node(&mut self, node: Node) -> Result<&mut NodeState> {
        self.table.get_mut(*self.owners.get(node)?)?.nodes.get_mut(node)
    }

    fn add_node(&mut self, handle: Graph, dependencies: &[Node], task: Task) -> Result<Node> {
        let (task, graph) = (self.adopt(task, 0)?, self.table.get_mut(handle)?);
        graph.has_memory_nodes |= matches!(task, Task::Allocate(_) | Task::Free(_));
        let node = graph.nodes.add(NodeState {
            task,
            dependencies: Vec::new(),
            dependents: BTreeSet::new(),
            attributes: Attributes::new(),
            id: graph.nodes_made,
            lent_arguments: Vec::new(),
        });
        graph.nodes_made = graph.nodes_made.wrapping_add(1);
        self.owners.0.insert(node, handle);
        dependencies.iter().try_for_each(|&from| graph.set_edge(from, node, true)).map(|()| node)
    }

    fn remove_node(&mut self, node: Node) -> Result {
        let graph = self.table.get_mut(*self.owners.get(node)?)?;
        ensure(!graph.has_memory_nodes, Error::NotSupported)?;
        let NodeState { task, dependencies, dependents, .. } = graph.nodes.remove(node)?;
        for from in dependencies {
            graph.nodes.get_mut(from)?.dependents.remove(&node);
        }
        for to in dependents {
            graph.nodes.get_mut(to)?.dependencies.retain(|&dependency| dependency != node);
        }
        self.discard(&task);
        self.owners.remove(node).map(drop)
    }

    /// Gives a task for a node its own copy of a child graph.
    fn adopt(&mut self, task: Task, depth: usize) -> Result<Task> {
        let Task::Child(child) = task else { return Ok(task) };
        self.copy(child, depth + 1).map(Task::Child)
    }

    fn copy(&mut self, graph: Graph, depth: usize) -> Result<Graph> {
        let source = self.table.get(graph)?;
        let conditional = source.nodes.0.values().any(|node| matches!(node.task, Task::Conditional(_)));
        ensure(!source.has_memory_nodes && !conditional && depth < MAX_DEPTH, Error::NotSupported)?;
        let (originals, nodes_made, retained) =
            (source.nodes.0.clone(), source.nodes_made, source.retained.clone());
        let (mut nodes, mut clones) = (Table::default(), BTreeMap::new());
        for (original, node) in originals {
            clones.insert(original, nodes.add(NodeState { task: self.adopt(node.task, depth)?, ..node }));
        }
        for node in nodes.0.values_mut() {
            node.dependencies.iter_mut().for_each(|node| *node = clones[node]);
            node.dependents = node.dependents.iter().map(|node| clones[node]).collect();
        }
        let clone = self.add(depth > 0);
        self.owners.0.extend(clones.values().map(|&node| (node, clone)));
        let state = self.table.get_mut(clone)?;
        (state.nodes, state.nodes_made, state.clones, state.retained) = (nodes, nodes_made, clones, retained);
        Ok(clone)
    }

    fn discard(&mut self, task: &Task) {
        task.graphs().iter().for_each(|&graph| self.remove(graph));
    }
}

/// Adds a node, unless its task could not run now.
pub(super) fn add_checked(
    state: &mut State,
    graph: Graph,
    dependencies: &[Node],
    task: Task,
) -> Result<Node> {
    state.graphs.get(graph)?.check_members(dependencies)?;
    task.check(state)?;
    state.graphs.add_node(graph, dependencies, task)
}

pub(crate) fn create(context: &Context) -> Graph {
    context.state().graphs.add(false)
}

pub(crate) fn clone(context: &Context, graph: Graph) -> Result<Graph> {
    context.state().graphs.copy(graph, 0)
}

pub(crate) fn destroy(context: &Context, graph: Graph) -> Result {
    context.change(|state| {
        valid(!state.graphs.get(graph)?.is_nested)?;
        ensure(!state.captures.is_building(graph), Error::IllegalState)?;
        state.graphs.remove(graph);
        pools::release_unused_graph_memory(state);
        Ok(())
    })
}

/// A number that no other graph or executable has.
pub(crate) fn id(context: &Context, graph: Graph) -> Result<u32> {
    Ok(context.state().graphs.get(graph)?.id)
}

pub(crate) fn add_node(context: &Context, graph: Graph, dependencies: &[Node], task: Task) -> Result<Node> {
    add_checked(&mut context.state(), graph, dependencies, task)
}

pub(crate) fn destroy_node(context: &Context, node: Node) -> Result {
    context.state().graphs.remove_node(node)
}

/// Reads a node, or changes its attributes.
pub(crate) fn node<T>(
    context: &Context,
    node: Node,
    access: impl FnOnce(&mut NodeState) -> Result<T>,
) -> Result<T> {
    access(context.state().graphs.node(node)?)
}

/// The graph that a node is in.
pub(crate) fn owner(context: &Context, node: Node) -> Result<Graph> {
    context.state().graphs.owners.get(node).copied()
}

/// The node of a clone that stands for one of the original's.
pub(crate) fn find_in_clone(context: &Context, original: Node, clone: Graph) -> Result<Node> {
    let state = context.state();
    let clone = state.graphs.get(clone)?;
    clone.clones.get(&original).copied().filter(|&node| clone.node(node).is_ok()).ok_or(Error::InvalidValue)
}

/// The address of an array of pointers to a kernel node's arguments. It lasts until the node changes.
pub(crate) fn lend_arguments(context: &Context, node: Node) -> Result<u64> {
    let state = &mut *context.state();
    let NodeState { task: Task::Launch(launch), lent_arguments, .. } = state.graphs.node(node)? else {
        return Err(Error::InvalidValue);
    };
    let parameters = &state.modules.function(launch.function)?.kernel.info().parameters;
    let pointers =
        parameters.iter().map(|parameter| launch.arguments.as_ptr() as u64 + u64::from(parameter.start));
    if !pointers.clone().eq(lent_arguments.iter().copied()) {
        *lent_arguments = pointers.collect();
    }
    Ok(lent_arguments.as_ptr() as u64)
}

/// Gives a node another task of the same kind.
pub(crate) fn set_task(context: &Context, node: Node, task: Task) -> Result {
    let state = &mut *context.state();
    let task = state.graphs.node(node)?.task.replaced_by(task)?;
    task.check(state)?;
    let task = state.graphs.adopt(task, 0)?;
    let replaced = std::mem::replace(&mut state.graphs.node(node)?.task, task);
    state.graphs.discard(&replaced);
    Ok(())
}

/// Sets an attribute of a kernel node, unless the launch would then be refused.
pub(crate) fn set_attribute(context: &Context, node: Node, id: u32, value: [u64; 8]) -> Result {
    let state = &mut *context.state();
    let NodeState { task: Task::Launch(launch), attributes, .. } = state.graphs.node(node)? else {
        return Err(Error::InvalidValue);
    };
    let mut changed = launch.clone();
    changed.set_attribute(id, value)?;
    changed.check(&mut state.modules)?;
    attributes.insert(id, value);
    // In place, since the program may hold pointers to its arguments.
    launch.set_attribute(id, value)
}

/// The nodes of a graph that `wanted` picks, oldest first.
pub(crate) fn nodes(
    context: &Context,
    graph: Graph,
    wanted: impl Fn(&NodeState) -> bool,
) -> Result<Vec<Node>> {
    let state = context.state();
    Ok(state
        .graphs
        .get(graph)?
        .nodes
        .0
        .iter()
        .filter(|(_, state)| wanted(state))
        .map(|(&node, _)| node)
        .collect())
}

/// Each dependency of a graph, as the earlier node and the later.
pub(crate) fn edges(context: &Context, graph: Graph) -> Result<Vec<(Node, Node)>> {
    let state = context.state();
    let nodes = state.graphs.get(graph)?.nodes.0.iter();
    Ok(nodes.flat_map(|(&to, state)| state.dependencies.iter().map(move |&from| (from, to))).collect())
}

/// Adds dependencies that are not there, or removes ones that are.
pub(crate) fn set_edges(context: &Context, graph: Graph, edges: &[(Node, Node)], present: bool) -> Result {
    let mut state = context.state();
    let graph = state.graphs.get_mut(graph)?;
    for &(from, to) in edges {
        graph.check_members(&[from, to])?;
        valid(graph.node(from)?.dependents.contains(&to) != present)?;
    }
    edges.iter().try_for_each(|&(from, to)| graph.set_edge(from, to, present))
}

/// Whether an edge lets the kernel at its end start before the one at its start has ended. That belongs to the
/// later kernel, so it holds for all of its edges from kernels.
pub(crate) fn is_programmatic(context: &Context, (from, to): (Node, Node)) -> Result<bool> {
    let is_early =
        node(context, to, |node| Ok(matches!(&node.task, Task::Launch(launch) if launch.programmatic)))?;
    node(context, from, |node| Ok(is_early && matches!(node.task, Task::Launch(_))))
}

/// Sets that for the edges into a node.
pub(crate) fn set_programmatic(context: &Context, to: Node, programmatic: bool) -> Result {
    node(context, to, |node| {
        let Task::Launch(launch) = &mut node.task else { return Err(Error::InvalidValue) };
        launch.programmatic = programmatic;
        Ok(())
    })
}

/// Makes a value by which kernels steer conditional nodes.
pub(crate) fn create_condition(
    context: &Context,
    graph: Graph,
    default: u32,
    flags: u32,
) -> Result<Condition> {
    valid(flags <= ASSIGN_DEFAULT)?;
    let graphs = &mut context.state().graphs;
    graphs.get(graph)?;
    Ok(graphs.conditions.add((flags == ASSIGN_DEFAULT).then_some(default)))
}

/// Adds a conditional node with empty bodies.
pub(crate) fn add_conditional(
    context: &Context,
    graph: Graph,
    dependencies: &[Node],
    condition: Condition,
    branching: Branching,
    bodies: u32,
) -> Result<Node> {
    let most = match branching {
        Branching::If => 2,
        Branching::While => 1,
        Branching::Switch => 1 << 16,
    };
    valid((1..=most).contains(&bodies))?;
    let graphs = &mut context.state().graphs;
    graphs.conditions.get(condition)?;
    graphs.get(graph)?.check_members(dependencies)?;
    let bodies = (0..bodies).map(|_| graphs.add(true)).collect();
    graphs.add_node(graph, dependencies, Task::Conditional(Conditional { condition, branching, bodies }))
}
