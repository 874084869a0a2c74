"""The command line: finds the modules in `entscene.commands` and turns failures into messages."""

import argparse
import gc
import io
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from entscene import commands
from entscene.commands._options import check_out
from entscene.features.errors import InputError

_ORDER = (
    *("demo", "run", "fit", "evaluate", "compare", "ablate"),
    *("simulate", "tracklets", "shots", "extract", "lsu", "reid"),
)
_EXTRA_OF_MODULE = {
    **dict.fromkeys(("av", "cv2", "flax", "huggingface_hub", "opentimelineio", "safetensors"), "video"),
    "onnx": "video",
    **dict.fromkeys(("ultralytics", "onnxruntime", "torch"), "objects"),
    "distributed": "cluster",
}


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slower than all the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"entscene {version('entscene')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="entscene",
        description="Find the shots, scenes, persons and recurring objects of a video.",
        epilog="Start with `entscene demo`. `entscene COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    found = {module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"}
    for name in [*(name for name in _ORDER if name in found), *sorted(found.difference(_ORDER))]:
        module = import_module(f"{commands.__name__}.{name}")
        description = (module.__doc__ or name).strip()
        subparser = subparsers.add_parser(name, help=description.splitlines()[0], description=description)
        module.add_arguments(subparser)
        subparser.set_defaults(_main=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing and tracing make millions of objects that last, and collecting would only rescan them.
    gc.set_threshold(50_000)
    try:
        parser = build_parser()
        args = parser.parse_args(argv)
        if args.command is None:
            parser.print_help(sys.stderr)
            return 2
        check_out(args)
        with _unwind_on_terminate():
            status = args._main(args) or 0
        sys.stdout.flush()
        return status
    except InputError as error:
        return _fail(str(error), 2)
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get(error.name or "")
        if extra is None:
            raise
        return _fail(f'this needs {error.name}; in the project\'s folder, run: pip install ".[{extra}]"', 2)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        cause = error.strerror or str(error)
        return _fail(f"{error.filename}: {cause}" if error.filename else cause, 1)
    except MemoryError:
        return _fail("out of memory; use fewer chains, fewer draws or a smaller input", 1)
    except KeyboardInterrupt:
        print("\nentscene: interrupted", file=sys.stderr)
        return 130


def _fail(message: str, status: int) -> int:
    print(f"entscene: error: {message}", file=sys.stderr)
    return status


@contextmanager
def _unwind_on_terminate() -> Iterator[None]:
    """Let `kill` and job schedulers end a run as Ctrl-C does, so that staged files are cleared away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
