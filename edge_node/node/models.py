"""The models of a run, each on its back end and with its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from edge_node.errors import InputError
from edge_node.inference.classifier import Classifier
from edge_node.inference.model import load_model
from edge_node.settings import Inference
from edge_node.survey.looks import Judge
from edge_node.survey.tiles import Tiling
from edge_node.survey.view import View


@dataclass(frozen=True)
class Scorer:
    judge: Judge
    classifier: Classifier

    def tiling(self, view: View) -> Tiling:
        return Tiling(view, self.judge.tile_m, self.classifier.card.input_px)


class Shelf:
    """Every model that the settings name, opened at the start so that none fails in the field."""

    def __init__(self, settings: Inference, base: Path) -> None:
        if not settings.models:
            raise InputError(
                "No model is named. Give `--model FOLDER`, or `models` under [inference]. "
                "`starter` is there to try the system, and has been validated on no field."
            )
        self._settings = settings
        sets = [settings.models, *settings.varieties.values()]
        models = {name: load_model(name, base) for name in chain(*sets)}
        for names in ([models[name].card.name for name in each] for each in sets):
            if len(set(names)) < len(names):
                raise InputError(f"Two of the models {names} share a name. Change one card.json.")
        names = [model.card.name for model in models.values()]
        if unknown := sorted(settings.thresholds.keys() - set(names)):
            raise InputError(f"`thresholds` names {unknown}, and the models are {names}.")
        self._scorers = {}
        for name, model in models.items():
            card = model.card
            threshold = settings.thresholds.get(card.name, card.threshold)
            judge = Judge(card.name, card.symptoms, threshold, card.tile_m, card.symptom_m)
            self._scorers[name] = Scorer(judge, Classifier(model, settings.backend))

    def for_variety(self, variety: str) -> list[Scorer]:
        special = {name.casefold(): models for name, models in self._settings.varieties.items()}
        names = special.get(variety.strip().casefold()) or self._settings.models
        return [self._scorers[name] for name in names]


def backend_name(scorers: Sequence[Scorer]) -> str:
    return "+".join(sorted({scorer.classifier.backend.name for scorer in scorers}))
