"""Lists what docs/install.md calls public. `python test/public_api.py` adds to public_api.txt.

Each line is one fact, so that a compatible change only adds lines. What a caller must give is
listed whole, in one line, since adding to that is a break.
"""

import argparse
import ast
import inspect
import json
import re
import textwrap
from importlib import import_module
from pathlib import Path

from fastapi import FastAPI

from reeds_ros import algorithm, errors, evaluation, log, truth
from reeds_ros.baselines import BASELINE_TASKS
from reeds_ros.cli.dispatch import COMMANDS
from reeds_ros.cli.executables import EXECUTABLES, parser_of
from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.catalogue import DRIVERS, driver_class
from reeds_ros.drivers.rig import RigFile
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log.pose_streams import TruePose
from reeds_ros.replay.programs.description import Program, UnmodifiedNode
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.service.settings import Settings
from reeds_ros.service.web.app import ROUTERS
from reeds_ros.submission.manifest import Manifest
from reeds_ros.tasks import TASKS

ROOT = Path(__file__).resolve().parents[1]
SNAPSHOT = ROOT / "test/public_api.txt"
COMMAND = ".venv/bin/python test/public_api.py"

# What `open_run` leads to. Users meet these as values, and do not import them.
RETURNED = (
    *(log.Run, log.Stream, log.Message, log.Gap, log.UnlockedSpan, log.Calibration, log.Transform),
    *(log.StoredFrame, log.StoredCloud, log.StoredTurn, log.StoredPose, log.StoredTrajectory),
    *(TruePose, FrameFormat, Camera, Trajectory),
    *(truth.Truth, truth.PoseTruth, truth.BoxTruth, truth.Box3DTruth, truth.MapTruth),
    *(truth.SurfaceTruth, truth.Question, truth.Span),
)
MADE_BY_USERS = algorithm.AlgorithmNode, algorithm.Preset
# These have no underscore, but the docs do not offer them.
INTERNAL = {
    "Calibration": "remounted tf_static vignettes",
    "Camera": "pinhole resampled",
    "FrameFormat": "is_bayer shape",
    "MapTruth": "made_from",
    "Message": "error ros1_data",
    "PoseTruth": "made_from",
    "Preset": "for_camera why_unfilled",
    "Run": "find_stream frame_id key_frame_ns privacy",
    "StoredFrame": "format message",
    "Stream": "gaps_end_ns",
    "SurfaceTruth": "made_from",
    "Transform": "from_message to_message",
    "Truth": "labellers",
}


def python():
    named = [(algorithm, name) for name in algorithm.__all__]
    named += [(evaluation, name) for name in evaluation.__all__] + [(log, "open_run")]
    named += [(errors, name) for name in ("ReedsError", "UsageError", "DataError")]
    for module, name in named:
        value = getattr(module, name)
        yield from (of_class if inspect.isclass(value) else of_function)(
            f"{module.__name__}.{name}", value
        )
    for each in RETURNED:
        yield from of_class(f"returned {each.__name__}", each)


