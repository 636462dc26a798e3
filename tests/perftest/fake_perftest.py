#!/usr/bin/env python3
"""Prints the CSV of the perftest, or of the collectives benchmark, from FIGURES.

They give a case its one figure, a list with one for each of its runs, "hang", "crash" or "wrong".
A pattern such as "*" stands for the cases that they do not name, and the last that matches counts.
The blocks are the length of the program's name. Each job's cases and settings go to PROGRAM.jobs.
"""

import fnmatch
import json
import os
import sys
import time
from pathlib import Path

program = Path(sys.argv[0])
figures = json.loads(os.environ["FIGURES"])[program.name]
options = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
if "--exact" in options:
    cases = options["--exact"].split(",")
elif "--case" in options:
    cases = [case for case in figures if case in options["--case"].split(",")]
else:
    cases = [word for word in sys.argv[1:] if "/" in word and not word.startswith("/")]
if "--list" in sys.argv:
    print(*cases, sep="\n")
elif os.environ.get("WARPSHMEM_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "0":
    print("a line that the library printed")
    print("case,median_us,gb_per_s,check,library,pes,pes_on_gpu,gpu,mps,route,blocks", flush=True)
    with program.with_suffix(".jobs").open("a+") as record:
        record.seek(0)
        earlier = [case for job in record for case in json.loads(job)["cases"]]
        prefixes = ("NVSHMEM_", "WARPSHMEM_SIZE", "NCCL_", "TORCH_", "GLOO_")
        settings = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
        print(json.dumps({"cases": cases, **settings}), file=record)
    status = 0
    for case in cases:
        names = [name for name in figures if fnmatch.fnmatchcase(case, name)]
        figure, check = figures[case if case in figures else names[-1]], "ok"
        if isinstance(figure, list):
            figure = figure[earlier.count(case)]
        if figure == "hang":
            time.sleep(60)
        if figure == "crash":
            sys.exit("it crashed")
        if figure == "wrong":
            figure, check, status = 1, "WRONG", 1
        print(
            f"{case},{figure},{figure},{check},fake,2,2,GPU,50%,p2p,{len(program.name)}", flush=True
        )
    sys.exit(status)
