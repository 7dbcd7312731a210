"""What a user waits for first: the help, and the demo with nothing compiled."""

import os
import tempfile

from benchmarks.timing import Row, command_time, median_time


def help_page():
    seconds, peak = command_time("--help")
    return Row("help", "nimiss --help", "", seconds, None, peak_gib=peak)


def first_demo():
    def run():
        with tempfile.TemporaryDirectory() as cache:
            os.environ["NUMBA_CACHE_DIR"] = cache
            return command_time("demo", repeats=1, warm=False)[1]

    seconds, peak = median_time(run, warm=False)
    return Row("demo", "nimiss demo, with its first compilation", "", seconds, None, peak_gib=peak)


CASES = {"help": help_page, "demo": first_demo}
