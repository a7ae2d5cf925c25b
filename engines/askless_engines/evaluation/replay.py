"""Replays recorded answers through the step function, caching every state that is evaluated."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from askless_engines.contract import NO_ITEM
from askless_engines.core.arrays import (
    DECLINED,
    UNASKED,
    Answers,
    Floats,
    Ints,
    Mask,
    group_equal_rows,
    map_row_blocks,
)
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.runtime.state import StateEvaluation, StateEvaluator
from askless_engines.runtime.stopping import StoppingPolicy

# Shape (row_count, item_count): 1 for the item asked first, 2 for the second, 0 if not asked.
ItemOrder = NDArray[np.int16]

_Indices = NDArray[np.int32]

_CELLS_PER_BATCH = 200_000
# Limits patterns * subsets of items, which bounds the nodes on all branches.
_MAX_BRANCHING_NODES = 2**21
# The fields of `StateEvaluation` that are at most the item count. The cache stores them as int16.
_COUNT_FIELDS = ("next_item", "next_required_item", "length", "reserved_length")


class SessionResults(NamedTuple):
    """The final result of each session. One that is not positive or negative is undetermined."""

    lengths: Ints
    positive: Mask
    """Shape (row_count, threshold_count), as is `negative`."""
    negative: Mask
    probabilities: Floats
    """Those of the first target."""

    @classmethod
    def from_states(cls, final_states: StateEvaluation, policy: StoppingPolicy) -> Self:
        positive, negative = policy.classify_states(final_states)
        return cls(final_states.length, positive, negative, final_states.probability[:, 0])

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints | Mask) -> Self:
        indices = rows.nonzero()[0] if rows.dtype == bool else rows
        return type(self)._make([field.take(indices, axis=0) for field in self])

    def select_columns(self, columns: slice) -> Self:
        """Return the results at some of the thresholds, such as those of one target."""
        return self._replace(positive=self.positive[:, columns], negative=self.negative[:, columns])


class ReplayCache:
    """Replays rows under any number of policies, reusing the states of earlier replays.

    A missing answer is replayed as a decline. Results have a row per distinct answer pattern, and
    `pattern_indices` maps the input rows to them.

    The cache is a graph whose nodes are (pattern, state) pairs; node `i` is pattern `i` before
    any answer. A node has an edge for each thing that a policy can do: stop, ask
    `next_required_item`, or ask a target's `next_item`. The stop edge and any edge that is not yet
    explored are self-loops.
    """

    def __init__(self, evaluator: StateEvaluator, answers: Answers) -> None:
        answers = np.ascontiguousarray(np.where(answers < 0, DECLINED, answers), dtype=np.int8)
        item_count = answers.shape[1]
        first_rows, self.pattern_indices = group_equal_rows(answers)
        self._evaluator = evaluator
        self.patterns = answers[first_rows]
        self._answer_code_count = int(self.patterns.max(initial=0)) + 1 - DECLINED
        self.states = self._evaluate_states(np.full((1, item_count), UNASKED, np.int8))
        # For each node, its row in `states`.
        self._node_states: _Indices = np.zeros(len(first_rows), np.int32)
        self._edge_type_count = 2 + len(evaluator.targets)
        # The target node of each edge, at index `_edge_type_count * node + edge_type`.
        self._edges = self._create_self_loops(0, len(first_rows))

    def replay_sessions(
        self, policy: StoppingPolicy, progress: Progress = ignore_progress
    ) -> StateEvaluation:
        """Return the final state of each pattern under `policy`."""
        state_indices = self.find_final_states(policy, progress)
        return _convert_counts(self.states.take(state_indices), np.int64)

    def find_final_states(
        self, policy: StoppingPolicy, progress: Progress = ignore_progress
    ) -> _Indices:
        """Return the row in `states` of each pattern's final state. Rows never move."""
        state_items = policy.select_items(self.states)
        edge_types = _get_edge_types(state_items, self.states)
        paths = self._follow_edges(edge_types)
        state_indices = self._node_states.take(paths[-1])
        if len(rows := np.flatnonzero(edge_types.take(state_indices))):
            paths = [nodes.take(rows) for nodes in paths]
            is_asked = self._read_item_order(paths, state_items) > 0
            nodes = self._expand_graph(policy, rows, paths[-1], is_asked, progress)
            state_indices[rows] = self._node_states.take(nodes)
        return state_indices

    def get_item_order(self, policy: StoppingPolicy) -> ItemOrder:
        """Return each pattern's item order under a `policy` that has already been replayed."""
        state_items = policy.select_items(self.states)
        paths = self._follow_edges(_get_edge_types(state_items, self.states))
        return self._read_item_order(paths, state_items)

    def warm_cache(self, policy: StoppingPolicy, progress: Progress) -> None:
        """Evaluate the states of `policy` and, on a short form, those of less conservative ones."""
        max_node_count = len(self.patterns) * 2 ** self.patterns.shape[1]
        is_empty = len(self.states.length) == 1
        if is_empty and max_node_count <= _MAX_BRANCHING_NODES:
            self._explore_branches(policy)
        self.find_final_states(policy, progress)

    def _explore_branches(self, policy: StoppingPolicy) -> None:
        """Fill an empty graph, following both `policy` and the required item from each state.

        A policy that stops earlier asks the required items earlier, which starts a new path. Such
        paths mostly merge, and one batch for each length is far faster than some for each policy.
        """
        states, rows = self.states, np.arange(len(self.patterns))
        answers, state_indices = np.full_like(self.patterns, UNASKED), np.zeros_like(rows)
        while True:
            items = np.array([policy.select_items(states), states.next_required_item])
            edge_types = np.array([_get_edge_types(each, states) for each in items])
            edge_types[1, (edge_types[1] == edge_types[0]) | (states.length == 0)] = 0
            choices, sources = edge_types[:, state_indices].nonzero()
            if not len(sources):
                return
            selected = choices, state_indices[sources]
            source_nodes = len(self._node_states) - len(rows) + sources
            rows, answers = rows[sources], answers.take(sources, axis=0)
            answers[np.arange(len(rows)), items[selected]] = self.patterns[rows, items[selected]]
            # Within a pattern, the set of asked items determines the state.
            item_sets = (answers != UNASKED) @ 2 ** np.arange(answers.shape[1])
            keys = rows * 2 ** answers.shape[1] + item_sets
            _, distinct, targets = np.unique(keys, return_index=True, return_inverse=True)
            rows, answers = rows[distinct], answers.take(distinct, axis=0)
            distinct, state_indices = group_equal_rows(answers)
            states = self._evaluate_states(answers[distinct])
            node_states = (len(self.states.length) + state_indices).astype(np.int32)
            edges = self._edge_type_count * source_nodes + edge_types[selected]
            self._add_nodes([states], [node_states], edges, targets)

    def _follow_edges(self, edge_types: NDArray[np.int8]) -> list[_Indices]:
        """Return every pattern's node after each step. A path repeats its last cached node.

        Args:
            edge_types: The edge that the policy takes in each cached state.
        """
        edges = np.arange(0, len(self._edges), self._edge_type_count)
        edges += edge_types.take(self._node_states)
        successors = self._edges.take(edges)
        paths = [np.arange(len(self.patterns), dtype=np.int32)]
        while (nodes := successors.take(paths[-1])).tobytes() != paths[-1].tobytes():
            paths.append(nodes)
        return paths

    def _read_item_order(self, paths: list[_Indices], state_items: Ints) -> ItemOrder:
        """Return the order of the items on `paths`, given the item of each cached state."""
        item_order = np.zeros((len(paths[0]), self.patterns.shape[1]), np.int16)
        for step_number, (nodes, next_nodes) in enumerate(pairwise(paths), 1):
            rows = (nodes != next_nodes).nonzero()[0]
            item_order[rows, state_items.take(self._node_states.take(nodes[rows]))] = step_number
        return item_order

    def _expand_graph(
        self,
        policy: StoppingPolicy,
        rows: Ints,
        last_nodes: _Indices,
        is_asked: Mask,
        progress: Progress,
    ) -> Ints:
        """Extend the path of each pattern in `rows` from `last_nodes`, and return its final node.

        Paths advance breadth-first, so that patterns with the same state and answer share one
        evaluation. `is_asked` marks the items on each path so far.
        """
        final_nodes = last_nodes.astype(np.int64)
        cached, state_indices = np.unique(self._node_states.take(last_nodes), return_inverse=True)
        states = self.states.take(cached)
        # Arithmetic is several times as fast as `np.where` on an irregular mask.
        answers = (self.patterns.take(rows, axis=0) - UNASKED) * is_asked + UNASKED
        active = np.arange(len(rows))
        new_states: list[StateEvaluation] = []
        new_node_states, explored_edges = [], []
        state_count, node_count = len(self.states.length), len(self._node_states)
        while True:
            state_items = policy.select_items(states)
            continuing = (state_items != NO_ITEM).take(state_indices).nonzero()[0]
            if not len(continuing):
                break
            progress(len(new_states) / is_asked.shape[1])
            active, state_indices = active.take(continuing), state_indices.take(continuing)
            edge_types = _get_edge_types(state_items, states).take(state_indices)
            explored_edges.append(self._edge_type_count * final_nodes.take(active) + edge_types)
            items = state_items.take(state_indices)
            answers[active, items] = new_answers = self.patterns[rows.take(active), items]
            keys = state_indices * self._answer_code_count + (new_answers - DECLINED)
            representatives, state_indices = _group_keys(keys)
            states = self._evaluate_states(answers.take(active.take(representatives), axis=0))
            final_nodes[active] = np.arange(node_count, node_count + len(active))
            new_states.append(states)
            new_node_states.append((state_count + state_indices).astype(np.int32))
            state_count, node_count = state_count + len(representatives), node_count + len(active)
        edges = np.concatenate(explored_edges)
        self._add_nodes(new_states, new_node_states, edges, np.arange(len(edges)))
        return final_nodes

    def _add_nodes(
        self, states: list[StateEvaluation], node_states: list[_Indices], edges: Ints, targets: Ints
    ) -> None:
        """Append states and nodes. Each of `edges` leads to the new node at its `targets` index."""
        start = len(self._node_states)
        self.states = StateEvaluation.concatenate([self.states, *states])
        self._node_states = np.concatenate([self._node_states, *node_states])
        end = len(self._node_states)
        self._edges = np.concatenate([self._edges, self._create_self_loops(start, end)])
        self._edges[edges] = start + targets

    def _evaluate_states(self, answers: Answers) -> StateEvaluation:
        batch_size = _CELLS_PER_BATCH // answers.shape[1]
        fields = map_row_blocks(self._evaluator.evaluate_states, batch_size, answers)
        return _convert_counts(StateEvaluation._make(fields), np.int16)

    def _create_self_loops(self, start: int, end: int) -> _Indices:
        """Return the initial edges of the nodes from `start` up to `end`."""
        return np.arange(start, end, dtype=np.int32).repeat(self._edge_type_count)


