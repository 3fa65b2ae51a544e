//! Instantiated graphs, and how a launch of one becomes work in streams.
//!
//! Branches of a graph get streams of their own in the trace, so a replay overlaps what the graph allows. At a
//! conditional node the host reads the value and queues the chosen body, so the trace holds just the work that ran.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graphs::Graphs;
use super::handles::Table;
use super::timeline::{Lane, Point};
use super::user_objects::Destructor;
use super::{
    Branching, Condition, Context, Executable, Graph, Launch, Node, State, Stream, Task, pools, streams,
};
use crate::error::{Error, Result, valid};
use crate::process::unsupported;
use crate::worker::Work;

/// The flag by which a launch frees what the last one left allocated.
const AUTO_FREE: u64 = 1;
const KNOWN_FLAGS: u64 = 0xf;
const DEVICE_LAUNCH: u64 = 4;
/// The flag by which kernels run at their own priorities, and not at that of the launch's stream.
const NODE_PRIORITY: u64 = 8;

/// A graph as it was when it was instantiated, in an order that it can run in.
#[derive(Clone, Default)]
struct Plan {
    steps: Vec<Step>,
    _retained: Vec<Arc<Destructor>>,
}

#[derive(Clone)]
struct Step {
    node: Node,
    task: Task,
    enabled: bool,
    /// Positions of earlier steps.
    dependencies: Vec<usize>,
    /// The plans of the graphs that the task holds.
    bodies: Vec<Plan>,
}

struct ExecutableState {
    id: u32,
    plan: Arc<Plan>,
    /// The way to each node's step: its position, after the step and the body of each plan around it.
    paths: BTreeMap<Node, Vec<usize>>,
    flags: u64,
    /// Lanes for branches, kept from launch to launch.
    lanes: Vec<Lane>,
    /// The end of the last launch, which the next must wait for.
    previous: Option<Point>,
}

/// Why a graph cannot update an executable, by CUDA's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    Topology = 2,
    NodeType = 3,
}

impl Plan {
    fn of(graphs: &Graphs, graph: Graph) -> Result<Self> {
        let graph = graphs.get(graph)?;
        let order = graph.in_order()?;
        let positions: BTreeMap<_, _> = order.iter().zip(0..).collect();
        let steps = order.iter().map(|&node| {
            let state = graph.node(node)?;
            let mut dependencies: Vec<usize> =
                state.dependencies.iter().map(|from| positions[from]).collect();
            dependencies.sort_unstable();
            let bodies = Self::all_in(graphs, &state.task)?;
            Ok(Step { node, task: state.task.clone(), enabled: true, dependencies, bodies })
        });
        Ok(Self { steps: steps.collect::<Result<_>>()?, _retained: graph.retained.destructors() })
    }

    fn all_in(graphs: &Graphs, task: &Task) -> Result<Vec<Self>> {
        task.graphs().iter().map(|&graph| Self::of(graphs, graph)).collect()
    }

    /// Shows `visit` each step, those of the bodies too, with the way to it from the end of `path`.
    fn visit(&self, path: &mut Vec<usize>, visit: &mut dyn FnMut(&[usize], &Step)) {
        for (position, step) in self.steps.iter().enumerate() {
            path.push(position);
            visit(path, step);
            for (number, body) in step.bodies.iter().enumerate() {
                path.push(number);
                body.visit(path, visit);
                path.pop();
            }
            path.pop();
        }
    }

    fn step_at(&mut self, path: &[usize]) -> Option<&mut Step> {
        match *path {
            [position, body, ref rest @ ..] => {
                self.steps.get_mut(position)?.bodies.get_mut(body)?.step_at(rest)
            }
            _ => self.steps.get_mut(*path.first()?),
        }
    }

    /// The conditions that its steps read.
    fn conditions(&self) -> Vec<Condition> {
        let mut conditions = Vec::new();
        self.visit(&mut Vec::new(), &mut |_, step| {
            if let Task::Conditional(conditional) = &step.task {
                conditions.push(conditional.condition);
            }
        });
        conditions
    }

