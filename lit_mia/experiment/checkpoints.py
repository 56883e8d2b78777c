"""Leakage and quality along a Trainer's checkpoints, and the last one that meets the policy."""

from dataclasses import replace

from lit_mia.attacks.baselines import TOKENS
from lit_mia.catalog import BLIND
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.results import evaluate
from lit_mia.evaluation.schema import CheckpointPoint, Checkpoints, Results
from lit_mia.experiment.findings import investigate
from lit_mia.experiment.plan import Plan
from lit_mia.models.series import Saved
from lit_mia.runner import Runner


def along_checkpoints(plan: Plan, runner: Runner, final: Findings) -> Checkpoints | None:
    """The curve takes one pass over each checkpoint. More attacks can only find more, so a checkpoint gets them all
    only if it is within the limits so far, and no later one has met the policy."""
    if not plan.checkpoints:
        return None

    def audited(saved: Saved, *, in_full: bool) -> Results:
        if in_full and saved.model is plan.audit.target:
            return evaluate(final, plan.policy)
        findings, _ = investigate(_plan_for(saved, plan, in_full), runner, with_studies=in_full)
        blind = {name: scores for name, scores in final.scores.items() if name == BLIND}
        return evaluate(replace(findings, scores={**findings.scores, **blind}), plan.policy)

    points, last = [], None
    for saved in reversed(plan.checkpoints):
        results, meets = audited(saved, in_full=False), None
        if (policy := results["policy"]) and not all(limit["met"] for limit in policy["checks"]):
            meets = False
        elif policy and last is None and (whole := audited(saved, in_full=True)["policy"]):
            meets = runner.fabric.broadcast(whole["met"])
            last = saved.name if meets else None
        points.append(_point(saved, results, meets))
    return Checkpoints(points=points[::-1], last_within_policy=last)


def _plan_for(saved: Saved, plan: Plan, in_full: bool) -> Plan:
    attacks = plan.selection.attacks
    quick = tuple(a for a in attacks if not a.ablation and all(need.signal == TOKENS.signal for need in a.needs()))
    return replace(
        plan,
        experiment=replace(plan.experiment, question_limits=[]),
        audit=replace(plan.audit, target=saved.model),
        selection=replace(plan.selection, attacks=attacks if in_full else quick or attacks),
        target_title=saved.name,
    )


def _point(saved: Saved, results: Results, meets: bool | None) -> CheckpointPoint:
    worst, extraction = results["worst_case"], results["extraction"]
    return CheckpointPoint(
        step=saved.step,
        name=saved.name,
        auc=worst and worst["auc"],
        auc_interval=worst and worst["auc_interval"],
        tpr=worst and worst["tpr_at_fpr"]["0.01"],
        members_extracted=extraction["members_extracted"] if extraction and extraction["members"] else None,
        held_out_loss=results["loss"].get("non_members"),
        held_out_anls=results["utility"].get("anls", {}).get("non_members"),
        meets_policy=meets,
    )
