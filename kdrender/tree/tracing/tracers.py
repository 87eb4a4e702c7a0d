"""The tracer for each device and each kind of scene."""

from kdrender.lanes.cuda.gpu import Gpu
from kdrender.lanes.device import Device
from kdrender.tree.tracing.bvh_tracer import BvhTracer, Hierarchies
from kdrender.tree.tracing.single import GpuTracer
from kdrender.tree.tracing.tracer import Tracer

AnyTracer = Tracer | GpuTracer | BvhTracer


def tracer_on(device: Device, hierarchies: Hierarchies, name: str, purpose: str) -> AnyTracer:
    """They lie on the device, and `purpose` names the tracer's queues there."""
    tree = hierarchies.tree
    triangles = GpuTracer(device, tree, name, purpose) if isinstance(device, Gpu) else Tracer(tree, name)
    return BvhTracer(device, hierarchies, name, triangles) if hierarchies.bvhs else triangles
