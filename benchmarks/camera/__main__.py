"""python -m benchmarks.camera NAME..."""

import click

from benchmarks.camera import files, serving, watching, ways_in

main = click.Group(
    commands=[
        files.files,
        ways_in.ways_in,
        watching.videos,
        watching.passing,
        watching.cpu,
        watching.soak,
        serving.throughput,
        serving.overload,
    ],
    chain=True,
)

if __name__ == "__main__":
    main()