    /// Takes the tasks of a plan of the same shape. Nodes keep their handles and stay disabled.
    fn update(&mut self, new: Self) -> std::result::Result<(), (Mismatch, Node)> {
        if self.steps.len() != new.steps.len() {
            return Err((Mismatch::Topology, Node::default()));
        }
        for (step, new) in self.steps.iter_mut().zip(new.steps) {
            if step.dependencies != new.dependencies || step.bodies.len() != new.bodies.len() {
                return Err((Mismatch::Topology, new.node));
            }
            if step.task.kind() != new.task.kind() {
                return Err((Mismatch::NodeType, new.node));
            }
            step.bodies.iter_mut().zip(new.bodies).try_for_each(|(body, new)| body.update(new))?;
            step.task = new.task;
        }
        self._retained = new._retained;
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Executables(Table<Executable, ExecutableState>);

impl Executables {
    fn step(&mut self, executable: Executable, node: Node) -> Result<&mut Step> {
        let ExecutableState { plan, paths, .. } = self.0.get_mut(executable)?;
        paths.get(&node).and_then(|path| Arc::make_mut(plan).step_at(path)).ok_or(Error::InvalidValue)
    }
}

/// One launch of an executable.
struct Run<'a> {
    state: &'a mut State,
    spare_lanes: Vec<Lane>,
    uses_node_priority: bool,
}

impl Run<'_> {
    /// Issues a plan after what is in `main`, and makes the rest of `main` wait for all of it.
    fn plan(&mut self, plan: &Plan, main: &mut Lane) -> Result {
        let lane_of = assign_lanes(&plan.steps);
        let crosses = |from: usize, to: usize| lane_of[from] != lane_of[to];
        let mut awaited = vec![false; plan.steps.len()];
        for (position, step) in plan.steps.iter().enumerate() {
            step.dependencies.iter().for_each(|&from| awaited[from] |= crosses(from, position));
        }
        let branches = lane_of.iter().max().map_or(0, |&last| last);
        let start = (branches > 0).then(|| self.state.timeline.mark(main));
        let mut lanes = vec![*main];
        lanes.extend(
            (0..branches).map(|_| self.spare_lanes.pop().unwrap_or_else(|| self.state.timeline.new_lane())),
        );
        lanes.iter_mut().for_each(|lane| lane.priority = main.priority);

        let mut ends = BTreeMap::new();
        let issued = plan.steps.iter().enumerate().try_for_each(|(position, step)| {
            let lane = &mut lanes[lane_of[position]];
            let root = start.filter(|_| step.dependencies.is_empty() && lane_of[position] != 0);
            let others =
                step.dependencies.iter().filter(|&&from| crosses(from, position)).map(|from| ends[from]);
            root.into_iter().chain(others).for_each(|point| self.state.timeline.wait(lane, point));
            self.step(step, lane)?;
            if awaited[position] {
                ends.insert(position, self.state.timeline.mark(lane));
            }
            Ok(())
        });
        *main = lanes[0];
        for mut lane in lanes.into_iter().skip(1).rev() {
            let end = self.state.timeline.mark(&mut lane);
            self.state.timeline.wait(main, end);
            self.spare_lanes.push(lane);
        }
        issued
    }

    fn step(&mut self, step: &Step, lane: &mut Lane) -> Result {
        match &step.task {
            _ if !step.enabled => Ok(()),
            Task::Child(_) => self.plan(&step.bodies[0], lane),
            Task::Conditional(conditional) => loop {
                let worker = self.state.timeline.worker();
                let value =
                    worker.queue.wait(lane.last).map(|()| worker.condition(conditional.condition.0))?;
                let chosen = match conditional.branching {
                    Branching::If | Branching::While => usize::from(value == 0),
                    Branching::Switch => value as usize,
                };
                let Some(body) = step.bodies.get(chosen) else { return Ok(()) };
                self.plan(body, lane)?;
                if conditional.branching != Branching::While {
                    return Ok(());
                }
            },
            Task::Launch(launch) if !self.uses_node_priority => {
                Task::Launch(Launch { priority: None, ..launch.clone() }).issue(self.state, lane)
            }
            task => task.issue(self.state, lane),
        }
    }
}

/// Gives each step a lane. A step follows in the lane of a dependency that is still last there.
fn assign_lanes(steps: &[Step]) -> Vec<usize> {
    let (mut lane_of, mut last_in) = (Vec::<usize>::new(), Vec::new());
    for (position, step) in steps.iter().enumerate() {
        let open = step.dependencies.iter().filter(|&&from| last_in[lane_of[from]] == from);
        let lane = open.map(|&from| lane_of[from]).min().unwrap_or(last_in.len());
        last_in.resize(last_in.len().max(lane + 1), position);
        last_in[lane] = position;
        lane_of.push(lane);
    }
    lane_of
}

