"""One input file through every stage of a plan."""

import os
from dataclasses import dataclass
from pathlib import Path

from ctqfm.batch.isolation import attempt
from ctqfm.batch.plan import Plan
from ctqfm.batch.record import Entry, fingerprint, stamp
from ctqfm.errors import InputError, NotApplicable
from ctqfm.io.dataset import open_dataset
from ctqfm.io.files import File
from ctqfm.io.header import Header, summarise
from ctqfm.steps.derive import derive


@dataclass(frozen=True)
class Job:
    """`alone` says that the run has no other file."""

    file: File
    source: str
    overwrite: bool
    alone: bool


def source_of(plan: Plan, settings: str, file: File) -> str:
    """Changes when the file does, or what the run would make of it."""
    identity = file.identity if isinstance(file, Header) else ""
    return fingerprint([settings, identity, *map(stamp, plan.sources(file))])


def output_names(plan: Plan, file: File) -> dict[str, Path]:
    return {os.path.relpath(path, plan.output.path): path for path in plan.targets(file)}


def started(plan: Plan, job: Job) -> Entry:
    """Goes in the record first, for results that could not otherwise be told from a stranger's."""
    outputs = dict.fromkeys(output_names(plan, job.file))
    return Entry(job.file.name, "started", source=job.source, outputs=outputs)


def process(plan: Plan, job: Job) -> tuple[Entry, bool]:
    """The file's entry, and whether anything had to be written."""
    result = attempt(lambda: _through_stages(plan, job))
    if not isinstance(result, InputError):
        return result
    if isinstance(result, NotApplicable):
        return Entry(job.file.name, "skipped", str(result)), False
    # What a failure leaves behind is still this run's, and the next may replace it.
    left = dict.fromkeys(n for n, path in output_names(plan, job.file).items() if path.exists())
    return Entry(job.file.name, "failed", str(result), source=job.source, outputs=left), False


def _through_stages(plan: Plan, job: Job) -> tuple[Entry, bool]:
    wrote, sigmas, scores = False, [], []
    for index, node in enumerate(plan.nodes):
        targets, parent = [paths[0] for paths in node.outputs(job.file)], node.stage.parent
        if conversion := node.step.converts(job.file):
            conversion.write(job.file, targets)
            is_new, sigma_hu = True, None
        else:
            source = job.file if parent is None else result_of(plan, parent, job.file)
            is_new, sigma_hu = derive(
                node.step, source, targets, plan.device, overwrite=job.overwrite, alone=job.alone
            )
        wrote |= is_new
        sigmas.append(sigma_hu)
        if node.stage.windows:
            from ctqfm.batch.scores import score_stage  # scikit-image is slow to import

            scores += score_stage(node.stage, job.file, result_of(plan, index, job.file))
    outputs = {name: stamp(path) for name, path in output_names(plan, job.file).items()}
    sigma_hu = sigmas[0] and round(sigmas[0], 2)
    return Entry(job.file.name, "done", None, sigma_hu, job.source, outputs, scores), wrote


def result_of(plan: Plan, stage: int, file: File) -> File:
    """A stage's result, read back as a later command would read it."""
    destination = plan.nodes[stage].destinations[0]
    result = File(folder=destination.path, name=file.name)
    if not isinstance(file, Header):
        return result
    return summarise(open_dataset(result.path, pixels=False), result)
