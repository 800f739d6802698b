"""The community methods by name. Recipe validation, the OpenAPI document and the console use it."""

from coterie.core.communities.cliques.mining import CLIQUES
from coterie.core.communities.cobweb.mining import COBWEB

METHODS = {method.name: method for method in (CLIQUES, COBWEB)}
