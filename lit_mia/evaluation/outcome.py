"""The tests that the checks and the verdict rest on, each made once."""

from functools import cached_property

import numpy as np

from lit_mia.catalog import BLIND
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.schema import Control, Shift
from lit_mia.evaluation.shift import blind_shift, control_shift
from lit_mia.evaluation.significance import ALPHA, corrected_p_values, documents_needed, lead_p_value

LEAD_ALPHA = 0.015
"""Under `ALPHA`, since the lead is tested on attacks that were picked for doing well."""


class Outcome:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.sides = findings.tested

    @cached_property
    def p_values(self) -> dict[str, float]:
        return corrected_p_values(self.sides, self.findings.counted)

    @cached_property
    def significant(self) -> list[str]:
        """The attacks that tell the sides apart, the clearest first."""
        return sorted((name for name, p in self.p_values.items() if p <= ALPHA), key=lambda n: (self.p_values[n], n))

    @cached_property
    def beyond_control(self) -> list[str]:
        """Those of them that do better on the target than on its base."""
        counted, controls = self.findings.counted, self.findings.controls
        return [
            name
            for name in self.significant
            if name in controls and lead_p_value(self.sides, counted[name], controls[name].values) <= LEAD_ALPHA
        ]

    @property
    def controls_wanted(self) -> list[str]:
        """The attacks on which the verdict would rest, and whose control has not been measured."""
        return [] if self.beyond_control else [name for name in self.significant if name not in self.findings.controls]

    @cached_property
    def shift(self) -> Shift | None:
        return blind_shift(self.sides, self.findings.scores.get(BLIND))

    @cached_property
    def control(self) -> Control | None:
        return control_shift(self.sides, self.findings.controls)

    @cached_property
    def varying(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self.findings.counted.items() if np.nanmin(values) < np.nanmax(values)}

    @cached_property
    def needed_per_class(self) -> int:
        return documents_needed(self.sides, self.varying)
