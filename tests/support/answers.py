"""Answers as a model writes them when it keeps to the request's schema."""

from tests.support.project import items_in, schema_of


def answer_for(seen, results, problems=None):
    """`results` and `problems` are by item id. The form is pairs, flat objects or full entries, as `seen` asks."""
    properties = schema_of(seen)["properties"]
    # A grammar that names the batch's ids has a schema for each entry.
    entry = properties["items"].get("items") or properties["items"]["prefixItems"][0]
    is_pair = entry["type"] == "array"
    given_up = [{"id": int(name) if is_pair else name, "problem": why} for name, why in (problems or {}).items()]
    if "problems" not in properties:
        return {"items": [*({"id": name, "result": result} for name, result in results.items()), *given_up]}
    entries = [[int(name), *result.values()] if is_pair else {"id": name, **result} for name, result in results.items()]
    return {"items": entries} | ({"problems": given_up} if given_up else {})


def as_asked(result_of):
    """A model that gives every item `result_of(item)`, in the form that it is asked for."""

    def respond(seen):
        results = {item.id: result_of(item) for item in items_in(seen)}
        return answer_for(seen, results) if results else "OK"  # A probe has no items, and no schema.

    return respond
