"""How a whole model reads a site's held-out pictures and rendered scenes, before and after."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.plates.labels import Label, LabelledImage
from bitlens.edge.plates.reader import PlateReader
from bitlens.edge.plates.scoring import Score
from bitlens.edge.plates.styles import Style
from bitlens.edge.sources.images import load_image
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import filled, random_colour, shapes
from bitlens.quant.synthesis.pasting import paste, place, seen_quad
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer

_RENDERED, _MOST_HELD_OUT = 200, 1000
LabelledScene = tuple[np.ndarray, list[Label]]


def rendered_scene(
    rng: Random, renderer: PlateRenderer, style: Style, text: str, backdrop: np.ndarray
) -> LabelledScene:
    """A plate 90 to 200 pixels wide, on a bumper, turned and tilted, through a fair camera."""
    width = camera.log_uniform(rng, 90, 200)
    quad = seen_quad(rng, width, width / style.layout.aspect, rng.gauss(0, 6), rng.uniform(0, 30))
    bumper = place(rng, quad * 1.8, backdrop.shape[1], backdrop.shape[0], [])
    if bumper is None:
        raise InputError("the backdrop is too small for a plate")
    scene, quad = backdrop.copy(), quad + (bumper - quad * 1.8)[0]
    paste(scene, filled(8, 8, random_colour(rng)), bumper)
    paste(scene, renderer.draw(rng, style, text), quad)
    scene = camera.blur(rng, camera.expose(rng, scene), rng.uniform(0, width / 150))
    return camera.process(rng, scene, severity=0.4), [Label(text, quad)]


def before_and_after(
    models: dict[str, str | Path], held_out: list[LabelledImage], renderer: PlateRenderer
) -> Iterator[str]:
    """A line for each of the two sets, with each model's share of whole plates right."""
    readers = {name: PlateReader(model) for name, model in models.items()}
    for title, scenes in (
        ("your held-out plates", _loaded(held_out[:_MOST_HELD_OUT])),
        ("rendered plates of every kind", _rendered(renderer)),
    ):
        scores = {name: Score() for name in readers}
        for image, labels in scenes:
            for name, reader in readers.items():
                scores[name].add(LabelledImage(Path(), labels), reader.read(image))
        figures = [
            f"{name} {x.accuracy:.1%} ({x.right} of {x.plates})"
            for name, x in scores.items()
            if x.plates
        ]
        yield f"{title}: {', '.join(figures) or 'none'}"


def _loaded(images: list[LabelledImage]) -> Iterator[LabelledScene]:
    for labelled in images:
        try:
            yield load_image(labelled.path), labelled.labels
        except InputError:
            continue  # it was reported when the training data was loaded


def _rendered(renderer: PlateRenderer) -> Iterator[LabelledScene]:
    rng = Random("exam")
    for _ in range(_RENDERED):
        style = renderer.random_style(rng)
        text = renderer.random_text(rng, style)
        yield rendered_scene(rng, renderer, style, text, shapes(rng, 640, 480))
