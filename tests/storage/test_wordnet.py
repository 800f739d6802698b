import pytest

from coterie.storage.files.wordnet import open_wordnet


@pytest.fixture
def wordnet():
    return open_wordnet() or pytest.skip("WordNet is not installed: it is Debian's wordnet-base")


def test_a_directory_without_the_database_returns_none(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    assert open_wordnet() is None


def test_every_line_of_the_configured_directory_is_found(tmp_path, monkeypatch):
    notice = "  1 A notice\n"
    words = ["ant", "ant's", "ant_hill", "bee", "wasp"]
    for part in ("noun", "verb", "adj", "adv"):
        index = data = notice
        for word in words if part == "adj" else []:
            index += f"{word} a 1 0 1 0 {len(data):08}  \n"
            data += f"{len(data):08} 00 a 02 {word} 0 like_{word}(p) 0 000 | a gloss\n"
        (tmp_path / f"index.{part}").write_text(index)
        (tmp_path / f"data.{part}").write_text(data)
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    synonyms = open_wordnet()
    for word in (word.replace("_", " ") for word in words):
        assert synonyms(word) == (f"like {word}",)
    assert not any(map(synonyms, ["", "a", "an", "bees", "zebra", "mélisse"]))


def test_the_most_frequent_sense_comes_first(wordnet):
    synonyms = wordnet("car")
    assert synonyms.index("automobile") < synonyms.index("railway car")
    assert "car" not in synonyms


def test_nouns_come_before_verbs(wordnet):
    synonyms = wordnet("couch")
    assert synonyms.index("sofa") < synonyms.index("redact")
