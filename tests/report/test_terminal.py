from lit_mia.evaluation.policy import Policy
from lit_mia.evaluation.results import evaluate
from lit_mia.report.terminal import summary
from lit_mia.studies.canaries import canaries_sentence
from tests.evaluation.made_up import findings_of, separated

LABELS = [True] * 300 + [False] * 300


def test_the_verdict_comes_first_and_the_strongest_attack_heads_the_table():
    scores = {"weak": [0] * 600, "strong": [1] * 150 + [0] * 450, "variant": separated(LABELS, 5)}
    text = summary(evaluate(findings_of(LABELS, scores, ablations={"variant"}), Policy(max_auc=0.6)))
    assert text.startswith("Verdict: leak.")
    assert "the strong attack" in text
    assert "50% of training documents are exposed" in text
    assert "150 of 300" in text
    assert "Policy: not met." in text
    assert [line.split()[:2] for line in text.splitlines()[-2:]] == [["strong", "0.750"], ["weak", "0.500"]]


def test_a_refuted_guarantee_is_said_plainly():
    canaries = {"count": 100, "guesses": 100, "right": 100, "epsilon_lower_bound": 3.4, "largest_provable_epsilon": 3.4}
    text = canaries_sentence(canaries | {"claimed_epsilon": 1.0, "refuted": True, "ranked_by": "loss_sum"})
    sections = [{"study": "canaries", "title": "", "text": text, "rows": [], "leads": True}]
    assert "claimed ε of 1 is refuted" in summary(evaluate(findings_of([1, 0], {"a": [1, 0]}, sections=sections)))
