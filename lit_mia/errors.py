"""The one error that users can act on."""

from collections.abc import Iterable

PROBLEMS_SHOWN = 50


class InputError(Exception):
    """Bad input. Each problem names the file, the place and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems)} problems:", *(f"- {problem}" for problem in self.problems[:PROBLEMS_SHOWN])]
        if len(self.problems) > PROBLEMS_SHOWN:
            lines.append(f"and {len(self.problems) - PROBLEMS_SHOWN} more")
        return "\n".join(lines)


def refuse(problems: Iterable[str]) -> None:
    """Raise all the problems at once, if there are any."""
    if distinct := list(dict.fromkeys(problems)):
        raise InputError(*distinct)
