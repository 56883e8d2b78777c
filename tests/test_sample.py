from dataclasses import replace

from lit_mia.sample import Media, Ocr, Question, Sample

BOX = (0.0, 0.0, 1.0, 1.0)


def test_questions_whose_answer_is_in_the_ocr_are_kept_first():
    questions = tuple(Question(f"q{number}", (answer,)) for number, answer in enumerate(["x", "TOTAL 9", "y", "9"]))
    sample = Sample("a", questions, ocr=(Ocr(("Total", "9"), (BOX, BOX)),))
    assert {question.text for question in sample.with_at_most(2).questions} == {"q1", "q3"}
    assert replace(sample, questions=questions[::-1]).with_at_most(3) == sample.with_at_most(3)


def test_a_digest_follows_the_content_of_a_file_and_not_its_name(tmp_path):
    def digest(name, content):
        (tmp_path / name).write_text(content)
        return Sample("a", (Question("q", ("a",)),), (Media("image", tmp_path / name),)).digest

    assert digest("one", "page") == digest("two", "page") != digest("one", "other")
