"""Runs a module whose source, with that of the others, is in the environment and not in files."""

import json
import os
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

SOURCES: dict[str, str] = json.loads(os.environ.pop("DATAX_ARROW_MODULES"))


class Embedded(MetaPathFinder, Loader):
    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in SOURCES else None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(SOURCES[module.__name__], f"{module.__name__}.py", "exec"), module.__dict__)


# A file in the job's folder must not pass for a module.
sys.path = [folder for folder in sys.path if folder]
sys.meta_path.insert(0, Embedded())
import_module(sys.argv[1]).main()
