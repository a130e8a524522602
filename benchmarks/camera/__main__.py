"""python -m benchmarks.camera NAME..."""

import click

from benchmarks.camera import serving, watching

main = click.Group(
    commands=[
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
