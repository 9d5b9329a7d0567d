"""Reads PostgreSQL's query plans."""

import json
import math
import numbers
import re
from typing import Any

from graft_trees.readers.nested import from_nested
from graft_trees.text import decode, error_at
from graft_trees.tree import Tree

_ESTIMATES = ("Startup Cost", "Total Cost", "Plan Rows", "Plan Width")
_INDEX_CONDITIONS = {"Index Cond", "Recheck Cond", "TID Cond"}

# No line of JSON begins or ends like psql's borders, or like its marks for a line that goes on.
_FRAME = re.compile(r"^[|│║]?(?: ?QUERY PLAN,?)? *[|│║]?|[+↵]?[|│║]?(?=[ \t]*$)", re.MULTILINE)
_START = re.compile(r'^[ \t\ufeff]*(?P<quote>"?)(?=\[\s*\{\s*"|\{\s*")', re.MULTILINE)


def from_explain(plan: Any, *, encoding: str | None = None) -> Tree:
    """Reads the output of PostgreSQL's `EXPLAIN (FORMAT JSON)`. Labels are node types.

    Features come from estimates only, so a plan reads the same with and without `ANALYZE`:

    | Feature | Value |
    |---|---|
    | 0 to 3 | log10(1 + x) of the startup cost, the total cost, the rows and their width |
    | 4 to 7 | 1 if the node is a join's inner side; is a subplan; is parallel-aware; has a filter |
    | 8, 9 | 1 if it has an index condition; has a join filter |
    | 10, 11 | 1 if it is an outer join; is a semi or anti join |

    Args:
        plan: Text or bytes, as JSON or as psql prints it. Or parsed: the rows that a database
            driver fetched, the list in them, its dict, or that dict's `"Plan"`.
        encoding: That of the bytes, if it is not UTF-8, UTF-16 or UTF-32.

    Example:

    >>> tree = graft_trees.from_explain('''[{"Plan": {"Node Type": "Seq Scan",
    ...     "Startup Cost": 0, "Total Cost": 99, "Plan Rows": 999, "Plan Width": 9}}]''')
    >>> tree.labels, tree.features[0, :4].tolist()
    (('Seq Scan',), [0.0, 2.0, 3.0, 1.0])
    """
    plan = _only_item(plan)
    if isinstance(plan, str | bytes):
        plan = _only_item(_parse(decode(plan, encoding)))
    if not isinstance(plan, dict):
        raise TypeError(f"plan must be text, bytes or parsed JSON, got {type(plan).__name__}")
    return from_nested(plan.get("Plan", plan), _children, lambda node: node["Node Type"], _features)


def _only_item(plan: Any) -> Any:
    """Takes the plan out of a driver's rows, a row, the row's column, and `EXPLAIN`'s list."""
    for _ in range(4):
        if isinstance(plan, dict) and "QUERY PLAN" in plan:
            plan = plan["QUERY PLAN"]
        if isinstance(plan, list | tuple):
            if len(plan) != 1:
                raise ValueError(
                    f"expected one plan of EXPLAIN (FORMAT JSON), got a list of {len(plan)}"
                )
            plan = plan[0]
    return plan


def _parse(text: str) -> Any:
    text = _FRAME.sub(lambda frame: " " * len(frame[0]), text.replace("\xa0", " "))
    start = _START.search(text)
    if not start:
        raise ValueError("The text holds no plan in JSON; run EXPLAIN (FORMAT JSON)")
    if start["quote"]:  # A field of CSV.
        text = text[: start.end()] + text[start.end() :].replace('""', '"')
    try:
        plan, end = json.JSONDecoder().raw_decode(text, start.end())
    except json.JSONDecodeError as error:
        raise error_at(text, error.pos, f"bad JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("The plan nests too deeply for Python's JSON parser") from None
    if second := re.compile(r'"Node Type"').search(text, end):
        raise error_at(text, second.start(), "this is in a second plan; read one at a time")
    return plan


def _children(node: Any) -> list[Any]:
    if not isinstance(node, dict) or not isinstance(node.get("Node Type"), str):
        raise ValueError(f'expected a node of a plan, with a "Node Type"; got {node!r:.80}')
    if not isinstance(children := node.get("Plans", []), list):
        raise ValueError(f'The "Plans" of a {node["Node Type"]} node must be a list')
    return children


def _features(node: dict[str, Any]) -> list[float]:
    relationship, join = node.get("Parent Relationship"), str(node.get("Join Type"))
    return [
        *(math.log10(1 + _estimate(node, name)) for name in _ESTIMATES),
        relationship == "Inner",
        relationship in ("InitPlan", "SubPlan"),
        bool(node.get("Parallel Aware")),
        "Filter" in node,
        not _INDEX_CONDITIONS.isdisjoint(node),
        "Join Filter" in node,
        join in ("Left", "Right", "Full"),
        join.endswith(("Semi", "Anti")),
    ]


def _estimate(node: dict[str, Any], name: str) -> Any:
    if name not in node:
        raise ValueError(f'The {node["Node Type"]} node has no "{name}"; EXPLAIN must show COSTS')
    value = node[name]
    if not isinstance(value, numbers.Number) or not 0 <= value < math.inf:  # type: ignore[operator]
        raise ValueError(
            f'The "{name}" of a {node["Node Type"]} node must be a finite number, not below 0; '
            f"got {value!r:.40}"
        )
    return value
