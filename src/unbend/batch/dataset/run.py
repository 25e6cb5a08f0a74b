"""A run on a dataset: validate everything, plan a job for each image, then write the files for the whole set."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from unbend.batch.dataset.lens import pool_camera, select_samples
from unbend.batch.dataset.result import DatasetResult
from unbend.batch.dataset.sources import Sample, Sidecar, read_sources
from unbend.batch.dataset.tasks import FixSample, InspectSample, SampleGeometry
from unbend.batch.identity import JobIdentity, encode_job
from unbend.batch.inputs import Input
from unbend.batch.job import Job, Task
from unbend.batch.names import UNBENT
from unbend.batch.outputs import OutputPaths
from unbend.batch.receipts import JobJournal, get_file_signature
from unbend.batch.runner import Outcome
from unbend.batch.tasks import CalibratePhoto, CompletePhotoCamera, FixPhoto, load_models, validate_generator
from unbend.camera import Camera
from unbend.camera.surround import select_median_area
from unbend.camera_files import CameraFile
from unbend.errors import UnbendError, prefix_errors
from unbend.filling import Filling
from unbend.labels import yolo
from unbend.labels.coco import Record, RemappedImage
from unbend.labels.mask_images import select_mask_suffix
from unbend.media import read_header
from unbend.media.files import check_not_input, check_target, get_file_identity, stage_output_file, write_atomically
from unbend.options import FixOptions, LabelOptions, OptionValues, YoloTask, select_values
from unbend.pipeline.request import CameraRequest
from unbend.rectify import Framing
from unbend.rectify.view_list import build_view_path, list_framings

COCO_NAME, YOLO_DIRECTORY, MASK_DIRECTORY = "labels.json", "labels", "masks"

# Runs the planned job of each input, and returns the results of those that succeed.
type ResultCollector = Callable[[Sequence[Input], Callable[[Input], Job]], dict[Input, Any]]


class DatasetRun:
    """Call `prepare_jobs`, run `plan_job` for each of `inputs` and `record_outcome` for its outcome, then `finish_run`.

    The constructor and `prepare_jobs` raise `UnbendError` for any invalid label or mask, and write nothing.
    """

    def __init__(self, names: Sequence[str], output: str, values: OptionValues, *, requests_fill: bool) -> None:
        """Read the labels for the input paths `names`.

        `values` has the `FixOptions` and `LabelOptions`, and optionally "overwrite", "save_mask" and "shared".
        A border is filled only if the user `requests_fill`, or chooses a fill method or weights.
        """
        self._names, self._output, self._overwrite = names, Path(output), values.get("overwrite", False)
        self._values = {**values, **select_values(FixOptions, values), **select_values(LabelOptions, values)}
        self._labels, self._masks = (Path(values[key]) if values.get(key) else None for key in ("labels", "masks"))
        if (task := self._values["yolo_task"]) not in get_args(YoloTask):
            raise UnbendError(f"yolo_task must be one of {', '.join(get_args(YoloTask))}, not {task!r}")
        if self._output.exists() and not self._output.is_dir():
            raise UnbendError(f"{output}: the output of a dataset must be a directory")
        filling, request = Filling.from_options(values), CameraRequest.from_options(values)
        validate_generator(filling)
        is_filled = self._values["fill"] and (requests_fill or replace(filling, seed=0) != Filling())
        self._framings = list_framings(values)
        self._photo_task = FixPhoto(request, self._framings[0], filling if is_filled else None)
        self._sources = read_sources(names, output, self._labels, self._masks)
        self.inputs = list(self._sources.samples)
        camera_path = request.known.path if isinstance(request.known, CameraFile) else None
        self.dependencies = [camera_path, request.weights, filling.weights]
        label_paths = [self._labels, *(sidecar.path for sidecar in self._sources.list_sidecars())]
        self._outputs = OutputPaths(f"{output}/", names, self.inputs, self.dependencies + label_paths)
        self._geometries: dict[Input, SampleGeometry] = {}
        self._yolo_format = yolo.YoloFormat("detect")
        self._has_stored_labels = self._has_stored_masks = self._has_stale_coco = False
        self._coco_outputs: dict[Any, list[RemappedImage]] = {}
        self._journal = JobJournal(dependencies=self.dependencies)
        self._result = DatasetResult()

    def prepare_jobs(self, collect_results: ResultCollector) -> None:
        """Decode and check every image and mask, and resolve the run's camera. An unreadable image fails later."""

        def collect_tasks(inputs: Sequence[Input], build_task: Callable[[Input], Task]) -> dict[Input, Any]:
            def plan_job(item: Input) -> Job:
                header = read_header(item.path)
                return Job(build_task(item), pixel_count=header.width * header.height)

            return collect_results(inputs, plan_job)

        samples, request = self._sources.samples, self._photo_task.request
        self._geometries = collect_tasks(self.inputs, lambda item: InspectSample(_make_absolute(samples[item].masks)))
        if errors := list(self._iterate_size_errors()):
            raise UnbendError(errors[0] + f" (and {len(errors) - 1} more)" * (len(errors) > 1))
        self._detect_yolo_format()
        accepts_sphere = self._photo_task.framing.is_virtual and not request.force
        lens_inputs = [  # A sphere's metadata gives its camera.
            item for item, geometry in self._geometries.items() if not (accepts_sphere and geometry.is_tagged_sphere)
        ]
        known, calibration_inputs = request.known, select_samples(lens_inputs)
        if known is None and calibration_inputs:
            load_models(request.weights)
            estimates = collect_tasks(calibration_inputs, lambda _: CalibratePhoto(request))
            known = pool_camera(list(estimates.values()), accepts_sphere=accepts_sphere)
        elif known and self._values.get("shared"):
            completion_task = CompletePhotoCamera(known)
            cameras = [
                resolved.camera for resolved in collect_tasks(calibration_inputs, lambda _: completion_task).values()
            ]
            known = select_median_area(cameras) if cameras else known
        self._photo_task = replace(self._photo_task, request=replace(request, known=known))
        self._check_set_outputs()

    def plan_job(self, item: Input) -> Job:
        """Reserve the outputs of the image `item` and return its job."""
        sample, header, framing = self._sources.samples[item], read_header(item.path), self._photo_task.framing
        geometry = self._geometries.get(item, SampleGeometry((0, 0), 1))  # Otherwise the job reports the error.
        is_transparent = not self._values["fill"] and framing.allows_border
        suffix = header.select_output_suffix(item.path, needs_alpha=is_transparent)
        paths = [path for view in self._framings for path in self._reserve_view_paths(item, suffix, view)]
        orientations = [geometry.select_orientation(size, self._has_stored_masks) for size in geometry.mask_sizes]
        task = FixSample(
            self._photo_task,
            self._framings,
            is_transparent,
            list(zip(_make_absolute(sample.masks), orientations, strict=False)),
            self._select_annotations(sample, geometry),
            sample.rows,
            self._yolo_format if sample.yolo_file else None,
        )
        signatures = [get_file_signature(file.path) for file in (sample.yolo_file, *sample.masks) if file]
        identity = self._encode_identity(sidecars=[signatures, orientations, task.yolo_format])
        pixel_count = framing.estimate_max_pixel_count(header.width, header.height)
        return Job(task, tuple(paths), pixel_count, reruns_when_complete=True, identity=identity)

    def record_outcome(self, outcome: Outcome) -> None:
        """Add the labels of a corrected image to the set. A failed one is left out."""
        result, reports, sample = self._result, outcome.result, self._sources.samples[outcome.item]
        if outcome.failure:
            result.failures.append(outcome.failure)
            return
        if self._has_stale_coco:  # After an interruption it would describe other images.
            with prefix_errors(self._output / COCO_NAME):
                (self._output / COCO_NAME).unlink(missing_ok=True)
            self._has_stale_coco = False
        paths = outcome.outputs[:: len(outcome.outputs) // len(reports)]
        for report, path in zip(reports, paths, strict=True):
            result.images[path], result.output_cameras[path] = outcome.item.path, report.output_camera
            result.counts.add_counts(report.counts)
            result.mask_count += len(sample.masks)
            output = RemappedImage(path.relative_to(self._output).as_posix(), report.size, report.annotations)
            for image in sample.coco_images:
                self._coco_outputs.setdefault(image["id"], []).append(output)

    def finish_run(self) -> DatasetResult:
        """Write the COCO file or copy the class lists, unless every image failed."""
        result, sources = self._result, self._sources
        if sources.coco and result.images:
            result.labels_path = path = self._output / COCO_NAME
            with prefix_errors(path), stage_output_file(path, overwrite=True) as temporary_path:
                temporary_path.write_bytes(sources.coco.serialize_output(self._coco_outputs))
            self._journal.add_receipt(self._compute_coco_digest(), path, path)
        elif self._labels and result.images:
            result.labels_path = self._output / YOLO_DIRECTORY
            result.notes.append(f"read as YOLO {self._yolo_format.task} labels")
            for path, content in self._iterate_class_lists():
                write_atomically(path, content, overwrite=True)
        unlabelled_count = sum(sample == Sample() for sample in sources.samples.values())
        counts = {
            "without labels or masks": unlabelled_count,
            "labelled but not among the inputs": len(sources.omitted_images),
        }
        result.notes += [f"{count} image{'s' * (count > 1)} {text}" for text, count in counts.items() if count]
        if self._has_stored_labels or self._has_stored_masks:
            result.notes.append("labels or masks were for the pixels as stored, before the EXIF orientation")
        return result

    def _iterate_size_errors(self) -> Iterator[str]:
        """Yield an error for each label or mask of another size, and record whether any is for the stored pixels."""
        coco = self._sources.coco
        for item, geometry in self._geometries.items():
            sample = self._sources.samples[item]
            if geometry.mask_error:
                yield geometry.mask_error.removeprefix(f"{Path.cwd()}{os.sep}")
                continue
            label_sizes = {size for image in sample.coco_images if coco for size in coco.iterate_sizes(image)}
            sizes = [(f"{self._labels}: the labels are for", size) for size in label_sizes]
            sizes += [
                (f"{mask.path}: the mask is", size)
                for mask, size in zip(sample.masks, geometry.mask_sizes, strict=True)
            ]
            for subject, (width, height) in sizes:
                if (width, height) not in (geometry.size, geometry.stored_size):
                    yield f"{subject} {width}x{height}, but {item.name} is {geometry.size[0]}x{geometry.size[1]}"
            self._has_stored_labels |= bool(label_sizes - {geometry.size})
            self._has_stored_masks |= bool(set(geometry.mask_sizes) - {geometry.size})

    def _detect_yolo_format(self) -> None:
        samples = self._sources.samples
        files = [(samples[item].rows, geometry.size) for item, geometry in self._geometries.items()]
        self._yolo_format = yolo.detect_format(files, self._values["yolo_task"])
        for sample in map(samples.__getitem__, self._geometries):
            if sample.yolo_file:
                with prefix_errors(sample.yolo_file.path):
                    yolo.validate_rows(sample.rows, self._yolo_format)

    def _select_annotations(self, sample: Sample, geometry: SampleGeometry) -> dict[int, tuple[Record, int]]:
        annotations: dict[int, tuple[Record, int]] = {}
        if coco := self._sources.coco:
            for image in sample.coco_images:
                orientation = geometry.select_orientation(
                    next(coco.iterate_sizes(image), None), self._has_stored_labels
                )
                annotations |= {
                    index: (record, orientation) for index, record in coco.select_annotations(image).items()
                }
        return annotations

    def _reserve_view_paths(self, item: Input, suffix: str, framing: Framing) -> list[Path]:
        sample, view = self._sources.samples[item], framing if len(self._framings) > 1 else None
        with_mask = self._values.get("save_mask", False)
        paths = [
            (self._output / MASK_DIRECTORY / mask.name).with_suffix(select_mask_suffix(mask.path))
            for mask in sample.masks
        ]
        paths += [self._output / YOLO_DIRECTORY / sample.yolo_file.name] if sample.yolo_file else []
        return [
            *self._outputs.reserve_photo_paths(item, UNBENT, suffix, with_mask=with_mask, view=view),
            *(self._outputs.register_path(item, build_view_path(path, view) if view else path) for path in paths),
        ]

    def _check_set_outputs(self) -> None:
        """Refuse to replace a COCO file, unless this command wrote it, or a class list that differs."""
        if self._labels and self._sources.coco:
            path = self._output / COCO_NAME
            check_not_input(path, [get_file_identity(self._labels)])
            self._has_stale_coco = not self._journal.has_receipt([self._compute_coco_digest()], path)
            check_target(path, overwrite=self._overwrite or not self._has_stale_coco)
        for path, _ in self._iterate_class_lists():
            check_target(path, overwrite=self._overwrite)

    def _iterate_class_lists(self) -> Iterator[tuple[Path, bytes]]:
        """Yield the output path and the content of each class list that is not yet there."""
        for file in self._sources.class_lists:
            path = self._output / YOLO_DIRECTORY / file.name
            with prefix_errors(file.path):
                if (content := file.path.read_bytes()) != (path.read_bytes() if path.is_file() else None):
                    yield path, content

    def _compute_coco_digest(self) -> str:
        """Hash the paths of the labels and inputs but not their content, so that a grown dataset can be resumed."""
        identity = self._encode_identity(paths=[os.path.realpath(path) for path in (self._labels or "", *self._names)])
        return self._journal.compute_job_digests(identity, None)[0]

    def _encode_identity(self, **flags: object) -> JobIdentity:
        known, is_filled = self._photo_task.request.known, self._photo_task.filling is not None
        camera = known if isinstance(known, Camera) and known is not self._values["camera"] else None
        return JobIdentity(encode_job("fix", FixOptions, self._values, camera, is_filled=is_filled, **flags))


def _make_absolute(masks: Sequence[Sidecar]) -> list[Sidecar]:
    """Return `masks` with absolute paths, for cluster workers, and with their directory in the name."""
    return [
        Sidecar(mask.path.absolute(), f"{mask.path.absolute().parents[mask.name.count('/')].name}/{mask.name}")
        for mask in masks
    ]
