"""The step that exports one of a recipe's models, in any format, and the GraphDef format."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.export.graphdef import export_graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.calls import write_calls
from opkiln.proof.draws import with_seeds
from opkiln.proof.samples import samples_bytes
from opkiln.steps.custom_ops import custom_steps, with_custom_ops
from opkiln.steps.exported import CALLS, export_name, write_kernels
from opkiln.steps.inputs import Data
from opkiln.steps.manifest import ModelFacts, Record, StateEntry, signature_facts
from opkiln.steps.models import RecipeModel, open_model
from opkiln.steps.step import Step, Work

Format = Callable[[ModelRequest, Work], Record]
"""Exports and proves a model, leaving its files in the step's folder."""


def export_step(
    model: RecipeModel,
    write: Format,
    inputs: Mapping[str, object],
    containers: Sequence[str],
    publish: bool = True,
    needs: Sequence[str] = (),
) -> Step:
    """`inputs` are what the format reads besides the model."""
    return Step(
        export_name(model.files.name),
        partial(_export, model, write),
        model.inputs | dict(inputs),
        needs=needs,
        containers=list(dict.fromkeys(containers)),
        downloads=model.downloads,
        publish=publish,
    )


def graphdef_steps(build: Build) -> list[Step]:
    """For each model, the step that publishes <model>.pb for the build's runtime."""
    release, target = build.release, build.target
    # Targets of one kind share an export, so their names and CPUs are left out.
    inputs = {
        "runtime": [release, target.os, target.driver, build.recipe.library.backend],
        "kernel index": release.slim and Data(release.slim.index),
    }
    steps = custom_steps(build)
    needs = [step.name for step in steps]
    for name in build.recipe.models:
        model, _ = open_model(build, name)
        workers = [each.worker for each in (*model.producers, release)]
        publish = "graphs" in build.recipe.artifacts
        steps.append(export_step(model, partial(_graphdef, build, name), inputs, workers, publish, needs))
    return steps


def _export(model: RecipeModel, write: Format, work: Work) -> Record:
    with model.request(work) as request:
        return write(request, work)


def _graphdef(build: Build, name: str, request: ModelRequest, work: Work) -> Record:
    request, work = with_custom_ops(request, work, name)
    runtime = Runtime(work.shop.catalogue, build.release, build.target)
    export = export_graphdef(work.shop, request, runtime, hinted=bool(build.xnnpack))
    (work.dist / f"{name}.pb").write_bytes(export.graph)
    if export.proof.calls:
        write_calls(work.out / CALLS, export.proof.calls)
    else:
        (work.out / "samples.npz").write_bytes(samples_bytes((export.narrowing or export.proof).samples))
        if export.narrowing:
            (work.out / "float32.npz").write_bytes(samples_bytes(export.proof.samples))
    write_kernels(work, export.kernels)
    facts: ModelFacts = {
        **signature_facts(export.signature, export.signatures),
        "producer": export.producer,
        "rewrites": [
            {"rule": rule, "nodes": len(nodes)} for rule, nodes in sorted(export.rewrites.nodes.items())
        ],
        "parity": {f"{export.runtime} wheel": export.proof.figures()},
        "ops": {
            op: sorted({t for types in used for t in types.values()}) for op, used in export.kernels.items()
        },
    }
    checks = [f"{name}.pb gives TensorFlow {export.producer}'s outputs in {export.runtime}'s C++ session"]
    notes = [*runtime.caveats, *(f"{name}.pb: {note}" for note in export.notes)]
    if state := export.state:
        tensors: list[StateEntry] = [
            {**tensor.spec.as_data(), "read": tensor.read, "restore": tensor.restore}
            for tensor in state.tensors
        ]
        facts["state"] = {"tensors": tensors, "reset": state.reset, "restore": state.restore}
        checks[0] += ", call after call, after a reset, and after a restore in a new session"
    if narrowing := export.narrowing:
        facts["precision"], facts["tolerance"] = request.precision, narrowing.tolerance
        facts["parity"] = {
            f"{export.runtime} wheel, before narrowing": export.proof.figures(),
            f"{export.runtime} wheel": narrowing.figures(),
        }
        checks[0] += f", with {request.precision} weights, to a tolerance of {narrowing.tolerance:g}"
        work.shop.reporter.say(f"{name}.pb in {request.precision}: {narrowing.summary()}")
    if export.work_left is not None:
        left = {op: round(share, 4) for op, share in export.work_left.items() if round(share, 4)}
        facts["backend"] = {"share": round(1 - sum(export.work_left.values()), 4), "left": left}
    if export.proof.random:
        (work.out / "seeded.pb").write_bytes(with_seeds(export.graph, runtime.tables))
        facts["random"] = export.proof.random
        checks.append(f"{name}.pb is {export.proof.random_note}")
        notes.append(checks[-1])
    if export.proof.unproven:
        facts["unproven"] = export.proof.unproven
    warnings = [f"{name}.pb is unproven here: {what}" for what in export.proof.unproven]
    warnings += [f"{name}.pb: {warning}" for warning in export.rewrites.warnings]
    return {"models": {name: facts}, "checks": checks, "warnings": warnings, "notes": notes}
