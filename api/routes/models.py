"""Models: build reports, and activation."""

from marshmallow import fields

from coterie.api.auth.access import BUILD, READ
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.paging import INT_CONVERTER, Page, PageQuery
from coterie.core.communities.registry import METHODS
from coterie.service.fields import Json, Schema, doc
from coterie.service.models import registry
from coterie.service.models.recipes import MiningSchema, RecipeSchema
from coterie.storage.repositories.sites import Site

resource = Resource("Models", "Each build creates a numbered model, which never changes.")

MODEL = f"{SITE}/models/<{INT_CONVERTER}:number>"


class QualitySchema(Schema):
    count = fields.Integer(metadata=doc("Communities.", 64))
    mean_size = fields.Float(metadata=doc("Features per community.", 2.8))
    coverage = fields.Float(metadata=doc("The share of features in some community.", 0.73))
    distinctiveness = fields.Float(metadata=doc("1 if communities share no feature.", 0.4))


CurvePointSchema = QualitySchema.from_dict(
    {
        name: fields.Float(metadata=doc(description, example))
        for name, description, example in (method.sweep_parameter for method in METHODS.values())
    },
    name="CurvePointSchema",
)


class MiningReportSchema(QualitySchema, MiningSchema):
    units = fields.Integer(metadata=doc("Sessions, users or profiles that were mined.", 32711))
    features = fields.Integer(metadata=doc("Distinct features in them.", 285))
    visitors_matched = fields.Float(metadata=doc("The share in some community.", 0.62))
    area = fields.Float(metadata=doc("Under the trade-off curve; 1 is the best.", 0.55))
    curve = fields.List(fields.Nested(CurvePointSchema), metadata=doc("The trade-off sweep."))


class AccuracySchema(Schema):
    ndcg = fields.Float(metadata=doc("NDCG of the top 10, without seen items.", 0.38))
    hit_rate = fields.Float(metadata=doc("The share of cases with a hit in the top 10.", 0.64))
    coverage = fields.Float(metadata=doc("The share of items in some case's top 10.", 0.35))


class TrialSchema(Schema):
    cases = fields.Integer(metadata=doc("Cases in the test split.", 760))
    blend = fields.Nested(AccuracySchema)
    community = fields.Nested(AccuracySchema)
    popularity = fields.Nested(AccuracySchema)


class HeldOutSchema(Schema):
    sessions = fields.Nested(TrialSchema, allow_none=True, metadata=doc("Completing sessions."))
    users = fields.Nested(TrialSchema, allow_none=True, metadata=doc("Users' later items."))


class DaskSchema(Schema):
    parts = fields.Integer(metadata=doc("Ranges of visitors that the events were read in.", 12))
    workers = fields.Integer(metadata=doc("In the cluster when the build began.", 4))


class ComparisonMetricsSchema(Schema):
    covered = fields.Integer(metadata=doc("Cases with a usage-based recommendation.", 96))
    hits = fields.Integer(metadata=doc("Cases with the hidden item in the top 10.", 58))
    fallback_items = fields.Integer(metadata=doc("Items for an unknown visitor, up to 10.", 10))


class ComparisonSchema(Schema):
    active_model = fields.Integer(metadata=doc("The model that was active at the time.", 2))
    cases = fields.Integer(metadata=doc("Recent visitors that both were tested on.", 100))
    active = fields.Nested(ComparisonMetricsSchema)
    candidate = fields.Nested(ComparisonMetricsSchema)


class ModelSchema(Schema):
    number = fields.Integer(required=True, metadata=doc("From 1, in each site.", 3))
    active = fields.Boolean(required=True)
    created = fields.DateTime(required=True)
    seconds = fields.Float(metadata=doc("How long the build took.", 1.4))
    dask = fields.Nested(DaskSchema, metadata=doc("Only if it was built on a Dask cluster."))
    recipe = fields.Nested(RecipeSchema, metadata=doc("With each automatic choice filled in."))
    counted = fields.Dict(fields.String(), fields.Integer(), metadata=doc("Input counts."))
    ignored = fields.Dict(fields.String(), fields.Integer(), metadata=doc("Excluded inputs."))
    topics = fields.Dict(metadata=doc("Where the topics came from.", {"source": "categories"}))
    communities = fields.List(fields.Nested(MiningReportSchema))
    quality = fields.Nested(
        HeldOutSchema, allow_none=True, metadata=doc("Null with too little data.")
    )
    comparison = fields.Nested(ComparisonSchema, metadata=doc("If compared with the active one."))
    rejected = fields.Boolean(metadata=doc("It collapsed, and has not been activated."))
    warnings = fields.List(fields.String())


class ModelListSchema(Page):
    models = fields.List(fields.Nested(ModelSchema), required=True)


@resource.route("GET", f"{SITE}/models", ModelListSchema, READ, PageQuery)
def get_model_list(site: Site, query: Json) -> Json:
    """List the stored models, newest first"""
    return registry.list_models(site, **query)


@resource.route("GET", MODEL, ModelSchema, READ)
def get_model(site: Site, number: int) -> Json:
    """A model's recipe, counts, quality and trade-off curves"""
    return registry.describe_model(site, number)


@resource.route(
    "POST", f"{MODEL}/activate", ModelSchema, BUILD, operation_id="post_model_activation"
)
def activate_model(site: Site, number: int) -> Json:
    """Serve this model; an older one is a rollback"""
    return registry.activate_model(site, number)
