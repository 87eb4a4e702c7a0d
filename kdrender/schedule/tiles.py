"""Takes an image through its passes, handing out tiles as workers free up."""

from collections import deque

from kdrender.image.film import Film
from kdrender.integrator.setting import Tile, View
from kdrender.pool.executor import Executor
from kdrender.progress import Advance
from kdrender.schedule.job import Sampling

TASK = 1 << 19  # samples: long beside the cost of handing a task out, and short enough to share the work evenly
_TILES_A_WORKER = 16


def cut(resolution: tuple[int, int], workers: int) -> list[Tile]:
    width, height = resolution
    side = next(
        (side for side in (64, 32) if workers == 1 or width * height >= side * side * _TILES_A_WORKER * workers), 16
    )
    return [
        Tile(left, top, min(side, width - left), min(side, height - top))
        for top in range(0, height, side)
        for left in range(0, width, side)
    ]


def expose(executor: Executor, view: View, spp: int, workers: int, advance: Advance) -> Film:
    film, tiles = Film.blank(view.camera.resolution), cut(view.camera.resolution, workers)
    while film.samples < spp:
        samples = range(film.samples, min(spp, film.samples + TASK // tiles[0].pixels))
        waiting, running = deque(tiles), 0
        while waiting or running:
            while waiting and executor.has_room:
                tile = waiting.popleft()
                executor.submit(
                    tile, Sampling(view, tile, samples, film.sums[:, *tile.window] if samples.start else None)
                )
                running += 1
            tile, sums = executor.collect()
            film.sums[:, *tile.window] = sums
            running -= 1
            advance(tile.pixels * len(samples))
        film.samples = samples.stop
    return film
