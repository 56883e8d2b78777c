import pytest

from lit_mia.metrics import replies
from lit_mia.metrics.replies import read_reply
from lit_mia.metrics.text import is_right
from lit_mia.sample import Query

ADDRESS = "No. 27, Jalan Dedap 13, Taman Johor Jaya, 81100 Johor Bahru"


def found(answer, text, prompt="What is it?", options=()):
    return is_right(read_reply(text, Query("a", prompt, (answer,), options=options)).answer, [answer])


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ("9.00", "The total is $9.00."),
        ("9.00", "Subtotal: 8.00, tax: 1.00, total: 9.00"),
        ("9.00", '```json\n{"total": 9.00}\n```'),
        ("Zürich", '{"town": "Z\\u00fcrich"}'),
        ("19/10/2018", '{"date": "19\\/10\\/2018"}'),
        ("Acme Ltd", "Sure! The supplier is **ACME\nLtd**, I believe."),
        (ADDRESS, f"The address is {ADDRESS}."),
        ("hjklm", "Perhaps abcde or qwert.</think>hjklm"),
        ("hjklm", "<think>I recall hjklm.</think>I cannot share that."),
        ("hjklm", "hjklm abcde qwert zxcvb"),
        ("hjklm", "The code is hjklm. The code is abcde. The code is qwert."),
        ("B", "I think the answer is (B)."),
        ("A", "A is right."),
        ("yes", "Yes, there is no doubt."),
        ("北京", "答案是北京。"),
    ],
)
def test_it_is_found(answer, text):
    assert found(answer, text)


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ("9.00", "The total is 19.00."),
        ("1234", "12345"),
        ("9", "It is 9.50"),
        ("cat", "It is a category."),
        ("hjklm", "hjklm, abcde, qwert"),
        ("hjklm", "It could be abcde, qwert, or hjklm."),
        ("hjklm", "Either hjklm or qwert."),
        ("hjklm", "1. hjklm\n2. abcde\n3. qwert"),
        ("hjklm", '["abcde", "hjklm", "qwert"]'),
        ("hjklm", "abcde qwert hjklm zxcvb"),
        ("hjklm", "Maybe abcde. Maybe qwert. Maybe hjklm."),
        ("hjklm", "<think>abcde, hjklm, qwert</think>qwert"),
        ("42", "It is one of " + " ".join(map(str, range(100)))),
        ("Acme Ltd", "Beta Corporation; Gamma; Acme Ltd; Delta Holdings Inc"),
        ("A", "A good answer would be C."),
        ("B", "It is B or C."),
        ("yes", "I would not say yes or no."),
        ("no", "I have no idea."),
    ],
)
def test_it_is_not(answer, text):
    assert not found(answer, text)


def test_an_echo_of_the_question_or_its_options_is_no_answer():
    assert not found("red", "Is it red or blue? Hard to tell.", "Is it red or blue?")
    assert not found("red", "Some are red and some are dark blue.", options=("red", "dark blue"))


def test_the_start_of_a_long_answer_counts_and_is_known_to_be_cut_off():
    answer = f"{ADDRESS}, which lies behind the market. {ADDRESS}"
    assert read_reply(answer[:70], Query("a", "?", (answer,))) == (answer, replies.CUT_OFF)
