"""Classifiers that train and predict with NumPy alone, by scikit-learn's conventions."""

from bitlens.edge.learn.elm import ELM
from bitlens.edge.learn.estimator import NotFittedError
from bitlens.edge.learn.evolution import SaEELM
from bitlens.edge.learn.svc import SVC
from bitlens.edge.learn.swarm import ParticleSwarmSearch

__all__ = ["ELM", "SVC", "NotFittedError", "ParticleSwarmSearch", "SaEELM"]
