import pytest

from lit_mia.errors import InputError


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LIT_MIA_CACHE", str(folder))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", folder / "datasets")
    return folder


@pytest.fixture
def refusal():
    """The message with which a DataModule refuses its data."""

    def message(data):
        with pytest.raises(InputError) as caught:
            _ = data.split
        return str(caught.value)

    return message
