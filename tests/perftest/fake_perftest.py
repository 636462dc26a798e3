#!/usr/bin/env python3
"""Prints the perftest's CSV from FIGURES: case to its one figure, or to "hang" or "crash"."""

import json
import os
import sys
import time
from pathlib import Path

figures = json.loads(os.environ["FIGURES"])[Path(sys.argv[0]).name]
wanted = next(word for word in sys.argv if word.startswith("--case=")).removeprefix("--case=")
cases = [case for case in figures if case in wanted.split(",")]
if "--list" in sys.argv:
    print(*cases, sep="\n")
elif os.environ["WARPSHMEM_RANK"] == "0":
    print("a line that the library printed")
    print("case,median_us,gb_per_s,check,library,pes,pes_on_gpu,gpu,mps,route", flush=True)
    for case in cases:
        if figures[case] == "hang":
            time.sleep(60)
        if figures[case] == "crash":
            sys.exit("it crashed")
        print(f"{case},{figures[case]},{figures[case]},ok,fake,2,2,GPU,50%,p2p", flush=True)
