import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from lit_mia.attacks.base import Scores
from lit_mia.errors import InputError
from lit_mia.evaluation.files import write_results
from lit_mia.evaluation.policy import Policy
from lit_mia.evaluation.results import evaluate
from lit_mia.report.html import write_report
from lit_mia.report.published import published
from lit_mia.report.terminal import summary
from tests.evaluation.made_up import SECRET, findings_of, full_audit, separated

LABELS = [True] * 100 + [False] * 100
HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}$\\x$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())
        self.sources = [value for name, value in self.attributes if name in ("src", "href")]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.tags and self.tags[-1] not in ("style", "title"):
            self.text += f" {data}"


def written(folder, findings, policy=None):
    write_results(folder, findings, evaluate(findings, policy))
    return folder


def page_of(folder, findings, policy=None):
    return Page(write_report([written(folder, findings, policy)]))


def test_a_full_report_is_one_offline_file_that_leads_with_the_answers(tmp_path):
    page = page_of(tmp_path, full_audit(200), Policy(max_auc=0.6))
    in_order = [
        "The model reveals which documents",
        "The policy is not met",
        "unlabelled documents are flagged",
        "The canary audit",
        "Could this audit have seen a leak?",
        "TPR at 1% FPR",
        "Most exposed documents",
        "total 300 21 12",
        "control 4.0%",
        "paper 75.7%",
        "t-SNE",
        "Members with few questions",
        "Ablations",
        "neighbourhood : it needs a text model",
        "ig: It scored 40 of the 200 documents",
    ]
    places = [page.text.index(phrase) for phrase in in_order]
    assert places == sorted(places)
    assert len(page.sources) == 7
    assert all(source.startswith("data:image/svg+xml") for source in page.sources)
    assert SECRET not in page.text


def test_hostile_ids_and_names_stay_text(tmp_path):
    values = separated(LABELS, 3)
    findings = findings_of(
        [None] * 10 + LABELS[10:],
        {HOSTILE: values, "<b>$\\x$": values, "</text>": values},
        ids=[f"{HOSTILE}{row}" for row in range(200)],
        groups=["g"] * 200,
        ablations={"<b>$\\x$", "</text>"},
        model={"name": HOSTILE},
        data=HOSTILE,
        notes=[HOSTILE],
    )
    folders = [written(tmp_path / name, findings) for name in ("<script>", "b")]
    single = Page(write_report(folders[:1]))
    assert f"{HOSTILE}{10 + values[10:100].argmax()} " in single.text
    for page in (single, Page(write_report(folders))):
        assert HOSTILE in page.text
        assert not {"script", "b"} & set(page.tags)
        assert "onerror" not in dict(page.attributes)
    pictures = [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in single.sources]
    assert {"<b>$\\x$", "</text>"} <= set(pictures[-1].itertext())


def test_a_shift_heads_the_report(tmp_path):
    page = page_of(tmp_path, findings_of(LABELS, {"a": separated(LABELS, 1), "blind": separated(LABELS, 2)}))
    assert page.text.index("The data is shifted") < page.text.index("cannot tell whether the model leaks")


@pytest.mark.parametrize(
    ("scores", "title"),
    [
        ({"blind": separated(LABELS, 2)}, "The data is shifted"),
        ({"blind": separated(LABELS, 0)}, "No shift was found"),
        ({}, "The data could not be checked"),
    ],
)
def test_a_check_of_the_data_alone_gives_no_verdict_on_a_model(tmp_path, scores, title):
    findings = findings_of(LABELS, scores, model={})
    for text in (page_of(tmp_path, findings).text, summary(evaluate(findings))):
        assert title in text
        assert "inconclusive" not in text


