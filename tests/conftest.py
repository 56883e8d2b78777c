import gc
import os
import tempfile

import pytest

# Set before torch loads, and inherited by the commands that tests start: workers would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
# Hub mirrors advise a timeout of decades, on which httpcore2 2.19 overflows.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "10")), 3600))
_cache = tempfile.TemporaryDirectory()
os.environ["LIT_MIA_CACHE"] = _cache.name


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks through the libraries' objects


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def short_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lit_mia.experiment.estimate.TRIAL_SECONDS", 0)
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def vt5_folder(tmp_path_factory):
    from tests.tiny_vt5 import write_vt5

    return write_vt5(tmp_path_factory.mktemp("vt5"))


@pytest.fixture(scope="session")
def invoices_file(tmp_path_factory):
    from lit_mia.data.invoices import write_invoices

    return write_invoices(tmp_path_factory.mktemp("invoices"), 12)


@pytest.fixture(scope="session")
def invoices(invoices_file):
    from lit_mia.data.files import Files

    return Files(str(invoices_file)).split.audited


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    from tests.tiny_chat import write_causal

    return write_causal(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return str(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    from tests.small_runs import finder

    return finder(tmp_path_factory)
