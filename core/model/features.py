"""One index space for the features of every kind, so that kernels need not distinguish them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

import numpy as np

from coterie.core.sparse.csr import CsrMatrix, create_empty_csr, stack_rows

type FeatureKind = Literal["items", "topics", "transitions", "interests"]
FEATURE_KINDS: tuple[FeatureKind, ...] = get_args(FeatureKind.__value__)


class FeatureLayout(NamedTuple):
    """The number of features of each kind. Items come first, so item `i` is feature `i`."""

    items: int
    topics: int
    transitions: int
    interests: int

    @property
    def total(self) -> int:
        return sum(self)

    def get_slice(self, kind: FeatureKind) -> slice:
        index = FEATURE_KINDS.index(kind)
        return slice(sum(self[:index]), sum(self[: index + 1]))

    def get_offset(self, kind: FeatureKind) -> int:
        return sum(self[: FEATURE_KINDS.index(kind)])

    def locate_feature(self, feature: int) -> tuple[FeatureKind, int]:
        """Return the kind of `feature`, and its index within that kind."""
        for kind, count in zip(FEATURE_KINDS, self, strict=True):
            if feature < count:
                return kind, feature
            feature -= count
        raise IndexError(f"feature {feature + self.total} is out of range [0, {self.total})")

    def offset_columns(self, kind: FeatureKind, matrix: CsrMatrix) -> CsrMatrix:
        """Convert the columns of `matrix` from indexes within `kind` to feature indexes."""
        return matrix._replace(columns=matrix.columns + np.int32(self.get_offset(kind)))

    def stack_by_kind(self, by_kind: Mapping[FeatureKind, CsrMatrix]) -> CsrMatrix:
        """Return a row for every feature, which is empty if its kind is not in `by_kind`."""
        counts = zip(FEATURE_KINDS, self, strict=True)
        return stack_rows(by_kind.get(kind) or create_empty_csr(count) for kind, count in counts)
