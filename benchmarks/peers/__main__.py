"""Times given libraries and files on one of the benchmark's models, beside the peers. It builds nothing."""

import argparse
import sys
from pathlib import Path

from benchmarks import PROJECT
from benchmarks.peers.compare import ROUNDS, figures, peers, timed
from benchmarks.peers.models import NETWORKS
from benchmarks.peers.timing import Entrant
from opkiln import progress
from opkiln.commands.support import print_table
from opkiln.errors import OpkilnError
from opkiln.workshop import Workshop


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    endings = ("", "-fp16", "-int8")
    choices = [network + ending for network in NETWORKS for ending in endings]
    parser.add_argument("model", choices=choices, metavar="MODEL")
    parser.add_argument(
        "--time", nargs=2, action="append", default=[], metavar=("LIBRARY", "FILE"), help="may be repeated"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    given = parser.parse_args()
    if given.model.endswith("-fp16") and not given.no_peers:
        parser.error("no fp16 model is made for the peers; add --no-peers")
    entrants = {
        f"opkiln {number}": Entrant(Path(file).resolve(), Path(library), given.threads)
        for number, (library, file) in enumerate(given.time, 1)
    }
    with Workshop.open(PROJECT, reporter=progress.for_stderr()) as shop:
        if not given.no_peers:
            entrants |= peers(shop, given.model, given.threads)
        print_table(figures({given.model: timed(shop, given.model, entrants, given.rounds)}))


if __name__ == "__main__":
    try:
        main()
    except OpkilnError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
