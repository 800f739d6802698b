import pytest

from coterie.core.ingestion.html.content import extract_content
from coterie.core.runtime.progress import Progress
from coterie.core.topics.text.documents import Document, get_document_text, tokenise
from coterie.core.topics.text.vectors import find_text_neighbours


def tokenise_item_text(html):
    return tokenise(get_document_text(Document(text=html)))


def tokenise_page(html):
    return tokenise(extract_content(html.encode(), "text/html").text)


@pytest.mark.parametrize("tokenise_html", [tokenise_item_text, tokenise_page])
@pytest.mark.parametrize(
    "html",
    [
        "<p><b>Sour</b>dough</p><p>bread</p>",
        "Sour<wbr>dough bread<button>Add to basket</button><div hidden>Sold out</div>",
        "<div>Cookies</div><div role=main>Sourdough bread</div>",
    ],
)
def test_only_visible_text_is_tokenised(tokenise_html, html):
    assert tokenise_html(html) == ["Sourdough", "bread"]


def test_only_a_page_is_narrowed_to_its_article():
    html = "<header>Teapot</header><p>Glazed</p><article>Review</article>"
    assert tokenise_item_text(html) == ["Teapot", "Glazed", "Review"]
    assert tokenise_page(html) == ["Review"]


def test_stylesheet_does_not_count_towards_the_text_limit():
    style = f"<style>{'p { margin: 0 } ' * 200}</style>"
    documents = [
        Document(text=f"{style}<p>{words}</p>") for words in ("green tea", "iron nail") * 2
    ]
    neighbours = find_text_neighbours(documents, 4, Progress(lambda *_: None))
    assert neighbours.columns.tolist() == [2, 3, 0, 1]