def _source(value):
    """Types are taken as they are written, since their `repr` differs between versions."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _returns(function):
    """Without the names of internal modules."""
    returns = ast.unparse(_source(function).returns).strip("'")
    return re.sub(r"\b(?!np\.)[a-z_]+\.", "", f" -> {returns}")


def of_function(name, function):
    own = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    open_ended = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    needed = [p for p in own if p.default is p.empty and p.kind not in open_ended]
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in needed])
    yield f"{name}{bare}{'' if inspect.isclass(function) else _returns(function)}"
    for number, each in enumerate(own, 1):
        if each not in needed:
            place = f", argument {number}" if each.kind < each.VAR_POSITIONAL else ""
            yield f"{name} takes {each.replace(annotation=each.empty)}{place}"


def of_class(name, kind):
    bases = [each.__name__ for each in kind.__bases__ if each is not object]
    yield f"{name} is a class"
    yield from (f"{name} is a kind of {base}" for base in bases)
    if kind in MADE_BY_USERS:
        yield from of_function(name, kind)
    for member, lines in _members(name, kind).items():
        is_special = member.endswith("__") and member not in ("__init__", "__post_init__")
        is_offered = member not in INTERNAL.get(kind.__name__, "").split()
        if is_offered and (is_special or not member.startswith("_")):
            yield from lines


def _members(name, kind):
    """A field, an attribute and a property are all the same to a reader."""
    found, source = {}, _source(kind)
    for node in ast.walk(source):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and ast.unparse(node.value) == "self":
            found[node.attr] = [f"{name}.{node.attr}"]
    for node in source.body:
        if isinstance(node, ast.AnnAssign):
            found[node.target.id] = [f"{name}.{node.target.id}: {ast.unparse(node.annotation)}"]
        elif isinstance(node, ast.FunctionDef) and not node.name.endswith("__"):
            if inspect.isroutine(member := getattr(kind, node.name)) and callable(member):
                found[node.name] = list(of_function(f"{name}.{node.name}", member))
            else:
                found[node.name] = [f"{name}.{node.name}: {ast.unparse(node.returns)}"]
        elif isinstance(node, ast.FunctionDef):
            found[node.name] = [f"{name}.{node.name}"]
    return found


def commands():
    for name in COMMANDS:
        parser = argparse.ArgumentParser()
        import_module(f"reeds_ros.cli.{name}_command").add_arguments(parser)
        yield from of_parser(f"reeds {name}", parser)


def of_parser(name, parser):
    actions = [each for each in parser._actions if each.dest != "help"]
    places = [each for each in actions if not each.option_strings]
    needed = [each.option_strings[-1] for each in actions if each.option_strings and each.required]
    needed = [*sorted(needed), *(_shown(each) for each in places if each.nargs not in ("?", "*"))]
    yield " ".join([name, "needs", *(needed or ["nothing"])])
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, own in action.choices.items():
                yield from of_parser(f"{name} {word}", own)
            continue
        for flag in action.option_strings or [f"{_shown(action)} ({places.index(action) + 1})"]:
            yield f"{name} {flag}: {_takes(action)}"
            yield from (f"{name} {flag} may be {each}" for each in action.choices or ())


def _shown(action):
    return action.metavar or action.dest.upper()


def _takes(action):
    counts = {0: "no value", None: "a value", "?": "at most one value", "+": "values"}
    words = [counts.get(action.nargs, f"{action.nargs} values")]
    if isinstance(action, argparse._AppendAction):
        words.append("repeatable")
    if action.nargs != 0 and action.default not in (None, [], ()):
        words.append(f"default {action.default}")
    return ", ".join(words)


def nodes():
    for name, executable in EXECUTABLES.items():
        parameters = parser_of(name).parameters()
        yield f"node {name} is in {executable.namespace}"
        yield _needs(f"node {name}", [key for key, each in parameters.items() if each.required])
        yield from (f"node {name} {key}: {_takes(each)}" for key, each in parameters.items())


def _needs(name, keys):
    return f"{name} needs {', '.join(sorted(keys)) or 'nothing'}"


def launch_files():
    for path in ROOT.glob("launch/*.launch.py"):
        defaults = {
            key: default
            for node in ast.parse(path.read_text()).body
            if re.match(r"\w*ARGUMENTS =", ast.unparse(node))
            for key, (default, _) in ast.literal_eval(node.value).items()
        }
        yield _needs(path.name, [key for key, each in defaults.items() if each is None])
        yield from (f"{path.name} {k}:={v!r}" for k, v in defaults.items() if v is not None)


def interfaces():
    """Even one more field changes a type's hash and its bytes, so the fields are counted."""
    for path in (*ROOT.glob("msg/*.msg"), *ROOT.glob("srv/*.srv")):
        name = f"{path.parent.name}/{path.stem}"
        lines = [" ".join(each.partition("#")[0].split()) for each in path.read_text().splitlines()]
        constants = [each for each in lines if re.match(r"\S+ [A-Z]\w* ?=", each)]
        fields = [each for each in lines if each and each not in constants]
        yield f"{name} has {len(fields)} lines"
        yield from (f"{name} line {number:2}: {each}" for number, each in enumerate(fields, 1))
        yield from (f"{name} constant {each}" for each in constants)


