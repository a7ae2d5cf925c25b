"""Spectral clustering of items by their correlations, aggregated over bootstrap samples."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from askless_engines.core.arrays import Floats, Ints
from askless_engines.core.parallel import map_draws
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.stats.splits import draw_bootstrap_rows
from askless_engines.studies.short_form.options import MAX_CLUSTERS

# Items of one trait give eigengaps of about 0.02, and clearly separate groups over 0.1.
_MIN_EIGENGAP = 0.05
# Keeps the degree of a constant item, and every other divisor, above 0.
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class Clustering:
    """A consensus clustering of items.

    Attributes:
        labels: Shape (items,). Clusters are numbered from 0 in order of first appearance.
        eigengaps: Means over the bootstrap samples. A large value at index k - 1 indicates k
            clusters.
        consensus: Shape (items, items). The proportion of bootstrap samples that assign both items
            to one cluster.
    """

    labels: Ints
    eigengaps: Floats
    consensus: Floats

    @property
    def clusters(self) -> list[Ints]:
        """The item indices of each cluster."""
        return [np.flatnonzero(self.labels == label) for label in range(self.labels.max() + 1)]

    @property
    def stability(self) -> Floats:
        """For each item, the Jaccard index of its consensus cluster and its bootstrap clusters."""
        same_cluster = self.labels[:, None] == self.labels
        intersections = (self.consensus * same_cluster).sum(axis=1)
        unions = same_cluster.sum(axis=1) + self.consensus.sum(axis=1) - intersections
        return np.asarray(intersections / unions)


class _Spectrum(NamedTuple):
    """The smallest eigenvalues of a Laplacian, in ascending order, and their eigenvectors."""

    eigenvalues: Floats  # (max_clusters + 1,)
    eigenvectors: Floats  # (items, max_clusters)


def cluster_items(
    scores: Floats,
    resample_count: int,
    rng: np.random.Generator,
    cluster_count: int | None = None,
    progress: Progress = ignore_progress,
) -> Clustering:
    """Cluster the items in each bootstrap sample, and combine the results by average linkage.

    Args:
        scores: Shape (rows, items), without missing values.
        cluster_count: By default, chosen from the mean eigengaps.
    """
    row_count, item_count = scores.shape
    if item_count == 1:
        return Clustering(np.zeros(1, dtype=np.int64), np.zeros(1), np.ones((1, 1)))
    max_clusters = min(max(cluster_count or 1, item_count // 2), item_count - 1, MAX_CLUSTERS)
    draw_rows = partial(draw_bootstrap_rows, np.arange(row_count), rng)
    compute_spectrum = partial(_compute_spectrum, scores, max_clusters)
    spectra = map_draws(compute_spectrum, draw_rows, resample_count, progress)

    eigengaps = np.mean([np.diff(spectrum.eigenvalues) for spectrum in spectra], axis=0)
    eigengaps[0] = 0  # The first eigenvalue is always 0, so the first gap is uninformative.
    cluster_count = min(cluster_count or choose_cluster_count(eigengaps), max_clusters)

    consensus = np.zeros((item_count, item_count))
    for spectrum in spectra:
        labels = _cluster_embedding(spectrum.eigenvectors[:, :cluster_count])
        consensus += labels[:, None] == labels
    consensus /= resample_count
    labels = fcluster(linkage(squareform(1 - consensus), "average"), cluster_count, "maxclust")
    return Clustering(_reorder_labels(labels), eigengaps, consensus)


def compute_laplacian(scores: Floats) -> Floats:
    """Compute the normalized Laplacian D^-1/2 (D - S) D^-1/2 of the columns of `scores`.

    S holds the absolute correlations, so that a reverse-worded item clusters with the items of its
    trait. D is the diagonal matrix of the row sums of S.
    """
    centered = scores - scores.mean(axis=0)
    products = centered.T @ centered
    norms = np.sqrt(np.maximum(products.diagonal(), _EPSILON))
    similarity = np.maximum(np.abs(products) / np.outer(norms, norms), _EPSILON)
    np.fill_diagonal(similarity, 0)
    sqrt_degrees = np.sqrt(similarity.sum(axis=1))
    return np.asarray(np.eye(len(similarity)) - similarity / np.outer(sqrt_degrees, sqrt_degrees))


def _compute_spectrum(scores: Floats, max_clusters: int, rows: Ints) -> _Spectrum:
    eigenvalues, eigenvectors = np.linalg.eigh(compute_laplacian(scores[rows]))
    return _Spectrum(eigenvalues[: max_clusters + 1], eigenvectors[:, :max_clusters].copy())


def compute_eigengap_threshold(eigengaps: Floats) -> float:
    """Return the smallest eigengap that counts: half the largest, and at least `_MIN_EIGENGAP`."""
    return max(float(eigengaps.max()) / 2, _MIN_EIGENGAP)


def choose_cluster_count(eigengaps: Floats) -> int:
    """Return the number of the last eigengap that reaches the threshold, or 1 if none does.

    The paper reads the rightmost outstanding eigengap from a plot.
    """
    large_gaps = np.flatnonzero(eigengaps >= compute_eigengap_threshold(eigengaps))
    return int(large_gaps.max(initial=0)) + 1


def _cluster_embedding(eigenvectors: Floats) -> Ints:
    """Cluster the normalized rows of `eigenvectors`, shape (items, clusters), by Ward's method.

    The result does not depend on the eigenvectors' arbitrary signs.
    """
    norms = np.linalg.norm(eigenvectors, axis=1, keepdims=True)
    directions = eigenvectors / np.maximum(norms, _EPSILON)
    return np.asarray(fcluster(linkage(directions, "ward"), eigenvectors.shape[1], "maxclust"))


def _reorder_labels(labels: Ints) -> Ints:
    """Renumber `labels` from 0, in order of first appearance."""
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]
