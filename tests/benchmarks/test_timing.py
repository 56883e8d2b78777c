import pytest

from benchmarks.timing import timed_command


def test_a_commands_peak_memory_is_its_own():
    # This process has torch loaded, which alone takes more.
    assert timed_command("-c", "held = b'1' * 2**27")["peak_memory_gb"] == pytest.approx(0.135, abs=0.03)


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(SystemExit, match="failed"):
        timed_command("-c", "raise SystemExit(2)")
