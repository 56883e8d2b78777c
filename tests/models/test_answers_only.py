from PIL import Image

from lit_mia.models.answers_only import AnswersOnly
from lit_mia.models.base import Access
from lit_mia.models.donut import Donut
from lit_mia.sample import Media, Query
from tests.tiny_documents import write_donut


def test_it_gives_the_models_answers_and_nothing_more(tmp_path):
    Image.linear_gradient("L").save(tmp_path / "page.png")
    queries = [Query("a", "Total?", ("9",), (Media("image", tmp_path / "page.png"),))]
    model = Donut(str(write_donut(tmp_path / "donut")), max_answer_tokens=4)
    held = AnswersOnly(model)
    assert held.answer(queries) == model.answer(queries) != [""]
    assert (held.access, held.fingerprint) == (Access.TEXT, model.fingerprint)
    assert "Give it an `image`" in held.problems([Query("b", "Total?", ("9",))])[0]
    held.release()
    assert "network" not in vars(model)
