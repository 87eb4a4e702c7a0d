"""The stream's state: a slot for each ray in flight, and the lists that a round sorts the slots into."""

from typing import Annotated, NamedTuple

from kdrender.lanes import LANES, Float, Int, Long, Queue, allocate
from kdrender.lanes.rows import Rows
from kdrender.lanes.vectors import LongX8
from kdrender.tree.node import MAX_DEPTH
from kdrender.tree.ray import Aim, Course, Hit

SLOTS = 256
BLOCK = 8  # how many of a leaf's triangles are tested in one round
DEEPEST = (MAX_DEPTH + 2) * SLOTS - 1


class Cell(NamedTuple):
    """A node still to be visited, and the stretch of the ray inside it."""

    node: Long
    near: Float
    far: Float


class Sibling(NamedTuple):
    """The child that this round's step did not take."""

    offset: Int  # from the one that it did
    near: Float
    far: Float


class Held(NamedTuple):
    """A slot whose next node is given instead of fetched."""

    slot: Int
    node: Long
    words: Long


class Slot(NamedTuple):
    ray: Int
    course: Course
    nearest: Float  # the distance of the best hit so far
    node: Long
    words: Long
    top: Int  # its first free entry in the stack, whose levels each hold every slot
    sibling: Sibling
    pushes: Int
    leaves: Int
    unusual: Int
    pops: Int
    done: Int
    held: Held
    counts: Int  # for each of `leaves`, its count of triangles, and what `edge_sides` found
    left: Int
    right: Int


class BlockLane(NamedTuple):
    triangle: LongX8
    passed: Int  # a list of the lanes that passed the filter


class Candidate(NamedTuple):
    """A ray and a triangle that passed the filter, side by side with others for the exact test."""

    slot: Int
    ray: Int
    hit: Hit
    hits: Int


Slots = Annotated[Queue[Slot], SLOTS]
Stack = Annotated[Rows[Cell], DEEPEST + 1]
Blocks = Annotated[Queue[BlockLane], SLOTS * BLOCK]
Candidates = Annotated[Queue[Candidate], LANES]


class Workspace(NamedTuple):
    aims: Rows[Aim]  # by ray
    slots: Slots
    stack: Stack
    blocks: Blocks
    candidates: Candidates


def new_workspace() -> Workspace:
    return Workspace(Rows(Rows[Aim]), allocate(Slots), Rows(Stack), allocate(Blocks), allocate(Candidates))
