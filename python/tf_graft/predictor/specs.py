"""Takes a predictor's vocabulary and reader from the specs that its model holds."""

from typing import Any, NamedTuple

from graft_trees import Spec
from graft_trees.readers.grammar_records import check_reads_alike
from graft_trees.terms import Terms
from graft_trees.vocabularies import Tables, ids_of, is_one_for_each_tree, tables_of
from tf_graft.predictor.sublayers import sublayers


class Reading(NamedTuple):
    """How sources become a model's inputs. Each part is one for all trees, or a tuple for each."""

    vocabulary: Any
    reader: Any
    specs: tuple[Spec | None, ...]


def reading_of(model: Any, vocabulary: Any, reader: Any) -> Reading:
    """Fills in what the caller left out, and refuses what contradicts the model's own specs."""
    from tf_graft.layers import EmbedNodes  # It needs Keras, unlike the package's functions.

    held = [*dict.fromkeys(each.spec for each in sublayers(model) if isinstance(each, EmbedNodes))]
    if vocabulary is None and len(held) > 1:
        raise ValueError(
            f"The model holds {len(held)} different specs, so say which is each tree's: "
            "Predictor(model, (first_spec, second_spec))"
        )
    given = held[0] if vocabulary is None and held else vocabulary
    is_several = is_one_for_each_tree(given)
    members: Any = given if is_several else (given,)
    if members and all(isinstance(each, Spec) for each in members):
        held = [*dict.fromkeys([*held, *members])]
        vocabularies = tuple(dict(each.vocabularies) for each in members)
        vocabulary = vocabularies if is_several else vocabularies[0]
    tables = tables_of(vocabulary, len(members))
    specs = tuple(
        member if isinstance(member, Spec) else _only_spec_with(own, held)
        for member, own in zip(members, tables, strict=True)
    )
    for spec in held:
        if not any(_has_ids(own, spec) for own in tables):
            raise ValueError(
                f"The vocabulary is not that of the model's {spec}, so its ids would mean other "
                "labels. Leave it out: Predictor(model) uses the model's own."
            )
    if reader is None:
        readers = tuple(each and each.reader for each in specs)
        reader = readers if is_several else readers[0]
    given_readers = reader if isinstance(reader, tuple) else (reader,) * len(specs)
    for index, each in enumerate(given_readers):
        if spec_of_tree := specs[index % len(specs)]:
            check_reads_alike(spec_of_tree.reader, each)
    return Reading(vocabulary, reader, specs)


def terms_of(model: Any) -> Terms | None:
    """An estimator's model takes its trees' terms too."""
    from tf_graft.layers.sum_terms import SumTerms

    return next((each.terms for each in sublayers(model) if isinstance(each, SumTerms)), None)


def spec_names(specs: tuple[Spec | None, ...]) -> Any:
    """The specs' fields as `inputs=` takes them, or `None` unless every tree has a spec."""
    names = [[each.name for each in spec.fields] for spec in specs if spec]
    return None if len(names) < len(specs) else names if len(names) > 1 else names[0]


def typed_names(names: Any, specs: tuple[Spec | None, ...]) -> Any:
    """Puts a spec's fields in place of their names, so that examples must match them exactly.

    Args:
        names: The names of each tree's inputs, as `inputs=` takes them, or `None`.
        specs: One for all trees, or one for each.
    """
    if not (names and any(specs)):
        return names
    if isinstance(names[0], str):
        chosen = [_typed(names, spec) for spec in specs]
        return chosen if len(specs) > 1 else chosen[0]
    return [_typed(own, specs[index % len(specs)]) for index, own in enumerate(names)]


def _typed(names: Any, spec: Spec | None) -> Any:
    fields = {each.name: each for each in spec.fields} if spec else {}
    return [fields.get(name, name) for name in names]


def _only_spec_with(tables: Tables, specs: list[Spec]) -> Spec | None:
    found = [each for each in specs if _has_ids(tables, each)]
    return found[0] if len(found) == 1 else None


def _has_ids(tables: Tables, spec: Spec) -> bool:
    return all(
        name in tables and _known(tables[name]) == _known(ids_of(labels))
        for name, labels in spec.vocabularies.items()
    )


def _known(ids: dict[str, int]) -> dict[str, int]:
    """A Keras lookup also lists its padding and its unknown."""
    return {label: index for label, index in ids.items() if index > 1}
