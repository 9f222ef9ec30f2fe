"""The types of the API's keywords. `make keywords` writes this file from the settings' own definitions."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict


class RoiRuleKeywords(TypedDict, total=False):
    shape: Sequence[int] | str | None
    halvings: int
    fit: Literal["resample", "crop", "native", "resize"]
    max_voxels: int
    spacing: Sequence[float] | str | None
    thick_ratio: float
    margin: float
    margin_voxels: int
    centre: Literal["box", "barycentre"]


class LocatorRuleKeywords(TypedDict, total=False):
    shape: Sequence[int] | str | None
    halvings: int
    fit: Literal["resample", "crop", "native", "resize"]
    max_voxels: int
    voxels_across: float
    step: Sequence[float] | str | None


class CleanUpRuleKeywords(TypedDict, total=False):
    largest_component: bool | Literal["auto"]
    fill_holes: bool | Literal["auto"]
    opening_radius: int
    tolerance: float


class PlanKeywords(TypedDict, total=False):
    workers: int | None
    timeout: float | str | None
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    main: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    modality: Literal["auto", "mri", "ct"]
    clahe: bool
    z_score_over: Literal["crop", "scan"]
    mark_overlap: bool
    lge_offset: float
    painted_view: float
    folds: int
    seed: int
    roi: RoiRuleKeywords
    locator: LocatorRuleKeywords
    clean_up: CleanUpRuleKeywords
    overwrite: bool


class SlurmKeywords(TypedDict, total=False):
    enabled: bool
    partition: str | None
    account: str | None
    time: float | str
    gpus: int
    cpus: int
    memory_gb: int
    shards: int
    executor: Literal["slurm", "local"]


class MonitorRecipeKeywords(TypedDict, total=False):
    inner_split: float
    metric: Literal["dice", "loss"]
    halve_after: int | None
    stop_after: int | None


class LossWeightsKeywords(TypedDict, total=False):
    dice: float
    cross_entropy: float
    squared_dice: float
    weighted_cross_entropy: float
    contour: float
    limbs: float


class OptimiserRecipeKeywords(TypedDict, total=False):
    learning_rate: float
    beta2: float
    epsilon: float
    muon_rate: float
    weight_decay: float
    warm_up: float
    decay: float
    fixed_norms: float


class AugmentationKeywords(TypedDict, total=False):
    plain: float
    rotation: float
    scaling: float
    other_sizes: float
    elastic: float
    shift: float
    mirror: bool
    intensity: float
    other_scanners: float


class LookKeywords(TypedDict, total=False):
    inside: Sequence[float] | str
    wall: Sequence[float] | str
    wall_mm: Sequence[float] | str


class OwnLookKeywords(TypedDict, total=False):
    inside: Sequence[float] | str | None
    wall: Sequence[float] | str | None
    wall_mm: Sequence[float] | str | None


class OtherStyleKeywords(TypedDict, total=False):
    look: LookKeywords
    structures: Mapping[str, OwnLookKeywords]
    inset_mm: Sequence[float] | str
    patchy_walls: float
    patches: Sequence[float] | str
    septa: Sequence[float] | str
    fat: Sequence[float] | str
    fat_mm: Sequence[float] | str
    surroundings: Sequence[Sequence[float] | str] | Sequence[float] | str
    tones: Sequence[Sequence[float] | str] | Sequence[float] | str
    vessels: int
    texture: Sequence[float] | str
    blur_mm: Sequence[float] | str
    noise: Sequence[float] | str
    chance: float


class PaintingKeywords(TypedDict, total=False):
    look: LookKeywords
    structures: Mapping[str, OwnLookKeywords]
    inset_mm: Sequence[float] | str
    patchy_walls: float
    patches: Sequence[float] | str
    septa: Sequence[float] | str
    fat: Sequence[float] | str
    fat_mm: Sequence[float] | str
    surroundings: Sequence[Sequence[float] | str] | Sequence[float] | str
    tones: Sequence[Sequence[float] | str] | Sequence[float] | str
    vessels: int
    texture: Sequence[float] | str
    blur_mm: Sequence[float] | str
    noise: Sequence[float] | str
    share: float | None
    over_scans: float
    joined: Sequence[str] | str
    styles: Mapping[str, OtherStyleKeywords]


class StageRecipeKeywords(TypedDict, total=False):
    architecture: str
    width: int | None
    coarsen: float | None
    extra_convolutions: int
    dropout: bool
    batch_size: int | None
    epochs: int | None
    epoch_steps: int | None
    windows: float | None
    coarse_windows: float
    placement: Literal["reference", "locator"]
    tuning: Literal["deep", "shallow"]
    monitor: MonitorRecipeKeywords
    loss: LossWeightsKeywords
    loss_every: int
    optimiser: OptimiserRecipeKeywords
    augmentation: AugmentationKeywords
    painting: PaintingKeywords


class TrainKeywords(TypedDict, total=False):
    fold: Sequence[int | Literal["all"]] | int | Literal["all"] | str | None
    overwrite: bool
    budget: float | str | None
    steps: int | None
    locator_share: float
    seed: int
    from_: str | PathLike[str] | None
    device: Sequence[str] | str
    compile: Literal["auto"] | bool
    slurm: SlurmKeywords | bool
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    locator: StageRecipeKeywords
    roi: StageRecipeKeywords
    architecture: str
    width: int | None
    coarsen: float | None
    extra_convolutions: int
    dropout: bool
    batch_size: int | None
    epochs: int | None
    epoch_steps: int | None
    windows: float | None
    coarse_windows: float
    placement: Literal["reference", "locator"]
    tuning: Literal["deep", "shallow"]
    monitor: MonitorRecipeKeywords
    loss: LossWeightsKeywords
    loss_every: int
    optimiser: OptimiserRecipeKeywords
    augmentation: AugmentationKeywords
    painting: PaintingKeywords


class RoiRuleAndStageRecipeKeywords(TypedDict, total=False):
    shape: Sequence[int] | str | None
    halvings: int
    fit: Literal["resample", "crop", "native", "resize"]
    max_voxels: int
    spacing: Sequence[float] | str | None
    thick_ratio: float
    margin: float
    margin_voxels: int
    centre: Literal["box", "barycentre"]
    architecture: str
    width: int | None
    coarsen: float | None
    extra_convolutions: int
    dropout: bool
    batch_size: int | None
    epochs: int | None
    epoch_steps: int | None
    windows: float | None
    coarse_windows: float
    placement: Literal["reference", "locator"]
    tuning: Literal["deep", "shallow"]
    monitor: MonitorRecipeKeywords
    loss: LossWeightsKeywords
    loss_every: int
    optimiser: OptimiserRecipeKeywords
    augmentation: AugmentationKeywords
    painting: PaintingKeywords


class LocatorRuleAndStageRecipeKeywords(TypedDict, total=False):
    shape: Sequence[int] | str | None
    halvings: int
    fit: Literal["resample", "crop", "native", "resize"]
    max_voxels: int
    voxels_across: float
    step: Sequence[float] | str | None
    architecture: str
    width: int | None
    coarsen: float | None
    extra_convolutions: int
    dropout: bool
    batch_size: int | None
    epochs: int | None
    epoch_steps: int | None
    windows: float | None
    coarse_windows: float
    placement: Literal["reference", "locator"]
    tuning: Literal["deep", "shallow"]
    monitor: MonitorRecipeKeywords
    loss: LossWeightsKeywords
    loss_every: int
    optimiser: OptimiserRecipeKeywords
    augmentation: AugmentationKeywords
    painting: PaintingKeywords


class RunKeywords(TypedDict, total=False):
    workers: int | None
    timeout: float | str | None
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    main: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    modality: Literal["auto", "mri", "ct"]
    clahe: bool
    z_score_over: Literal["crop", "scan"]
    mark_overlap: bool
    lge_offset: float
    painted_view: float
    folds: int
    seed: int
    roi: RoiRuleAndStageRecipeKeywords
    locator: LocatorRuleAndStageRecipeKeywords
    clean_up: CleanUpRuleKeywords
    overwrite: bool
    fold: Sequence[int | Literal["all"]] | int | Literal["all"] | str | None
    budget: float | str | None
    steps: int | None
    locator_share: float
    from_: str | PathLike[str] | None
    device: Sequence[str] | str
    compile: Literal["auto"] | bool
    slurm: SlurmKeywords | bool
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    architecture: str
    width: int | None
    coarsen: float | None
    extra_convolutions: int
    dropout: bool
    batch_size: int | None
    epochs: int | None
    epoch_steps: int | None
    windows: float | None
    coarse_windows: float
    placement: Literal["reference", "locator"]
    tuning: Literal["deep", "shallow"]
    monitor: MonitorRecipeKeywords
    loss: LossWeightsKeywords
    loss_every: int
    optimiser: OptimiserRecipeKeywords
    augmentation: AugmentationKeywords
    painting: PaintingKeywords


class PredictKeywords(TypedDict, total=False):
    workers: int | None
    timeout: float | str | None
    formats: (
        Sequence[Literal["vtp", "vtk", "stl", "ply", "obj", "carp", "carto", "ensite"]]
        | Literal["vtp", "vtk", "stl", "ply", "obj", "carp", "carto", "ensite"]
        | str
    )
    patients: str | PathLike[str] | None
    patient: str | None
    overwrite: bool
    edge: float | None
    open: bool
    vein_length: float
    frame: Literal["lps", "ras"]
    fibrosis: Literal["force"] | bool
    fibrosis_rule: Literal["mean", "max"]
    fibrosis_thresholds: Sequence[float] | float | str
    fibrosis_deviations: Sequence[float] | float | str
    device: str
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    runtime: Literal["auto", "onnx", "torch"]
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    fold: Sequence[int | Literal["all"]] | int | Literal["all"] | str | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    tta: bool
    lge: Literal["auto"] | bool
    uncertainty: bool
    dicom_seg: bool
    slurm: SlurmKeywords | bool


class ModelKeywords(TypedDict, total=False):
    edge: float | None
    open: bool
    vein_length: float
    frame: Literal["lps", "ras"]
    fibrosis: Literal["force"] | bool
    fibrosis_rule: Literal["mean", "max"]
    fibrosis_thresholds: Sequence[float] | float | str
    fibrosis_deviations: Sequence[float] | float | str
    device: str
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    runtime: Literal["auto", "onnx", "torch"]
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    fold: Sequence[int | Literal["all"]] | int | Literal["all"] | str | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    tta: bool
    lge: Literal["auto"] | bool
    uncertainty: bool


class MeshKeywords(TypedDict, total=False):
    workers: int | None
    timeout: float | str | None
    formats: (
        Sequence[Literal["vtp", "vtk", "stl", "ply", "obj", "carp", "carto", "ensite"]]
        | Literal["vtp", "vtk", "stl", "ply", "obj", "carp", "carto", "ensite"]
        | str
    )
    patients: str | PathLike[str] | None
    patient: str | None
    overwrite: bool
    edge: float | None
    open: bool
    vein_length: float
    frame: Literal["lps", "ras"]
    fibrosis: Literal["force"] | bool
    fibrosis_rule: Literal["mean", "max"]
    fibrosis_thresholds: Sequence[float] | float | str
    fibrosis_deviations: Sequence[float] | float | str
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None


class MaskKeywords(TypedDict, total=False):
    edge: float | None
    open: bool
    vein_length: float
    frame: Literal["lps", "ras"]
    fibrosis: Literal["force"] | bool
    fibrosis_rule: Literal["mean", "max"]
    fibrosis_thresholds: Sequence[float] | float | str
    fibrosis_deviations: Sequence[float] | float | str
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None


class EvaluateKeywords(TypedDict, total=False):
    workers: int | None
    timeout: float | str | None
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    reference_labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    missing: Literal["fail", "miss", "skip"]
    overwrite: bool


class ExportKeywords(TypedDict, total=False):
    fold: Sequence[int | Literal["all"]] | int | Literal["all"] | str | None
    format: Literal["autoatria", "onnx"]
    compact: bool
    overwrite: bool


class ViewKeywords(TypedDict, total=False):
    spacing: Sequence[float] | str | None
    orientation: str | None
    volume: int | None
    labels: str | int | Sequence[str | int] | Mapping[str, int | str | Sequence[int | str]] | None
    case: str | None
    fibrosis: Literal["force"] | bool | None
    fibrosis_rule: Literal["mean", "max"]
    overwrite: bool
