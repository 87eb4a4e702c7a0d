"""The tracer for each device and each kind of scene."""

from kdrender.lanes.cuda.gpu import Gpu
from kdrender.lanes.device import Device
from kdrender.tree.tracing.bvh_tracer import BvhTracer, Hierarchies
from kdrender.tree.tracing.single import GpuTracer
from kdrender.tree.tracing.sweep import SweepTracer
from kdrender.tree.tracing.tracer import Tracer

AnyTracer = Tracer | GpuTracer | BvhTracer


def tracer_on(device: Device, hierarchies: Hierarchies, name: str, purpose: str) -> AnyTracer:
    """They lie on the device, and `purpose` names the tracer's queues there."""
    tree, few = hierarchies.tree, hierarchies.few
    triangles: Tracer | GpuTracer
    if isinstance(device, Gpu):
        triangles = GpuTracer(device, tree, name, purpose)
    else:
        triangles = SweepTracer(tree, name, few) if few else Tracer(tree, name)
    return BvhTracer(device, hierarchies, name, triangles) if hierarchies.bvhs else triangles
