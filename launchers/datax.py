#!/usr/bin/env python3
"""Stands in for DataX's launcher: takes its command line, and becomes datax-arrow.

Schedulers start this with Python 2.7 or 3, so it keeps to what both have. Since it ends in `exec`,
the process id that a scheduler holds is the job's own, and so are the signals and the exit status.
"""

import optparse
import os
import re
import shlex
import sys
import time

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
WRONG_ARGUMENTS = 255


def parser():
    # type: () -> optparse.OptionParser
    options = optparse.OptionParser(
        usage="%prog [options] JOB", description="JOB is a path or URL."
    )
    add = options.add_option
    add("-p", "--params", default="", help="variables, such as -Dday=20310102")
    add("-j", "--jvm", default="", help="JVM flags, of which -Xmx and -D count")
    add("--loglevel", default="info", help="warn and error leave out the progress")
    add("-r", "--reader", help="with -w, print a job to start from")
    add("-w", "--writer", help="with -r, print a job to start from")
    add("--jobid", help="has no effect")
    add("-m", "--mode", help="has no effect")
    add("-d", "--debug", action="store_true", help="has no effect")
    return options


def words(text):
    # type: (str) -> list[str]
    """DataX pastes the text into a shell command. This splits it alike, and expands nothing."""
    try:
        found = shlex.split(text)
    except ValueError:
        sys.exit("error: a quote in -p or -j is not closed")
    # datax-web sends -j and -p as one argument, which leaves them joined at this place.
    return [part for word in found for part in re.split(r"(?<=\S) -p(?=-D)", word, maxsplit=1)]


def for_posix(zone):
    # type: (str) -> str
    """Java's GMT+8 is east of Greenwich, and POSIX counts to the west."""
    offset = re.match(r"(?:GMT|UTC)([+-])(\d\d?):?(\d\d)?$", zone)
    if not offset:
        return zone
    sign, hours, minutes = offset.groups("00")
    return "JVM" + ("-" if sign == "+" else "+") + hours + ":" + minutes


def flags_for(jvm_flags):
    # type: (list[str]) -> list[str]
    """The flags of datax-arrow that mean the same. A time zone goes into the environment."""
    variables, memory = [], []  # type: tuple[list[str], list[str]]
    for flag in jvm_flags:
        heap = re.match(r"-Xmx(\d+)([kmgt]?)$", flag, re.IGNORECASE)
        name, _, value = flag[2:].partition("=")
        if heap:
            power = " kmgt".index(heap.group(2).lower() or " ")
            memory = ["--memory", str(int(heap.group(1)) * 1024**power)]
        elif flag.startswith("-D"):
            variables.append("-D" + name + "=" + value)
            if name == "user.timezone":
                os.environ["TZ"] = for_posix(value)
        elif not flag.startswith("-"):
            sys.exit(
                "error: a word of -p or -j has no dash; put a value with spaces in single quotes"
            )
    return memory + variables


def log_flags(job):
    # type: (str) -> list[str]
    """Logs where DataX does, if this user may write there."""
    now = time.time()
    folder = os.path.join(HOME, "log", time.strftime("%Y-%m-%d", time.localtime(now)))
    try:
        os.makedirs(folder)
    except OSError:
        if not os.access(folder, os.W_OK):
            return []
    ending = re.sub(r"[^A-Za-z0-9_-]", "_", job.split("?")[0][-20:])
    clock = time.strftime("%H_%M_%S", time.localtime(now)) + "." + str(int(now % 1 * 1000)).zfill(3)
    return ["--log-file", os.path.join(folder, ending + "-" + clock + ".log")]


def become(arguments):
    # type: (list[str]) -> None
    beside = os.path.join(HOME, "bin", "datax-arrow")
    program = beside if os.path.exists(beside) else "datax-arrow"
    os.environ.update(DATAX_HOME=HOME, DATAX_ARROW_SUMMARY="datax")
    # As in DataX, all goes to standard output. Some schedulers read standard error only at the end.
    os.dup2(1, 2)
    try:
        os.execvp(program, [program] + arguments)
    except OSError as error:
        cause = "error: cannot run " + program + ": " + str(error)
        sys.exit(cause + "\nhelp: run `datax-arrow home` on this folder again")


def main():
    # type: () -> None
    command_line = parser()
    options, jobs = command_line.parse_args()
    if options.reader and options.writer:
        become(["template", "--reader=" + options.reader, "--writer=" + options.writer])
    if len(jobs) != 1:
        command_line.print_help()
        sys.exit(WRONG_ARGUMENTS)
    flags = flags_for(words(options.jvm) + words(options.params)) + log_flags(jobs[0])
    if options.loglevel.lower() in ("warn", "error", "off"):
        flags.append("--quiet")
    become(["run"] + flags + ["--", jobs[0]])


if __name__ == "__main__":
    main()
