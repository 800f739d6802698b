"""The interface of a community method: its descriptor, and the output of its mining function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coterie.core.communities.feature_spaces import FeatureSpace
from coterie.core.communities.quality import QualityPoint
from coterie.core.model.recipe import MiningConfig
from coterie.core.model.schema import CobwebHierarchy
from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, create_empty_csr

EMPTY_HIERARCHY = CobwebHierarchy(
    create_empty_csr(1), np.empty(0, np.int64), np.empty(0, np.int64), create_empty_csr(0)
)


@dataclass(frozen=True)
class MinedPatterns:
    """The communities that a method found, one per row of `features`.

    A unit is a member if it is in the `postings` of at least `min_matches` of the community's
    `membership_terms`. The method defines what a term is, for example a feature or a tree node.
    """

    mining: MiningConfig  # with the automatically chosen parameters filled in
    features: CsrMatrix  # indexed as in the feature space, by descending weight
    membership_terms: CsrMatrix
    term_count: int
    postings: PartitionedDataset[CsrMatrix]  # term -> units, partitioned like the units
    min_matches: int
    quality: QualityPoint
    curve: list[QualityPoint]
    empty_reason: str  # shown to the user if `quality.count` is 0
    # Only for a hierarchical method. Parents precede their children, and a root's parent is -1.
    parent: Indexes | None = None
    utility: Floats | None = None
    assignable: Mask | None = None  # the communities that visitors can match; None means all
    hierarchy: CobwebHierarchy = EMPTY_HIERARCHY  # if set, visitors are assigned by descending it
    # Only for a method with a feature graph, which is stored for export.
    edges: Indexes = field(default_factory=lambda: np.empty((0, 2), np.int32))
    edge_weights: Floats = field(default_factory=lambda: np.empty(0, np.float32))


class Parameter(NamedTuple):
    """A method-specific field of `MiningConfig`, with its valid range and API documentation."""

    name: str
    minimum: int
    maximum: int
    description: str
    example: float | None = None
    is_integer: bool = False


class Sweep(NamedTuple):
    """The parameter that varies along the trade-off curve, as documented for a curve point."""

    name: str
    description: str
    example: float | None = None


@dataclass(frozen=True)
class CommunityMethod:
    """A community method's descriptor. Register it in `registry.py`."""

    name: str  # stored in models and hashed into community ids, so it must never change
    title: str
    parameters: tuple[Parameter, ...]
    sweep_parameter: Sweep
    mine: Callable[[MiningConfig, FeatureSpace, Progress], MinedPatterns]
    is_hierarchical: bool = False  # if False, its communities are grouped into themes
    # For a value of `based_on`, a remark that the console's build form shows.
    remarks: dict[str, str] = field(default_factory=dict)

    def has_parameter(self, name: str) -> bool:
        return any(parameter.name == name for parameter in self.parameters)
