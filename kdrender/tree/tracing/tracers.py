"""Each device's tracer."""

from kdrender.lanes.cuda.gpu import Gpu
from kdrender.lanes.device import Device
from kdrender.tree.node import Tree
from kdrender.tree.tracing.single import GpuTracer
from kdrender.tree.tracing.tracer import Tracer

AnyTracer = Tracer | GpuTracer


def tracer_on(device: Device, tree: Tree, name: str, purpose: str) -> AnyTracer:
    """`tree` lies on the device, and `purpose` names the tracer's queues there."""
    return GpuTracer(device, tree, name, purpose) if isinstance(device, Gpu) else Tracer(tree, name)
