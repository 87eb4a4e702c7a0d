"""Poses the prims that are bound to skeletons, by their blend shapes and their joints."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdSkel, Vt


class PosedPoints(NamedTuple):
    """A prim's points, in its own space."""

    points: NDArray[Any]
    turns: NDArray[Any] | None = None  # the 3 x 3 matrix that the joints apply at each point


def animation_of(prim: Any) -> Any:
    """Return the path of the animation that a prim names or inherits, or None."""
    animation = UsdSkel.BindingAPI(prim).GetInheritedAnimationSource()
    return animation.GetPath() if animation else None


class Skins:
    """The skeletons of one stage, at one time, or else at rest."""

    def __init__(self, transforms: Any, time: Any, is_at_rest: bool) -> None:
        self._is_at_rest = is_at_rest
        self._transforms = transforms
        self._time = time
        self._cache = UsdSkel.Cache()

    def add_root(self, prim: Any) -> None:
        """Find the bindings below a `SkelRoot`, which must be done before any prim there is posed."""
        self._cache.Populate(UsdSkel.Root(prim), Usd.TraverseInstanceProxies(Usd.PrimIsActive))

    def is_bound(self, prim: Any) -> bool:
        return bool(self._cache.GetSkinningQuery(prim))

    def pose(self, prim: Any, points: NDArray[Any]) -> PosedPoints:
        """Return the pose of a prim that has these points at rest."""
        skin = self._cache.GetSkinningQuery(prim)
        if not skin or not len(points):
            return PosedPoints(points)
        skeleton = UsdSkel.BindingAPI(prim).GetInheritedSkeleton()
        bones = self._cache.GetSkelQuery(skeleton) if skeleton else None
        if not bones:
            return PosedPoints(points)
        if skin.HasBlendShapes() and bones.GetAnimQuery() and not self._is_at_rest:
            points = self._blended(prim, points, skin, bones.GetAnimQuery())
        joints = self._joint_matrices(bones) if skin.HasJointInfluences() else None
        if not joints:
            return PosedPoints(points)

        # Skinning is affine at each point, so the origin and the three axes tell how it turns the normals there.
        skinned = []
        for rest in (points, *(np.broadcast_to(corner, points.shape) for corner in np.eye(4)[:, 1:])):
            moved = Vt.Vec3fArray.FromNumpy(np.ascontiguousarray(rest, np.float32))
            if not skin.ComputeSkinnedPoints(joints, moved, self._time):
                return PosedPoints(points)
            skinned.append(np.array(moved))
        posed, origin, *axes = skinned

        world_of = self._transforms.GetLocalToWorldTransform
        to_prim = np.array(world_of(skeleton.GetPrim()) * world_of(prim).GetInverse())
        turns = (np.stack(axes, axis=1) - origin[:, None]) @ to_prim[:3, :3]
        return PosedPoints(posed @ to_prim[:3, :3] + to_prim[3, :3], turns.swapaxes(1, 2))

    def _joint_matrices(self, bones: Any) -> Any:
        """Return, for each joint, the matrix that takes a point from where it was bound to its pose."""
        if not self._is_at_rest:
            return bones.ComputeSkinningTransforms(self._time)
        binds = bones.GetJointWorldBindTransforms() or ()
        rests = bones.ComputeJointSkelTransforms(self._time, atRest=True) or ()
        return Vt.Matrix4dArray([bind.GetInverse() * rest for bind, rest in zip(binds, rests, strict=False)])

    def _blended(self, prim: Any, points: NDArray[Any], skin: Any, animation: Any) -> NDArray[Any]:
        names = animation.GetBlendShapeOrder()
        by_name = dict(zip(names, animation.ComputeBlendShapeWeights(self._time) or (), strict=False))
        weights = Vt.FloatArray([by_name.get(name, 0) for name in skin.GetBlendShapeOrder() or ()])
        shapes = UsdSkel.BlendShapeQuery(UsdSkel.BindingAPI(prim))
        if not any(weights) or len(weights) != shapes.GetNumBlendShapes():
            return points
        moved = Vt.Vec3fArray.FromNumpy(np.ascontiguousarray(points, np.float32))
        offsets = shapes.ComputeBlendShapePointIndices(), shapes.ComputeSubShapePointOffsets()
        is_blended = shapes.ComputeDeformedPoints(*shapes.ComputeSubShapeWeights(weights), *offsets, moved)
        return np.array(moved) if is_blended else points