def c_header():
    text = (ROOT / "include/reeds_ros/loan.h").read_text()
    text = text[: text.index("/* ==== Everything below is the implementation")]
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    yield from re.findall(r"^#define REEDS_\w+ .+", text, re.MULTILINE)
    text = " ".join(text.split())
    yield from re.findall(r"static inline (.*?);", text)
    for kind, name, body in re.findall(r"typedef (struct|enum) (\w+) \{(.*?)\}", text):
        parts = [each.strip() for each in body.split(";" if kind == "struct" else ",")]
        for number, part in enumerate(filter(None, parts)):
            if not part.endswith("_"):
                yield f"{kind} {name} {number:2}: {part}"


def routes():
    app = FastAPI()
    for router in ROUTERS:
        app.include_router(router)
    document = app.openapi()
    known = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name, parameters = f"{path} {method.upper()}", route.get("parameters", ())
            yield f"{name} answers {min(route['responses'])}"
            yield _needs(name, [each["name"] for each in parameters if each["required"]])
            for each in parameters:
                yield from of_schema(f"{name} {each['in']} {each['name']}", each["schema"], known)
            for content in route.get("requestBody", {}).get("content", {}).values():
                yield from of_schema(f"{name} body", content.get("schema", {}), known)


def of_schema(name, schema, known):
    """Each type and each choice is a line, so that more may be allowed later."""
    if schema.get("default") not in (None, [], {}):
        yield f"{name} defaults to {json.dumps(schema['default'], sort_keys=True)}"
    if "$ref" in schema:
        yield from of_schema(name, known[schema["$ref"].rpartition("/")[2]], known)
    elif choices := schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield from (f"{name} may be {json.dumps(each)}" for each in choices)
    elif "properties" in schema:
        yield _needs(name, schema.get("required", ()))
        for key, each in schema["properties"].items():
            # A section's default would repeat those of its keys, and change with each new one.
            own = {k: v for k, v in each.items() if not (k == "default" and isinstance(v, dict))}
            yield from of_schema(f"{name}.{key}", own, known)
    elif "anyOf" in schema:
        for each in schema["anyOf"]:
            yield from of_schema(name, each, known)
    else:
        yield f"{name}: {schema.get('type', 'anything')}"
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [*schema.get("prefixItems", ()), *schema.get("patternProperties", {}).values()]
        for each in inner:
            yield from of_schema(f"{name}[]", each, known) if isinstance(each, dict) else ()


def written_files():
    models = {"rig": RigFile, "manifest": Manifest, "settings": Settings}
    models |= {"program": Program, "unmodified node": UnmodifiedNode}
    models |= {f"driver {name}": driver_class(name).Settings for name in DRIVERS}
    for name, model in models.items():
        schema = model.model_json_schema()
        yield from of_schema(name, schema, schema.get("$defs", {}))


def tasks():
    for name, task in TASKS.items():
        scorer = SCORERS[name]
        yield f"{name} is ranked by {task.main_metric}"
        yield from (f"{name} takes {each}" for each in task.roles)
        yield from (f"{name} gives {each}" for each in task.output_types)
        yield from (f"{name} metric {each}" for each in (*scorer.METRICS, *scorer.ROBUSTNESS))
        for key, option in scorer.OPTIONS.items():
            yield f"{name} option {key}={option.default!r}"
            yield from (f"{name} option {key} may be {each}" for each in option.choices)
    yield from (f"{task} baseline {name}" for name, task in BASELINE_TASKS.items())


SECTIONS = {
    "Python": python,
    "Commands": commands,
    "Nodes": nodes,
    "Launch files": launch_files,
    "Messages and services": interfaces,
    "C header": c_header,
    "HTTP": routes,
    "Files that users write": written_files,
    "Tasks": tasks,
}


def promised(path=SNAPSHOT):
    """The snapshot's lines, by section."""
    _, *parts = re.split(r"^## (.*)\n", path.read_text(), flags=re.MULTILINE)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {title: set(filter(None, text.splitlines())) for title, text in pairs}


def add_new(path=SNAPSHOT):
    """It takes no line away, so it cannot hide a break."""
    before = promised(path) if path.exists() else {}
    parts = [f"# The public API. Lines are only ever added, by `{COMMAND}`."]
    for title, section in SECTIONS.items():
        parts.append("\n".join([f"## {title}", *sorted({*before.get(title, ()), *section()})]))
    path.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    add_new()