def mask_unasked_items(answers: Answers, is_asked: Mask) -> Answers:
    """Return the state of sessions that asked these items. A missing answer is a decline."""
    return np.where(is_asked, np.where(answers < 0, DECLINED, answers), UNASKED).astype(np.int8)


def trace_probabilities(
    evaluator: StateEvaluator, policy: StoppingPolicy, answers: Answers
) -> tuple[Floats, Floats]:
    """Return the lowest and the highest stopping probability in each row's session.

    Both have shape (row_count, threshold_count). They start at +inf and -inf.
    """
    answers = np.where(answers < 0, np.int8(DECLINED), answers)
    lowest = np.full((len(answers), evaluator.request.threshold_count), np.inf)
    highest, states, rows = -lowest, np.full_like(answers, UNASKED), np.arange(len(answers))
    while len(rows):
        evaluation = evaluator.evaluate_states(states[rows])
        lowest[rows] = np.fmin(lowest[rows], evaluation.stopping_probabilities)
        highest[rows] = np.fmax(highest[rows], evaluation.stopping_probabilities)
        items = policy.select_items(evaluation)
        rows, items = rows[items != NO_ITEM], items[items != NO_ITEM]
        states[rows, items] = answers[rows, items]
    return lowest, highest


def _convert_counts(states: StateEvaluation, dtype: type[np.integer]) -> StateEvaluation:
    return states._replace(**{name: getattr(states, name).astype(dtype) for name in _COUNT_FIELDS})


def _group_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return an index of each distinct key, and each key's group. Keys are small and non-negative.

    It takes a fraction of the time of `np.unique`, which sorts.
    """
    indices = np.arange(len(keys))
    table = np.empty(keys.max() + 1, np.int64)
    table[keys] = indices
    representatives = (table.take(keys) == indices).nonzero()[0]
    table[keys.take(representatives)] = indices[: len(representatives)]
    return representatives, table.take(keys)


def _get_edge_types(items: Ints, states: StateEvaluation) -> NDArray[np.int8]:
    """Classify each state's item: 0 to stop, 1 if required, and 2 + t if target t chooses it."""
    edge_types = np.ones(len(items), np.int8)
    for index, next_item in enumerate(states.next_item.T):
        np.maximum(edge_types, (items == next_item) * np.int8(2 + index), out=edge_types)
    edge_types *= items != NO_ITEM
    return edge_types
