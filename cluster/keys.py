"""New keys for mutual TLS, and the way by which each batch system takes them to a job unseen.

dask-jobqueue would write them to a shared folder, and never remove them.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Security

from svmstudy.errors import require
from svmstudy.paths import user_path

from .profile import Profile

# These show a job's script to its owner alone. HTCondor and OAR make it a command line, LSF copies
# it into the log, and SGE spools it where others can read.
PRIVATE_SCRIPTS = ("slurm", "pbs", "moab")
FILE = "svmstudy.pem"  # the key and its certificate, which is also the only authority
PLACE = "# The keys stand here in the script that is submitted."
UNPACK = """\
svmstudy_keys=$(mktemp) || exit
trap 'rm -f "$svmstudy_keys"' EXIT
trap exit TERM
cat >"$svmstudy_keys" <<'END'
{}END"""

Options = dict[str, Any]


@contextmanager
def with_new_keys(profile: Profile, options: Options, logs: Path) -> Iterator[Options]:
    """dask-jobqueue's `options`, which name a `job_cls`, with TLS added."""
    parent = _parent(profile, logs)
    with tempfile.TemporaryDirectory(prefix=".svmstudy-keys-", dir=parent) as folder:
        fresh, ours = Security.temporary(), Path(folder, FILE)
        ours.write_text(keys := fresh.tls_worker_key + fresh.tls_worker_cert)
        options, theirs = dict(options), str(ours)
        if profile.scheduler in PRIVATE_SCRIPTS:
            theirs = '"$svmstudy_keys"'
            options["job_script_prologue"] = [PLACE, *options["job_script_prologue"]]
        elif profile.scheduler == "htcondor":
            theirs = f'"$_CONDOR_SCRATCH_DIR"/{FILE}'
            given = options.get("job_extra_directives", {})
            directives = {name.lower(): value for name, value in given.items()}
            files = ",".join(filter(None, [directives.get("transfer_input_files"), str(ours)]))
            transfer = {"should_transfer_files": "YES", "transfer_input_files": files}
            options["job_extra_directives"] = {
                name: value for name, value in given.items() if name.lower() not in transfer
            } | transfer

        plain_job: Any = options["job_cls"]

        class Job(plain_job):  # type: ignore[misc]
            def __init__(self, *arguments: Any, **given: Any) -> None:
                super().__init__(*arguments, **given | {"security": _security(theirs)})

            @contextmanager
            def job_file(self) -> Iterator[str]:
                """dask-jobqueue logs `job_script`, and its own file is open to all."""
                with tempfile.NamedTemporaryFile(suffix=".sh", dir=folder) as file:
                    file.write(os.fsencode(self.job_script().replace(PLACE, UNPACK.format(keys))))
                    file.flush()
                    yield file.name

        yield options | {"security": _security(str(ours)), "job_cls": Job}


def _security(file: str) -> Security:
    roles, kinds = ("client", "scheduler", "worker"), ("cert", "key")
    files = {f"tls_{role}_{kind}": file for role in roles for kind in kinds}
    return Security(require_encryption=True, tls_ca_file=file, **files)


def _parent(profile: Profile, logs: Path) -> Path | None:
    """Where the driver keeps its copy. None is the machine's own temporary folder."""
    if profile.scheduler in PRIVATE_SCRIPTS:
        return None
    default = "~" if os.access(user_path("~"), os.W_OK) else logs
    parent = user_path(profile.options.get("shared_temp_directory", default)).resolve()
    # dask-jobqueue puts the path into the job script unquoted.
    require(
        shlex.quote(str(parent)) == str(parent) and os.access(parent, os.W_OK),
        f'{profile.source}: TLS keys cannot lie in "{parent}". Set shared_temp_directory '
        "to a folder with a plain name, which you can write and the batch system can read",
    )
    return parent
