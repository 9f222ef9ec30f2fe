"""The command line: parsing and printing only."""

import atexit
import contextlib
import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from autoatria import api
from autoatria.allocator import reuse_freed_memory
from autoatria.errors import UserError, as_system_error
from autoatria.version import __version__
from autoatria.words import parse_words

app = typer.Typer(
    help="Segment the atria from 3D cardiac MRI. Paths are options; settings are key=value words.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# The API's functions take these by keyword too.
_PATHS = {
    "archive",
    "dataset",
    "mask",
    "masks",
    "model",
    "output",
    "picture",
    "predictions",
    "references",
    "scan",
    "scans",
    "stage",
    "work",
}

Words = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings.")]
_DATASETS = typer.Option(
    "-i", "--input", help="A dataset's folder or CSV table, or a YAML list of them. Repeat it to join."
)
Work = Annotated[Path, typer.Option("-w", "--work", help="The folder for the plan, cache and model.")]
Output = Annotated[Path, typer.Option("-o", "--output", help="The folder to write to.")]


def _settings(words: list[str] | None) -> Any:
    settings = parse_words(words or ())
    if named := settings.keys() & _PATHS:
        raise UserError("settings", f"'{min(named)}' is not a setting", "Give paths as options, which --help lists.")
    return settings


def _print_version(asked: bool) -> None:
    if asked:
        print(f"autoatria {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print it and exit.")] = False,
) -> None:
    pass


@app.command("plan_and_preprocess")
def plan_and_preprocess(
    words: Words = None, datasets: Annotated[list[Path] | None, _DATASETS] = None, work: Work = api.DEFAULT_WORK
) -> None:
    """Check, fingerprint, plan, split and cache a dataset.

    Settings: planner=NAME, labels=LA:420+421,RA:550, spacing=0.625,0.625,1.25, orientation=ASR, folds=5.
    """
    api.plan_and_preprocess(datasets or ".", work, **_settings(words))


@app.command()
def train(
    stage: Annotated[str, typer.Argument(metavar="cascade|locator|roi", help="Both stages, or one.")],
    words: Words = None,
    work: Work = api.DEFAULT_WORK,
) -> None:
    """Train, or resume training, and score.

    Settings: fold=0, fold=0,1 or fold=all; budget=30m or steps=5000; trainer=NAME; from=bundled; device=cpu;
    overwrite=true.
    """
    reuse_freed_memory()
    api.train(stage, work, **_settings(words))


@app.command()
def run(datasets: Annotated[list[Path], _DATASETS], words: Words = None, work: Work = api.DEFAULT_WORK) -> None:
    """Plan, train all folds and cross-validate.

    Takes the settings of plan_and_preprocess and of train.
    """
    reuse_freed_memory()
    api.run(datasets, work, **_settings(words))


@app.command()
def predict(
    scans: Annotated[Path, typer.Option("-i", "--input", help="A scan, or a folder of scans or DICOM.")],
    output: Output,
    words: Words = None,
    models: Annotated[
        list[Path] | None,
        typer.Option("-m", "--model", help="A work folder, an exported model or 'bundled'. Repeat it to merge."),
    ] = None,
) -> None:
    """Write masks, meshes, results.csv and report.html.

    Without -m, the model is ./autoatria_work if that exists, and otherwise the bundled model.

    Settings: labels=LA, tta=true, fold=0, volume=0, spacing=0.625,0.625,1.25, orientation=ASR, device=cpu,
    overwrite=true, edge=0.4, open=true, formats=vtp,carp,carto,ensite, frame=ras, fibrosis=true, patients=table.csv,
    uncertainty=true, dicom_seg=true, workers=4, slurm=true.
    """
    raise typer.Exit(api.predict(scans, output, models, **_settings(words)).exit_status)


@app.command()
def review(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A folder that predict or mesh wrote.")],
    words: Words = None,
) -> None:
    """Accept or reject cases in a browser.

    Settings: port=8000.
    """
    from autoatria.commands.review import ReviewSettings
    from autoatria.settings import checked

    api.review(output, port=checked(ReviewSettings, _settings(words)).port)


@app.command()
def evaluate(
    predictions: Annotated[Path, typer.Option("-i", "--input", help="A mask, or a folder of masks.")],
    references: Annotated[Path, typer.Option("-r", "--references", help="Masks of the same names, or a dataset.")],
    output: Output,
    words: Words = None,
) -> None:
    """Score masks against references.

    Settings: labels=LA, reference_labels=LA:420+421, spacing=0.625,0.625,1.25, orientation=ASR, missing=skip,
    overwrite=true, workers=4.
    """
    raise typer.Exit(api.evaluate(predictions, references, output, **_settings(words)).exit_status)


@app.command()
def mesh(
    masks: Annotated[Path, typer.Option("-i", "--input", help="A mask, or a folder of masks.")],
    output: Output,
    words: Words = None,
) -> None:
    """Write meshes and measures for existing masks.

    Settings: labels=LA:420+421,RA:550, spacing=0.625,0.625,1.25, orientation=ASR, overwrite=true,
    edge=0.4, open=true, formats=vtp,carp,carto,ensite, frame=ras, fibrosis=true, patients=table.csv, workers=4.
    """
    raise typer.Exit(api.mesh(masks, output, **_settings(words)).exit_status)


@app.command()
def export(
    archive: Annotated[Path, typer.Option("-o", "--output", help="The file to write, such as model.zip.")],
    words: Words = None,
    work: Work = api.DEFAULT_WORK,
) -> None:
    """Write the model as one portable file.

    Settings: fold=0, compact=true, format=onnx, overwrite=true.
    """
    api.export(work, archive, **_settings(words))


@app.command()
def view(
    mask: Annotated[Path, typer.Argument(help="A mask, or a folder of masks.")],
    words: Words = None,
    picture: Annotated[Path | None, typer.Option("-o", "--output", help="Write this PNG and open no window.")] = None,
    scan: Annotated[Path | None, typer.Option("-s", "--scan", help="The scan; found for you after predict.")] = None,
) -> None:
    """Show surfaces over the scan's slices.

    Settings: case=NAME, labels=LA:420+421,RA:550, fibrosis=true, fibrosis_rule=max, overwrite=true.
    """
    api.view(mask, picture, scan, **_settings(words))


@app.command()
def download(name: Annotated[str, typer.Argument(metavar="heart")], output: Output = Path()) -> None:
    """Fetch the public Decathlon Heart dataset."""
    api.download(name, output)


@app.command()
def demo(words: Words = None, output: Output = Path("autoatria_demo")) -> None:
    """Segment synthetic phantoms with the bundled model, then train one on them."""
    reuse_freed_memory()
    raise typer.Exit(api.demo(output, **_settings(words)).exit_status)


def main() -> None:
    # numpy's idle threads spin, on the cores that PyTorch's need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch makes many objects and no garbage; looking for some meanwhile takes a fifth of its time.
    gc.set_threshold(1_000_000)
    status: list[int] = []
    # Registered first, so it runs after every library's own tidying up.
    atexit.register(_leave_at_once, status)
    try:
        _run()
    except SystemExit as ending:
        status.append(int(ending.code or 0))
        raise


def _leave_at_once(status: list[int]) -> None:
    """End the process now, since taking torch and VTK apart object by object lasts longer than segmenting a scan."""
    if status:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status[0])


def _run() -> None:
    try:
        app()
    except UserError as error:
        _fail(error)
    except MemoryError:
        _fail("memory ran out. Close other programs, or crop the scans, then run the same command.")
    except OSError as error:
        _fail(as_system_error(error))


def _fail(message: object) -> None:
    from autoatria.console import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(2)
