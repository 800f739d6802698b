import numpy as np
import pytest

from coterie.core.model.recipe import MiningConfig
from coterie.core.ranking.signals.registry import COLUMN_NAMES, PAIR_SIGNAL_NAMES
from coterie.storage.files import model_file
from coterie.storage.files.model_file import DamagedModelError, NewerModelError
from tests.core.sites import make_model
from tests.storage.model_files import edit_header, increment_format_version


@pytest.fixture(scope="module")
def model():
    catalogue = {"a": ["é/x"], "b": ["é/x"], "c": ["y"], "d": ["y"]}
    configs = [MiningConfig(), MiningConfig(method="cobweb"), MiningConfig(based_on="transitions")]
    base_model = make_model(["ab", "cd"] * 4, configs, catalogue=catalogue, step_ms=1000)
    random = np.random.default_rng(0)
    # Transposed, so that a non-contiguous array is written too.
    weights = random.random((len(COLUMN_NAMES), 2, 2, 2), np.float32).T
    values = random.random(base_model.ranker.signal_values.shape, np.float32)
    return base_model._replace(
        ranker=base_model.ranker._replace(weights=weights, signal_values=values),
        report={"dtype": ["é"]},
    )


@pytest.fixture
def path(model, tmp_path):
    model_file.write_model(tmp_path / "1.model", model)
    return tmp_path / "1.model"


def test_a_model_round_trips(model, path):
    np.testing.assert_equal(model_file.read_model(path), model)


@pytest.mark.parametrize("length", [0, 5, 40, -64])
def test_a_truncated_file_is_refused(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DamagedModelError, match="Build again"):
        model_file.read_model(path)


def test_a_flipped_bit_or_an_appended_byte_is_damage(path):
    intact = path.read_bytes()
    indexes = *range(64), *range(64, len(intact), 7), *range(len(intact) - 8, len(intact))
    flipped = (
        intact[:index] + bytes([intact[index] ^ 1 << index % 8]) + intact[index + 1 :]
        for index in indexes
    )
    for content in *flipped, intact + b"\0":
        path.write_bytes(content)
        with pytest.raises(DamagedModelError, match="is damaged"):
            model_file.read_model(path)


def test_a_large_file_is_verified_to_its_end(model, path):
    large = model._replace(
        classifier=model.classifier._replace(min_coverage=np.ones(700_001, np.float32))
    )
    model_file.write_model(path, large)
    np.testing.assert_equal(model_file.read_model(path), large)
    content = bytearray(path.read_bytes())
    content[-200] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedModelError):
        model_file.read_model(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("popularity", {"shape": [3]}),
        ("popularity", {"dtype": "<i4"}),
        ("ranker.item_signal_values", {"shape": [4, 2]}),
        ("communities.item_profiles.starts", {"shape": [2]}),
        ("mining_results.1.hierarchy.square_sums", {"shape": [0]}),
        # The first array holds item keys from 100, which are no item indexes.
        ("popular_items", {"offset": 0}),
    ],
)
def test_an_inconsistent_array_is_refused_by_name(path, name, change):
    edit_header(path, lambda header: header["arrays"][name].update(change))
    with pytest.raises(DamagedModelError, match=name.rpartition(".")[2]):
        model_file.read_model(path)


def test_ranker_columns_are_matched_by_name(model, path):
    def reverse_names(header):
        header["signals"].reverse()
        header["columns"].reverse()

    edit_header(path, reverse_names)
    ranker = model_file.read_model(path).ranker
    np.testing.assert_equal(ranker.signal_values, model.ranker.signal_values[:, ::-1])
    np.testing.assert_equal(ranker.weights, model.ranker.weights[..., ::-1])


def test_a_signal_that_the_file_predates_is_zero(model, path):
    ranker = model.ranker._replace(signal_values=model.ranker.signal_values[:, 1:])
    model_file.write_model(path, model._replace(ranker=ranker))
    edit_header(path, lambda header: header["signals"].pop(0))
    values = model_file.read_model(path).ranker.signal_values
    assert values.shape[1] == len(PAIR_SIGNAL_NAMES)
    assert not values[:, 0].any()
    np.testing.assert_equal(values[:, 1:], ranker.signal_values)


@pytest.mark.parametrize(
    "upgrade",
    [
        increment_format_version,
        lambda path: edit_header(path, lambda header: header["signals"].append("images")),
        lambda path: edit_header(path, lambda header: header["values"].update(added=1)),
    ],
    ids=["version", "signal", "field"],
)
def test_a_file_from_a_newer_release_has_its_own_error(path, upgrade):
    upgrade(path)
    with pytest.raises(NewerModelError, match="Upgrade Coterie"):
        model_file.read_model(path)
