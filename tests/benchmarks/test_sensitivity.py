import json

from benchmarks import sensitivity


def test_the_attack_is_set_against_its_best_rival(tmp_path, capsys):
    rows = [f'"{n}",{n % 2},{n % 2},{-(n % 2)},0' for n in range(20)]
    (tmp_path / "scores.csv").write_text("\n".join(['"id","member","calibrated","fl","min_k"', *rows]))
    sensitivity.main([str(tmp_path)])
    auc = json.loads(capsys.readouterr().out.splitlines()[0])
    assert (auc["rival"], auc["first"], auc["second"], auc["ratio"]) == ("min_k", 1, 0.5, 2)