fn issue(state: &mut State, handle: Executable, lane: &mut Lane) -> Result {
    let executable = state.executables.0.get_mut(handle)?;
    let (plan, flags) = (Arc::clone(&executable.plan), executable.flags);
    for step in &plan.steps {
        match &step.task {
            Task::Allocate(memory) if flags & AUTO_FREE != 0 => {
                state.pools.set_live(memory.address, false)?
            }
            Task::Allocate(memory) => valid(!state.pools.is_live(memory.address)?)?,
            _ => {}
        }
    }
    if let Some(previous) = executable.previous {
        state.timeline.wait(lane, previous);
    }
    for condition in plan.conditions() {
        if let Some(value) = state.graphs.default_of(condition) {
            state.timeline.push(lane, Work::SetCondition(condition.0, value));
        }
    }
    let spare_lanes = std::mem::take(&mut executable.lanes);
    let mut run = Run { state, spare_lanes, uses_node_priority: flags & NODE_PRIORITY != 0 };
    let issued = run.plan(&plan, lane);
    let (lanes, end) = (run.spare_lanes, state.timeline.mark(lane));
    let executable = state.executables.0.get_mut(handle)?;
    (executable.lanes, executable.previous) = (lanes, Some(end));
    issued
}

pub(crate) fn instantiate(context: &Context, graph: Graph, flags: u64) -> Result<Executable> {
    valid(flags & !KNOWN_FLAGS == 0)?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(unsupported("launching a graph from the device"));
    }
    let state = &mut *context.state();
    let (plan, mut paths) = (Arc::new(Plan::of(&state.graphs, graph)?), BTreeMap::new());
    plan.visit(&mut Vec::new(), &mut |path, step| _ = paths.insert(step.node, path.to_vec()));
    let id = state.graphs.new_id();
    Ok(state.executables.0.add(ExecutableState { id, plan, paths, flags, lanes: Vec::new(), previous: None }))
}

pub(crate) fn destroy(context: &Context, executable: Executable) -> Result {
    context.change(|state| {
        state.executables.0.remove(executable)?.lanes.iter().for_each(|&lane| state.timeline.end_lane(lane));
        pools::release_unused_graph_memory(state);
        Ok(())
    })
}

pub(crate) fn flags(context: &Context, executable: Executable) -> Result<u64> {
    Ok(context.state().executables.0.get(executable)?.flags)
}

/// A number that no other graph or executable has.
pub(crate) fn id(context: &Context, executable: Executable) -> Result<u32> {
    Ok(context.state().executables.0.get(executable)?.id)
}

pub(crate) fn launch(context: &Context, executable: Executable, stream: Stream) -> Result {
    context.change(|state| {
        state.executables.0.get(executable)?;
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        state.captures.forbid_in(stream)?;
        streams::extend(state, stream, |state, lane| issue(state, executable, lane))
    })
}

/// Gives an executable the tasks of a graph, or says where the two differ in shape.
pub(crate) fn update(
    context: &Context,
    executable: Executable,
    graph: Graph,
) -> Result<Option<(Mismatch, Node)>> {
    let state = &mut *context.state();
    let (new, executable) = (Plan::of(&state.graphs, graph)?, state.executables.0.get_mut(executable)?);
    let mut plan = Plan::clone(&executable.plan);
    Ok(plan.update(new).map(|()| executable.plan = Arc::new(plan)).err())
}

/// Gives one node of an executable another task of the same kind.
pub(crate) fn set_task(context: &Context, executable: Executable, node: Node, task: Task) -> Result {
    let state = &mut *context.state();
    let task = state.executables.step(executable, node)?.task.replaced_by(task)?;
    task.check(state)?;
    let (new_bodies, step) = (Plan::all_in(&state.graphs, &task)?, state.executables.step(executable, node)?);
    let mut bodies = step.bodies.clone();
    valid(bodies.iter_mut().zip(new_bodies).all(|(body, new)| body.update(new).is_ok()))?;
    (step.task, step.bodies) = (task, bodies);
    Ok(())
}

/// Whether a kernel, copy or memset of an executable runs, after setting that if `enable` is given.
pub(crate) fn enabled(
    context: &Context,
    executable: Executable,
    node: Node,
    enable: Option<bool>,
) -> Result<bool> {
    let mut state = context.state();
    let step = state.executables.step(executable, node)?;
    valid(matches!(step.task, Task::Launch(_) | Task::Memcpy(_) | Task::Memset(_)))?;
    step.enabled = enable.unwrap_or(step.enabled);
    Ok(step.enabled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_get_lanes_of_their_own_and_chains_stay_in_one() {
        let step = |dependencies: &[usize]| Step {
            node: Node::default(),
            task: Task::Empty,
            enabled: true,
            dependencies: dependencies.to_vec(),
            bodies: Vec::new(),
        };
        let steps = [step(&[]), step(&[0]), step(&[0]), step(&[2]), step(&[1, 3]), step(&[])];
        assert_eq!(assign_lanes(&steps), [0, 0, 1, 1, 0, 2]);
    }
}
