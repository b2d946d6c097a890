"""test/schema/worker-vectors.test.ts checks the same vectors against the zod schemas."""

import json
import pkgutil
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import msgspec
import pytest

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import (
    EndMarker,
    ErrorKind,
    Receipt,
    create_work_error,
    encode_end_marker,
    encode_receipt,
)
from rootlast_worker.errors import UserError
from rootlast_worker.loading.staging import parse_plan
from rootlast_worker.tasks import TASKS, parse_task_config

VECTORS = json.loads((Path(__file__).parents[1] / "vectors.json").read_bytes())
PLAN = parse_plan(VECTORS["plan"])


def list_field_paths(annotation, prefix=""):
    """Returns the dotted path of every field, looking through unions and containers."""
    if is_typeddict(annotation):
        fields = get_type_hints(annotation)
    elif isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        fields = {info.encode_name: info.type for info in msgspec.structs.fields(annotation)}
    else:
        return {
            path for member in get_args(annotation) for path in list_field_paths(member, prefix)
        }
    return {
        path
        for name, field_type in fields.items()
        for path in (prefix + name, *list_field_paths(field_type, f"{prefix}{name}."))
    }


@pytest.mark.parametrize(
    ("name", "model"), [("plan", Plan), ("receipt", Receipt), ("end_marker", EndMarker)]
)
def test_model_has_the_fields_of_the_zod_schema(name, model):
    # The next test checks the fields of each task.
    expected = [path for path in VECTORS["fields"][name] if path != "task.route"]
    assert sorted(list_field_paths(model)) == expected


def test_task_configs_have_the_fields_of_the_zod_schemas():
    actual_fields = {
        task_type: sorted(list_field_paths(pkgutil.resolve_name(target).config_type))
        for task_type, target in TASKS.items()
    }
    assert actual_fields == VECTORS["task_fields"]


@pytest.mark.parametrize("overrides", VECTORS["valid_changes"])
def test_valid_plan_round_trips(overrides):
    plan = VECTORS["plan"] | overrides
    parsed_plan = parse_plan(plan)
    assert json.loads(msgspec.json.encode(parsed_plan)) == plan
    assert json.loads(msgspec.json.encode(parse_task_config(parsed_plan))) == plan["task"]


@pytest.mark.parametrize("overrides", VECTORS["invalid_changes"])
def test_invalid_plan_error_names_the_key(overrides):
    with pytest.raises(UserError, match=next(iter(overrides))):
        parse_task_config(parse_plan(VECTORS["plan"] | overrides))


def test_unsupported_contract_version_error_names_both_versions():
    with pytest.raises(UserError, match=r"contract version 3, .* implements versions .1, 2"):
        parse_plan({"version": 3})


def test_work_ids_map_to_samples():
    assert {work_id: PLAN.output.get_indices(work_id) for work_id in PLAN.iter_work_ids()} == {
        "00000000": range(100),
        "00000001": range(100, 200),
        "00000007": range(700, 750),
    }


def test_receipts_match_the_vectors(tmp_path):
    success, failure, table_success = VECTORS["receipts"]
    attempt = Attempt(PLAN, "00000007", 2_000_000_042, range(0), print)
    # The standard CRC32C check input.
    (tmp_path / "file").write_text("123456789")
    attempt.add_object(success["objects"][0]["path"], tmp_path / "file")
    outcomes = [
        {"status": "success", "record_count": 50, "objects": attempt.objects},
        {
            "status": "failure",
            "error": create_work_error(**failure["error"]),
            "counters": failure["counters"],
        },
    ]
    written = [encode_receipt(PLAN, attempt.work_id, attempt.number, item) for item in outcomes]
    assert list(map(json.loads, written)) == [success, failure]
    table_plan = parse_plan(VECTORS["plan"] | VECTORS["valid_changes"][-1])
    outcome = outcomes[0] | {"table": table_success["table"]}
    receipt = encode_receipt(table_plan, attempt.work_id, attempt.number, outcome)
    assert json.loads(receipt) == table_success
    assert list(get_args(ErrorKind)) == VECTORS["error_kinds"]


@pytest.mark.parametrize("marker", VECTORS["end_markers"])
def test_end_markers_match_the_vectors(marker):
    assert (
        json.loads(encode_end_marker(marker["error"] and create_work_error(**marker["error"])))
        == marker
    )


@pytest.mark.parametrize("text", ["a", "\x00", "é", "📡", "a📡b", "\udc80"], ids=ascii)
def test_error_strings_are_truncated_to_the_utf16_limits(text):
    long_text = text * 20_000
    error = create_work_error("crash", long_text, long_text, None, long_text)
    for name, limit in VECTORS["text_limits"].items():
        assert len(error[name].encode("utf-16-le")) // 2 in (limit - 1, limit)
    receipt = encode_receipt(PLAN, "00000000", 1, {"status": "failure", "error": error})
    assert len(receipt) <= VECTORS["max_receipt_bytes"]
