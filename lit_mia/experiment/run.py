"""One experiment from plan to report. `audit`, `run`, `demo`, `shift` and the Python API all come here."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from lit_mia.errors import InputError
from lit_mia.evaluation.files import write_results
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.results import evaluate
from lit_mia.evaluation.schema import Results
from lit_mia.experiment.checkpoints import along_checkpoints
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.describe import write_config
from lit_mia.experiment.estimate import estimate
from lit_mia.experiment.findings import investigate, prepared, with_blind
from lit_mia.experiment.plan import Plan
from lit_mia.experiment.planning import make_plan
from lit_mia.experiment.private import PRIVATE_CONFIG, private_experiment
from lit_mia.report.exposed import write_exposed
from lit_mia.report.html import write_report
from lit_mia.report.wandb import WandbRun
from lit_mia.runner import Runner


def run(experiment: Experiment) -> Results | None:
    """The contents of results.json; None after a dry run, and in every process but the first."""
    return carry_out(make_plan(experiment))


def carry_out(plan: Plan) -> Results | None:
    experiment, is_first = plan.experiment, plan.is_first_process
    if experiment.dry_run:
        if is_first:
            print(*filter(None, [plan, estimate(plan), plan.preview()]), sep="\n")
        return None
    with ExitStack() as stack:
        if is_first:
            print(plan, file=sys.stderr, flush=True)
            stack.enter_context(_alone_in(plan.out))
            if expected := estimate(plan):
                print(expected, file=sys.stderr, flush=True)
        log = stack.enter_context(WandbRun(experiment.wandb, plan.out)) if experiment.wandb else None
        runner = Runner(
            plan.audit.store,
            experiment.hardware,
            experiment.seed,
            strict_answers=experiment.strict_answers,
            trainer=experiment.trainer,
            folder=plan.out,
            run_logger=log.logger if log else None,
            workers=getattr(experiment.data, "num_workers", None),
        )
        plan = prepared(plan, runner)
        findings, evidence = investigate(plan, runner)
        findings = with_blind(findings, plan.audit.store) if is_first or plan.checkpoints else findings
        findings = replace(findings, checkpoints=along_checkpoints(plan, runner, findings))
        if not is_first:
            return None
        results = _written(plan, findings)
        if experiment.show_text and evidence:
            write_exposed(plan.out, experiment.extraction.records(evidence, findings.membership), findings, results)
        if log:
            log.log_results(results)
        return results


def _written(plan: Plan, findings: Findings) -> Results:
    private, config = private_experiment(plan), plan.out / PRIVATE_CONFIG
    results = evaluate(replace(findings, private_config=str(config) if private else None), plan.policy)
    write_results(plan.out, findings, results)
    write_config(plan.out / "config.yaml", plan.experiment)
    if private and results["remedies"] and not config.exists():  # the user may have edited it
        write_config(config, private, briefly=True)
    write_report([plan.out])
    return results


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it, or give another `--out`.") from None
    except OSError as error:
        raise InputError(f"{out}: cannot be written to ({error.strerror}). Give another `--out`.") from None
    with lock:
        yield
