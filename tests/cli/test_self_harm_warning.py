import json

from askless.instruments.builtin import builtin_instrument

WARNING = "item phq9 is about suicide or self-harm, but raises no alert"


def test_commands_warn_about_self_harm_item_without_alert(run_cli, tmp_path):
    document = builtin_instrument("phq9").model_dump(mode="json") | {"warnings": ["Ignored."]}
    document["items"][8]["alert_values"] = []
    (tmp_path / "instrument.json").write_text(json.dumps(document))
    calibrate = "calibrate --engine fixed --cutoffs 10 --force --output out.json --instrument"
    assert WARNING not in run_cli(f"{calibrate} phq9").stderr
    assert WARNING in run_cli(f"{calibrate} instrument.json").stderr
    assert WARNING in run_cli("try out.json", stdin="0\n" * 9).stderr
