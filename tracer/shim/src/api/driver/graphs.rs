//! The nodes of a graph whose parameters the driver describes in its own way.

use super::copies::Copy3D;
use super::in_context;
use super::kernels::Shape;
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Context, Executable, Function, Graph, Node, Task, executables, graphs};
use crate::error::Result;
use crate::host::Pointer;

/// The first version of `CUDA_KERNEL_NODE_PARAMS`. The second adds a kernel, for a null function.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct KernelNode {
    function: Function,
    shape: Shape,
    pointers: In<Pointer>,
    extra: In<Pointer>,
}

fn kernel_task(parameters: In<KernelNode>) -> Result<Task> {
    let KernelNode { mut function, shape, pointers, extra } = parameters.get()?;
    if function == Function::default() {
        function = parameters.cast().at(size_of::<KernelNode>() / size_of::<Function>())?;
    }
    shape.with(function, pointers, extra).map(Task::Launch)
}

fn copy_task(parameters: In<Copy3D>) -> Result<Task> {
    parameters.get()?.read().map(Task::Memcpy)
}

fn add(node: Out<Node>, graph: Graph, after: In<Node>, count: usize, task: Task) -> Result {
    node.required()?.set(graphs::add_node(Context::live()?, graph, &after.to_vec(count)?, task)?)
}

entry_points! { via in_context;
    fn cuGraphAddKernelNode_v2(node: Out<Node>, graph: Graph, after: In<Node>, count: usize, kernel: In<KernelNode>) {
        add(node, graph, after, count, kernel_task(kernel)?)
    }

    fn cuGraphKernelNodeSetParams_v2(node: Node, kernel: In<KernelNode>) {
        graphs::set_task(Context::live()?, node, kernel_task(kernel)?)
    }

    fn cuGraphExecKernelNodeSetParams_v2(executable: Executable, node: Node, kernel: In<KernelNode>) {
        executables::set_task(Context::live()?, executable, node, kernel_task(kernel)?)
    }

    fn cuGraphAddMemcpyNode(node: Out<Node>, graph: Graph, after: In<Node>, count: usize, copy: In<Copy3D>) {
        add(node, graph, after, count, copy_task(copy)?)
    }

    fn cuGraphMemcpyNodeSetParams(node: Node, copy: In<Copy3D>) { graphs::set_task(Context::live()?, node, copy_task(copy)?) }

    fn cuGraphExecMemcpyNodeSetParams(executable: Executable, node: Node, copy: In<Copy3D>) {
        executables::set_task(Context::live()?, executable, node, copy_task(copy)?)
    }

    /// The last three arguments, for a report of what was wrong, go unused.
    fn cuGraphInstantiate_v2(executable: Out<Executable>, graph: Graph) {
        executable.required()?.set(executables::instantiate(Context::live()?, graph, 0)?)
    }
}

crate::api::abi::aliases! {
    cuGraphAddKernelNode = cuGraphAddKernelNode_v2;
    cuGraphExecKernelNodeSetParams = cuGraphExecKernelNodeSetParams_v2;
    cuGraphInstantiate = cuGraphInstantiate_v2;
    cuGraphKernelNodeSetParams = cuGraphKernelNodeSetParams_v2;
}
