"""`unbend fill`."""

import argparse
from dataclasses import replace
from pathlib import Path

from unbend.batch.names import FILLED
from unbend.cli import options
from unbend.cli.startup import load_libraries
from unbend.options import ExtendOptions, FillOptions, SynthesisOptions


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(commands, "fill", "paint the transparent or masked part of any image")
    options.add_output_options(parser, FILLED)
    parser.add_argument("--mask", type=Path, metavar="FILE", help="an image that is white where to paint")
    options.add_options(parser, ExtendOptions)
    options.add_fill_options(parser, SynthesisOptions)
    parser.set_defaults(run_command=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    load_libraries(needs_calibration=False, needs_fill=True, job=arguments)
    from unbend.batch.identity import JobIdentity, encode_job
    from unbend.batch.inputs import Input, find_inputs_to_edit
    from unbend.batch.job import Job
    from unbend.batch.legacy_receipts import encode_legacy_fill
    from unbend.batch.outputs import OutputPaths
    from unbend.batch.tasks import FillPhoto, validate_generator
    from unbend.cli.batch import open_worker_pool, run_batch
    from unbend.filling import Filling
    from unbend.limits import check_size
    from unbend.media import read_header, read_photo
    from unbend.media.files import get_file_identity
    from unbend.rectify import Framing

    framing, filling = Framing.from_options(vars(arguments)), Filling.from_options(vars(arguments))
    validate_generator(filling)
    inputs = find_inputs_to_edit(arguments.inputs, arguments.output, FILLED, with_clips=False)
    if arguments.mask:
        read_photo(arguments.mask)  # Reports a bad mask once, instead of once per photo.
        mask_file_id = get_file_identity(arguments.mask)  # The mask is often in the input directory.
        inputs = [item for item in inputs if get_file_identity(item.path) != mask_file_id] or inputs
    dependencies = [arguments.mask, filling.weights]
    outputs = OutputPaths(arguments.output, arguments.inputs, inputs, dependencies)
    task = FillPhoto(arguments.mask and arguments.mask.absolute(), filling, framing.extend_pct)
    values = vars(arguments)
    identity = JobIdentity(encode_job("fill", FillOptions, values, mask=task.mask), encode_legacy_fill(values))

    def plan_job(item: Input) -> Job:
        header = read_header(item.path)
        check_size(*framing.compute_extended_size(header.width, header.height), "the output")
        suffix = header.select_output_suffix(item.path)
        paths = outputs.reserve_photo_paths(
            item, FILLED, suffix, with_mask=arguments.save_mask, source_format=header.format
        )
        copy_paths = outputs.reserve_copy_paths(item, FILLED, header.get_copy_suffix(item.path), paths)
        return Job(
            replace(task, copy_suffix=copy_paths[0].suffix if copy_paths else None),
            paths,
            framing.estimate_max_pixel_count(header.width, header.height),
            copy_outputs=copy_paths,
            identity=identity,
        )

    with open_worker_pool(arguments) as pool:
        return run_batch(arguments, inputs, plan_job, pool, dependencies=dependencies)
