"""The work items that are interpreted: all of a small launch, or a sample of a large one."""

import math

import numpy as np

from evalkit.opencl.launch import KernelLaunch

_SHORTEST_RUN = 64  # work items
_MIN_RUNS = 8
_CUTS_AT_ENDS = 8


class WorkItems:
    """Runs of whole work-groups, in the order in which a device numbers their items.

    Attributes
    ----------
    weights
        The share of the launch that each sampled item represents. They add up to 1.
    adjacent, in_a_row
        Whether each item and the next are neighbours in that order, and also along dimension 0.
    query_results
        What ``get_global_id`` and the other work-item functions return, by dimension.
    """

    def __init__(self, launch: KernelLaunch, sampled: int) -> None:
        numbers, weights = _sample(launch, sampled)
        self.weights = weights / weights.sum()
        self.adjacent = np.diff(numbers) == 1

        grid = (*launch.grid, 1, 1)[:3]
        group = (*launch.group, 1, 1)[:3]
        groups = [whole // part for whole, part in zip(grid, group, strict=True)]
        group_id = np.unravel_index(numbers // launch.group_items, groups, order="F")
        local_id = np.unravel_index(numbers % launch.group_items, group, order="F")
        global_id = [group_id[axis] * group[axis] + local_id[axis] for axis in range(3)]
        self.in_a_row = self.adjacent & (np.diff(global_id[0]) == 1)
        query_results = {
            "get_global_id": global_id,
            "get_local_id": local_id,
            "get_group_id": group_id,
            "get_global_size": grid,
            "get_local_size": group,
            "get_enqueued_local_size": group,
            "get_num_groups": groups,
            "get_global_offset": (0, 0, 0),
        }
        self.query_results = {
            name: [np.asarray(value, np.uint64)[()] for value in values]
            for name, values in query_results.items()
        }


def _sample(launch: KernelLaunch, sampled: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw about ``sampled`` work items. Return their numbers, and how many each represents."""
    run_length = launch.group_items * math.ceil(_SHORTEST_RUN / launch.group_items)
    runs = math.ceil(launch.items / run_length)
    wanted = max(sampled // run_length, _MIN_RUNS)
    if runs <= 2 * wanted:
        edges = np.arange(runs + 1)
    else:
        # The ends are cut more finely: they hold the boundary cases, and the extreme indices.
        edges = strata(runs, wanted // 2, ends=_CUTS_AT_ENDS)
    drawn = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    numbers = (drawn[:, None] * run_length + np.arange(run_length)).ravel()
    exists = numbers < launch.items
    return numbers[exists], np.repeat(np.diff(edges), run_length)[exists]


def strata(length: int, parts: int, *, ends: int = 1) -> np.ndarray:
    """Return the edges of ``parts`` equal strata, with extra edges 1, 4, 16, ... from each end."""
    equal = np.linspace(0, length, parts + 1).astype(np.int64)
    near = 4 ** np.arange(ends)
    near = near[near < max(length / parts, 2)]
    return np.unique(np.concatenate([equal, near, length - near]))
