from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Literal

import pytest
from pydantic import BaseModel

from rootlast_worker.loading.settings import SettingsError, get_settings_type

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclasses.dataclass
class Tone:
    frequency: float
    count: int = 1


class Model(BaseModel):
    tones: list[Tone] = []
    level: float | tuple[float, float] = 0.0
    shape: Literal["sine", "square"] = "sine"


@dataclasses.dataclass
class DataclassSettings:
    model: Model


def generate_with_model(settings: Model, index: int, rng: Generator): ...
def generate_with_dataclass(settings: DataclassSettings, index, rng): ...
def generate_with_dict(settings: dict[str, int], index, rng): ...
def generate_untyped(settings, index, rng): ...


def collect_problems(function, text):
    with pytest.raises(SettingsError) as raised:
        get_settings_type("test", function).build(text)
    return raised.value.problems


def test_numbers_are_parsed_exactly():
    text = '{"tones": [{"frequency": 0.30000000000000004, "count": 36893488147419103233}]}'
    assert get_settings_type("test", generate_with_model).build(text).tones == [
        Tone(0.1 + 0.2, 2**65 + 1)
    ]


@pytest.mark.parametrize("function", [generate_untyped, generate_with_dict])
def test_other_settings_are_a_dict_with_no_schema(function):
    settings = get_settings_type("test", function)
    assert settings.get_schema() is None
    assert repr(settings.build('{"a": 3.0, "b": 9007199254740993}')) == repr(
        {"a": 3.0, "b": 2**53 + 1}
    )


def test_unknown_key_is_rejected_at_any_depth_with_a_suggestion():
    text = '{"model": {"shap": 1, "tones": [{"frequency": 1, "cuont": 2}]}, "zzz": 0}'
    assert {
        (*problem["path"], problem["fix"])
        for problem in collect_problems(generate_with_dataclass, text)
    } == {
        ("model", "shap", "Did you mean shape?"),
        ("model", "tones", 0, "cuont", "Did you mean count?"),
        ("zzz", "Remove it."),
    }


def test_problem_paths_match_the_config_keys():
    problems = collect_problems(
        generate_with_model, '{"tones": [{}], "level": "loud", "shape": "saw"}'
    )
    assert [problem["path"] for problem in problems] == [
        ["tones", 0, "frequency"],
        ["level"],
        ["shape"],
    ]
    assert "'sine' or 'square'" in problems[2]["cause"]


def test_schema_rejects_unknown_keys():
    schema = get_settings_type("test", generate_with_dataclass).get_schema()
    parts = [schema, schema["$defs"]["Model"], schema["$defs"]["Tone"]]
    assert [part["additionalProperties"] for part in parts] == [False] * 3
