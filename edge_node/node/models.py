"""The models of a run, each on its back end and with its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_node.errors import InputError
from edge_node.inference.classifier import Classifier
from edge_node.inference.model import Model
from edge_node.settings import Inference
from edge_node.survey.looks import Judge


@dataclass(frozen=True)
class Scorer:
    judge: Judge
    classifier: Classifier


def open_scorers(models: Sequence[Model], settings: Inference) -> list[Scorer]:
    if not models:
        raise InputError(
            "No model is named. Give `--model FOLDER`, or `models` under [inference]. `starter` is "
            "there to try the system, and has been validated on no field."
        )
    names = [model.card.name for model in models]
    if len(set(names)) < len(names):
        raise InputError(f"Two of the models {names} share a name. Change `name` in one card.json.")
    if unknown := sorted(settings.thresholds.keys() - set(names)):
        raise InputError(f"`thresholds` names {unknown}, and the models are {names}. Correct it.")
    scorers = []
    for model in models:
        card = model.card
        threshold = settings.thresholds.get(card.name, card.threshold)
        judge = Judge(card.name, card.symptoms, threshold, card.tile_m, card.symptom_m)
        scorers.append(Scorer(judge, Classifier(model, settings.backend)))
    return scorers


def backend_name(scorers: Sequence[Scorer]) -> str:
    return "+".join(sorted({scorer.classifier.backend.name for scorer in scorers}))
