"""lineitem through the example plugins in Python: from Arrow files, by us, to Arrow files."""

from dataclasses import dataclass

from . import prepare, sql
from .base import call
from .bench import FLOOR, OUT, PRODUCT, Bench, Contender
from .build import REPOSITORY
from .jobs import Job
from .outputs import Files, compare
from .venvs import ENGINES


@dataclass
class ArrowFiles(Files):
    def check(self, log: str) -> None:
        query = f"SELECT {self.totals} FROM files"
        compare(
            call(*ENGINES.driver("arrow_query", folder=str(self.folder), query=query)),
            self.expected,
        )


def python_plugins(bench: Bench) -> None:
    folder, parquet = bench.data.folder / "arrow", str(prepare.parquet(bench.data))
    convert = ENGINES.driver("parquet_to_arrow", parquet=parquet, out=str(folder))
    prepare.once(bench.data, "arrow", lambda: call(*convert))
    files = sorted(folder.iterdir())
    bench.sources += files
    out = ArrowFiles(OUT, "parquet", prepare.totals(bench.data), sql.TOTALS)
    copies = (ENGINES.driver("arrow_copy", file=str(file), out=str(OUT)) for file in files)
    bench.add(FLOOR, out, *copies)
    job = Job(
        {"name": "featherreader", "parameter": {"path": f"{folder}/*"}},
        {"name": "featherwriter", "parameter": {"path": str(OUT)}},
    )
    env = {"DATAX_HOME": str(REPOSITORY / "examples"), "PATH": str(ENGINES.folder / "bin")}
    bench.contenders.append(Contender(PRODUCT, [bench.run_job(job)], out, env))


WORKLOADS = (python_plugins,)
