import pytest

import lit_mia
from benchmarks.stand_in_api import stand_in_api
from lit_mia.models.endpoint import Endpoint
from tests.codes import word

TEXTS = [" ".join(word(row, place) for place in range(12)) for row in range(40)]


@pytest.mark.parametrize(("known", "status"), [(TEXTS[:20], "leak"), ([], "inconclusive")])
def test_a_server_that_gives_only_text_is_seen_to_go_on_as_its_members_do(known, status, tmp_path):
    def go_on(start):
        rest = next((text.removeprefix(start) for text in known if text.startswith(start)), " and so on")
        return 200, {"choices": [{"index": 0, "finish_reason": "length", "text": rest}]}

    with stand_in_api() as server:
        server.reply = go_on
        sides = {"members": [{"text": t} for t in TEXTS[:20]], "non_members": [{"text": t} for t in TEXTS[20:]]}
        results = lit_mia.audit(Endpoint(f"{server.url}#m"), out=tmp_path, **sides)
    assert (results["verdict"]["status"], results["attacks"]["continuation"]["auc"]) == (status, 1 if known else 0.5)
    assert results["extraction"]["members"] == 0