@pytest.mark.parametrize("labels", [[None] * 4, [1] * 4, [0] * 4, [0, 0, None, None], [1, 0, None, 1]])
def test_odd_labels_and_scores_give_a_stated_result(tmp_path, labels):
    constant = Scores(np.ones(4), features={"distance_mean": np.zeros(4), "steps_mean": np.full(4, np.nan)})
    scores = {"endless": [np.inf, -np.inf, 1e300, np.nan], "constant": constant, "none": [np.nan] * 4}
    findings = findings_of(labels, scores, utility={"accuracy": [np.ones(1)] * 4}, paper="docmia/dp/8")
    for text in (page_of(tmp_path, findings).text, summary(evaluate(findings))):
        assert "cannot tell whether the model leaks" in text
        assert not {"nan", "None", "nan%"} & set(text.split())


def test_a_comparison_sets_runs_beside_each_other_and_the_paper(tmp_path):
    private = replace(full_audit(60, 0.5), paper="docmia/dp/8")
    plain = replace(full_audit(60), model={"name": "plain", "trained_privately": False})
    unlabelled = findings_of([None] * 3, {"own": [1, 2, 3]})
    folders = [
        written(tmp_path / name / "out", run) for name, run in zip("abc", (private, plain, unlabelled), strict=True)
    ]
    path = write_report(folders, tmp_path / "all.html")
    text = Page(path).text
    aucs = [f"{evaluate(run)['attacks']['calibrated']['auc']:.3f}" for run in (private, plain)]
    assert path == tmp_path / "all.html"
    assert text.split("AUC Attack a/out b/out c/out")[1].split(" calibrated ")[1].split()[0:3:2] == aucs
    assert all(
        part in text
        for part in ("Utility against leakage", "fl, published", "paper 55.1%", "ε = 4", "no DP", "not stated")
    )


def test_every_folder_without_results_is_named(tmp_path):
    with pytest.raises(InputError) as error:
        write_report([tmp_path / "a", tmp_path / "b"])
    assert len(error.value.problems) == 2


@pytest.mark.parametrize(
    ("setting", "attack", "metric", "value"),
    [
        ("docmia/white-box/pfl/vt5", "fl", "balanced_accuracy", 0.6663),
        ("docmia/black-box/docvqa/donut/vt5", "fl", "tpr_0.01", 0.1167),
        ("docmia/rephrased/pfl/donut", "fl", "f1", 0.7207),
        ("docmia/dp/none", "ig", "tpr_0.03", 0.0867),
        ("fimmia/audio", "fimmia", "auc", 0.8125),
    ],
)
def test_published_figures_are_fractions(setting, attack, metric, value):
    assert published(setting)["attacks"][attack][metric] == pytest.approx(value)


def test_fimmia_is_set_beside_its_paper_on_the_papers_own_test(tmp_path):
    studies = {"fimmia": {"clean_against_leaked_auc": 0.95}}
    findings = findings_of(LABELS, {"fimmia": separated(LABELS, 1)}, studies=studies, paper="fimmia/image")
    assert "fimmia 95.0% paper 88.7%" in page_of(tmp_path, findings).text


def test_a_leak_beside_a_met_policy_is_explained_and_terms_are_where_they_first_stand(tmp_path):
    findings = findings_of(
        LABELS, {"calibrated": separated(LABELS, 1)}, utility={"anls": [np.ones(1)] * 200}, data="rows"
    )
    results = evaluate(findings)
    text = page_of(tmp_path, findings, Policy(max_auc=0.95)).text
    assert "The policy is met. The verdict is leak because" in text
    assert all(results[key] in text for key in ("date", "version")) and results["data"]["fingerprint"] in text
    for term, meaning in (("calibrated", "against models trained"), ("ANLS", "how close"), ("AUC", "how often")):
        assert meaning in text.split(term)[1][:50]


def test_an_attack_that_is_mostly_right_but_picks_out_nobody_does_not_read_as_harmless(tmp_path):
    tied = [1.0] * 110 + [0.0] * 90
    findings = findings_of(LABELS, {"score_ta": tied}, access={"score_ta": "text"}, model={"access": "text"})
    assert "With only its answers: 0% are picked out, though guesses beat chance." in page_of(tmp_path, findings).text
