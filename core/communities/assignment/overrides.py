"""Memberships that override cosine matching: hierarchy descent, and explicit joins and leaves."""

from collections.abc import Sequence

import numpy as np

from coterie.core.communities.assignment.matching import MAX_RECENT_ITEMS, VisitorFeatures
from coterie.core.communities.cobweb.descent import classify_unit
from coterie.core.serving.serving_model import ServingModel
from coterie.core.sparse.csr import take_rows

JOINED_SCORE = 1.0
# A minimum score, since a visitor may descend to a node without any of its descriptive features.
DESCENT_SCORE = 0.1


def apply_membership_overrides(
    serving_model: ServingModel,
    visitor: VisitorFeatures,
    joined: Sequence[int] = (),
    left: Sequence[int] = (),
) -> VisitorFeatures:
    """Return `visitor` restricted to one node per hierarchy, plus `joined` and minus `left`."""
    if not (serving_model.hierarchies or joined or left):
        return visitor
    scores = _descend_hierarchies(serving_model, visitor) if serving_model.hierarchies else {}
    scores |= dict.fromkeys(left, 0.0) | dict.fromkeys(joined, JOINED_SCORE)
    features = serving_model.model.communities.features
    for community, score in scores.items():
        if score and not serving_model.visible_features[features.get_row(community)[0]].any():
            scores[community] = 0.0
    communities, values = np.fromiter(scores, np.int32), np.fromiter(scores.values(), np.float32)
    return visitor._replace(overrides=communities, override_scores=values)


def _descend_hierarchies(serving_model: ServingModel, visitor: VisitorFeatures) -> dict[int, float]:
    """Score the node that `visitor` reaches in each hierarchy, and give all other nodes 0."""
    history = visitor.items[-MAX_RECENT_ITEMS:], visitor.transitions[-MAX_RECENT_ITEMS:]
    recent = np.concatenate([*history, visitor.profile_features], dtype=np.int64)
    recent = recent[(recent >= 0) & serving_model.visible_features[recent]]
    features = np.unique(take_rows(serving_model.matching.feature_expansion, recent).columns)
    scores: dict[int, float] = {}
    for _, hierarchy, span, communities in serving_model.hierarchies:
        scores |= dict.fromkeys(communities.tolist(), 0.0)
        local_features = features[(features >= span.start) & (features < span.stop)] - span.start
        node = classify_unit(hierarchy, local_features)
        # A count of 0 marks single-visitor evidence, which must not decide the node alone.
        _, nodes, counts = take_rows(hierarchy.feature_counts, local_features.astype(np.int64))
        if node >= 0 and (counts.all() or counts[nodes == node].any()):
            scores[int(communities[node])] = DESCENT_SCORE
    return scores
