import json

from benchmarks.contamination import main
from benchmarks.contamination_data import BASE_TAKES, coded, spoken_digits
from tests import tiny_helpers
from tests.chat_media import write_media


def write_digits(folder):
    folder.mkdir()
    for seed, (digit, take) in enumerate((digit, take) for digit in range(4) for take in range(8)):
        write_media(folder, "audio", seed).path.rename(folder / f"{digit}_speaker_{take}.wav")
    return folder


def test_the_base_model_meets_neither_the_audited_recordings_nor_their_codes(tmp_path):
    early, later = spoken_digits(write_digits(tmp_path / "digits"))
    assert {int(item["id"][-1]) for item in early} == set(range(BASE_TAKES))
    assert {int(item["id"][-1]) for item in later} == set(range(BASE_TAKES, 8))
    assert len({coded(item, "audit 0")["answer"] for item in later}) == len(later)


def test_a_detector_is_carried_from_one_new_audio_model_to_another(tmp_path, capsys):
    paths = {
        "data": write_digits(tmp_path / "digits"),
        "out": tmp_path / "out",
        "tower": tiny_helpers.write_audio_encoder(tmp_path / "tower"),
        "filler": tiny_helpers.write_t5_filler(tmp_path / "filler"),
        "encoder": tiny_helpers.write_text_encoder(tmp_path / "encoder"),
    }
    main(["transfer", "--smoke", *(f"--{name}={path}" for name, path in paths.items())])
    output = capsys.readouterr()
    found = json.loads(output.out.splitlines()[-1])
    assert {"fimmia", "loss_ta", "min_k_pp", "neighbourhood"} <= set(found["auc"])
    assert found["control_flagged"] is not None
    assert f"tune {tmp_path}/out/qwen2/base" in output.err
    assert f"target, unless stored: {tmp_path}/out/llama/base" in output.err
