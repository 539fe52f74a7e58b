"""The catalogue of findings and the code agree, and a finding's words are made from its figures."""

import ast
import pickle
import re
import string
import tomllib
from pathlib import Path

import pytest

import setwise
from setwise._schema.findings import OUTCOMES, Finding, Findings, Refusal, catalogue

SOURCE = Path(setwise.__file__).parent
TREES = [ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")]


def test_each_code_stands_once_has_an_outcome_and_is_used():
    codes = [code for path in SOURCE.glob("_schema/catalogue/*.toml") for code in tomllib.loads(path.read_text())]
    spelled = {node.value for tree in TREES for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert len(codes) == len(set(codes)) and not set(codes) - spelled
    assert {rule.outcome for rule in catalogue().values()} == set(OUTCOMES)


def test_each_call_gives_the_figures_that_its_words_need():
    calls = [node for tree in TREES for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls = [call for call in calls if ast.unparse(call.func).endswith("findings.add")]
    assert len(calls) > 50
    for call in calls:
        given = {"place", *(word.arg for word in call.keywords)}
        choices = [call.args[0].body, call.args[0].orelse] if isinstance(call.args[0], ast.IfExp) else call.args[:1]
        for code in (each.value for each in choices if isinstance(each, ast.Constant)):
            always = re.sub(r"(?s)<<.*?>>", "", catalogue()[code].words)
            assert None in given or {name for _, name, _, _ in string.Formatter().parse(always) if name} <= given, code


def test_examples_are_not_stored_and_braces_in_a_name_stay_text():
    finding = Finding("ids_give_target_away", figures={"names": ["{x}"], "examples": ["<<a>>"]})
    assert str(finding).startswith("The ids in '{x}' give the target away ('<<a>>').")
    assert str(finding.without_examples()).startswith("The ids in '{x}' give the target away.")


def test_a_refusal_is_raised_and_crosses_between_processes():
    with pytest.raises(Refusal) as raised:
        Findings().add("empty_column", "price")
    assert pickle.loads(pickle.dumps(raised.value)).finding == Finding("empty_column", "price")
