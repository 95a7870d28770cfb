"""Builds and runs the peers. Nothing is written outside the cache directory."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FLINK = "2.3.0"
JARS = [f"flink-{part}-{FLINK}.jar" for part in ("dist", "cep", "connector-files")]
JVM = ["-XX:+UseParallelGC", "-Xms1g", "-Xmx1g"]
WORKERS = 2

Command = Sequence[object]


class Failure(Exception):
    pass


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def call(command: Command, **options: Any) -> "subprocess.CompletedProcess[bytes]":
    options.setdefault("stdout", subprocess.PIPE)
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, check=False, stderr=subprocess.PIPE, **options)
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from None
    if done.returncode:
        note(done.stderr.decode(errors="replace")[-4000:].rstrip())
        raise Failure(f"exit {done.returncode} from: {' '.join(words)}")
    return done


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def cache_directory(chosen: Path | None) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    places = (
        [chosen] if chosen else [home / "desilt-peers", Path(tempfile.gettempdir()) / f"desilt-peers-{os.getuid()}"]
    )
    for place in places:
        try:
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if place.stat().st_uid == os.getuid() and os.access(place, os.W_OK):
            return place.resolve()
    raise Failure(f"cannot write to {' or '.join(map(str, places))}; choose a directory with --cache")


class Tools:
    """The compiled peers. They are built again when a source file, the JVM or its options change."""

    def __init__(self, cache: Path, flink_lib: Path | None, scratch: Path) -> None:
        self.home = cache / "build"
        jars = [(flink_lib or self.install(cache)).resolve() / jar for jar in JARS]
        for jar in jars:
            if not jar.is_file():
                raise Failure(f"{jar} is missing")
        self.jars = os.pathsep.join(map(str, jars))
        self.scratch = scratch
        self.java_version = call(["java", "-version"]).stderr.decode().splitlines()[0]

        c_files, java_files = sorted(HERE.glob("c/*.c")), sorted(HERE.glob("java/*.java"))
        digest = hashlib.sha256(repr((self.java_version, JVM, self.jars)).encode())
        for source in c_files + java_files:
            digest.update(source.read_bytes())
        stamp = self.home / digest.hexdigest()
        if not stamp.exists():
            self.build(c_files, java_files)
            stamp.touch()

    @staticmethod
    def install(cache: Path) -> Path:
        target = cache / f"flink-{FLINK}"
        if not target.exists():
            note(f"installing Flink {FLINK} with pip")
            partial = cache / "flink-partial"
            remove(partial)
            call(
                [
                    sys.executable,
                    "-m",
                    "pip",
                    "install",
                    "--no-deps",
                    "--target",
                    partial,
                    f"apache-flink-libraries=={FLINK}",
                ]
            )
            partial.rename(target)
        return target / "pyflink" / "lib"

    def build(self, c_files: list[Path], java_files: list[Path]) -> None:
        note(f"building the peers in {self.home}")
        remove(self.home)
        self.home.mkdir()
        for source in c_files:
            call([os.environ.get("CC", "cc"), "-O2", "-ffp-contract=off", "-o", self.home / source.stem, source, "-lm"])
        call(["javac", "-proc:none", "-cp", self.jars, "-d", self.home / "classes", *java_files])
        call(["jar", "cf", self.home / "peers.jar", "-C", self.home / "classes", "."])
        # A short run of each job records a class-data archive, which shortens its start-up.
        for job, kind in (("CleanJob", "machinery"), ("SaleCep", "reads"), ("SaleByHand", "reads")):
            sample = self.generate(kind, 2000, 1)
            call([*self.java(job, "STREAMING", "ArchiveClassesAtExit"), job, sample, self.scratch / job])

    def generate(self, kind: str, size: int, seed: int) -> Path:
        path = self.scratch / f"{kind}-{size}-{seed}.csv"
        with path.open("wb") as out:
            call([self.home / "generate", kind, size, seed], stdout=out)
            os.fsync(out.fileno())  # so that no timed run shares the disk with this write
        return path

    def java(self, job: str, mode: str, archive: str = "SharedArchiveFile") -> list[str]:
        return [
            "java",
            *JVM,
            f"-XX:{archive}={self.home / job}.jsa",
            f"-Djava.io.tmpdir={self.scratch}",
            f"-Dflink.parallelism.default={WORKERS}",
            f"-Dflink.execution.runtime-mode={mode}",
            "-cp",
            f"{self.home / 'peers.jar'}{os.pathsep}{self.jars}",
        ]

    def measure(self, command: Command) -> dict[str, float]:
        figures = self.scratch / "measured"
        call([self.home / "measure", figures, *command], stdin=subprocess.DEVNULL)
        return dict(zip(("wall_s", "cpu_s", "peak_rss_mib"), map(float, figures.read_text().split())))
