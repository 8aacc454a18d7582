"""The figures of a study, as plain data."""

from typing import Any

import numpy as np

from discframe.analysis.choice import Choices
from discframe.analysis.risk import Risk, Thresholds
from discframe.analysis.scaling import Response
from discframe.analysis.validation import validate
from discframe.core.conflict import Conflict
from discframe.core.consistency import Consistency
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError, StoreError
from discframe.core.moments import Moments
from discframe.core.posterior import Posterior
from discframe.core.region import Region
from discframe.core.wave import Wave
from discframe.discrepancy.attribution import Attribution
from discframe.plot.discrepancy.assessed import attribution_in, experiment_in
from discframe.plot.drawing.style import interval
from discframe.plot.emulation.slices import best_match
from discframe.report.statespace_summary import evidence_summary, filtering_summary, paths_summary
from discframe.study.record import Study

Summary = dict[str, Any]

_LEAST_KEPT = 10  # a count whose error is a third of itself


def study_summary(study: Study) -> Summary:
    """Whatever a study holds, as for :func:`match_summary`, whose figures it includes."""
    perturbed, results = study.experiments.values(), study.results
    summary = {
        "seed": study.seed,
        "calls": len(study.runs) + results.get("unkept_calls", 0),
        "runs": len(study.runs),
        "failed_runs": study.runs.failed.sum(),
        "perturbed_runs": sum(map(len, perturbed)),
        "failed_perturbed_runs": sum(runs.failed.sum() for runs in perturbed),
        **(match_summary(study) if study.region.waves else {}),
        "discrepancy": _discrepancy(study) if study.experiments else None,
        "forecast": None if study.forecast is None else _forecast(study.forecast),
        "risk": (risk := results.get("risk")) and _risk(risk),
        "weighted_inputs": weighted_inputs(study),
        "attribution": (shares := attribution_in(study)) and _attribution(shares),
        "consistency": (check := results.get("consistency")) and _consistency(check),
        "news": (news := results.get("news")) and _consistency(news),
        "posterior": study.posterior and _posterior(study.posterior),
        "choices": (choices := results.get("choices")) and _choices(choices),
        "scaling": (response := results.get("scaling")) and _scaling(response),
        "evidence": (found := results.get("evidence")) and evidence_summary(found),
        "filtering": (found := results.get("filtering")) and filtering_summary(found),
        "paths": (found := results.get("paths")) and paths_summary(found),
        "steps": study.findings,
    }
    return dict(_plain(summary))


def _moments(moments: Moments) -> Summary:
    values = zip(moments.layout.labels, moments.means[0], moments.variances[0], strict=True)
    return {label: {"mean": mean, "sd": np.sqrt(variance)} for label, mean, variance in values}


def _forecast(forecast: Moments) -> Summary:
    found = zip(_moments(forecast).items(), *interval(forecast), strict=True)
    return {label: each | {"lower": lower, "upper": upper} for (label, each), lower, upper in found}


def weighted_inputs(study: Study) -> Summary | None:
    """The mean, sd and 95% interval of each input that varies, as the forecast weights them."""
    if study.forecast is None or "paths" in study.results:
        return None
    weights, found = study.forecast.weights, {}
    for name, each in zip(study.space, study.space.array(study.forecast.inputs).T, strict=True):
        if np.ptp(each):
            mean = weights @ each
            lower, upper = np.quantile(each, [0.025, 0.975], weights=weights, method="inverted_cdf")
            sd = np.sqrt(weights @ (each - mean) ** 2)
            found[name] = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
    return found


def _risk(found: Risk) -> Summary:
    figures = {"risk": found.chance, "risk_se": found.error, "unknown": found.unknown}
    return figures | _thresholds(found.thresholds)


def _thresholds(found: Thresholds) -> Summary:
    sides = zip(found.layout.labels, found.above, found.below, strict=True)
    values = {label: {"above": above, "below": below} for label, above, below in sides}
    return {"risk_that": str(found), "thresholds": values}


def _attribution(found: Attribution) -> Summary:
    return dict(zip(found.ranking.index, found.ranking, strict=True))


def _consistency(found: Consistency) -> Summary:
    return {name: getattr(found, name) for name in ("consistent", "p_value", "limit", "flagged")}


def _posterior(found: Posterior) -> Summary:
    inputs = found.summary.to_dict("index")
    return {"draws": len(found.input_array), "converged": found.converged, "inputs": inputs}


def _choices(found: Choices) -> Summary:
    table, names = found.to_dataset().to_dataframe(), list(found.options)
    inputs, figures = (
        part.to_dict("records") for part in (table[names], table.drop(columns=names))
    )
    options = [{"option": option, **each} for option, each in zip(inputs, figures, strict=True)]
    risk = _thresholds(found.thresholds) if found.thresholds else {}
    return {"best": found.best(), "options": options, **risk}


def _scaling(found: Response) -> list[Any]:
    return list(found.to_dataset().to_dataframe().reset_index().to_dict("records"))


def _discrepancy(study: Study) -> Summary:
    """What the perturbations did at the test point."""
    experiment = experiment_in(study)
    found = experiment.summary
    shifts = Moments.exact(experiment.layout, found.mean[:1]).plus(0, np.sqrt(found.variance[:1]))
    at = experiment.perturbed.space.columns(experiment.input_array[:1])
    return {"at": {name: values[0] for name, values in at.items()}, "internal": _moments(shifts)}


def match_summary(study: Study) -> Summary:
    """What a history match found, ready for strict JSON: a figure that is not finite is None."""
    region, runs = study.region, study.runs
    if not region.waves:
        raise InputError("This study has no waves to summarise: run a HistoryMatch.")
    needed, reason = _more_runs(study)
    summary = {
        **_volume(region),
        "rule": region.waves[-1].rule,
        "cutoff": region.waves[-1].cutoff,
        "volumes": {"guarded": _volume(region.under("guarded")), "standard": _standard(region)},
        "more_runs_needed": needed,
        "reason": reason,
        "runs": len(runs),
        "failed_runs": runs.failed.sum(),
        "retained_runs": _retained(study),
        "best_match": _best_match(study),
        "unreachable": study.results.get("unreachable", []),
        "conflict": region.conflict and _conflict(region.conflict),
        "waves": [_wave(study, number) for number in range(1, len(region.waves) + 1)],
    }
    return dict(_plain(summary))


def _best_match(study: Study) -> Summary | None:
    if not study.region.volume:
        return None
    try:
        point = best_match(study)
    except StoreError:  # as below
        return None
    return dict(zip(study.space, np.ravel(point), strict=True))


def _retained(study: Study) -> int | None:
    try:
        return len(study.retained())
    except StoreError:  # it was matched directly, and opened without its simulator
        return None


def _volume(region: Region) -> Summary:
    return {"volume": region.volume, "volume_se": region.volume_se}


def _standard(region: Region) -> Summary:
    """The standard rule keeps part of any region, so a count can often spare a second search."""
    if not any(isinstance(wave.predictor, FittedEmulator) for wave in region.waves):
        return _volume(region)  # the rules differ only over emulator error
    standard = region.under("standard")
    if standard is region or not region.volume:
        return _volume(region)
    kept = standard.contains(region.witnesses)
    if kept.sum() < _LEAST_KEPT:
        return _volume(standard)
    share = kept.mean()
    error = region.volume * np.sqrt(share * (1 - share) / len(kept))
    return {"volume": share * region.volume, "volume_se": np.hypot(share * region.volume_se, error)}


def _more_runs(study: Study) -> tuple[bool, str]:
    if not study.region.volume:
        return False, "No matching input was found, so there is nowhere to make them."
    if not isinstance(study.region.waves[-1].predictor, FittedEmulator):
        return False, "The simulator was used directly, so there is no emulator error."
    if study.results.get("settled"):
        return False, "Emulator error no longer matters: more runs would rule out little more."
    return True, (
        "Emulator error may still matter: runs inside the region would test or shrink it. Raise "
        "the last HistoryMatch's waves or budget or, if runs are made elsewhere, add a wave."
    )


def _conflict(conflict: Conflict) -> Summary:
    return {
        "targets": conflict.targets,
        "nearest": {str(name): values[0].item() for name, values in conflict.nearest.items()},
        "factor": conflict.factor,
        "extra_sd": conflict.extra_sd,
        "explanation": str(conflict),
    }


def _wave(study: Study, number: int) -> Summary:
    wave, new = study.region.waves[number - 1], study.runs.wave == number
    return {
        "wave": number,
        "runs": new.sum(),
        "failed_runs": study.runs.failed[new].sum(),
        "training_runs": len(wave.predictor.runs),
        "targets": len(wave.observations),
        "cutoff": wave.cutoff,
        "diagnostics": _diagnostics(wave),
    }


def _diagnostics(wave: Wave) -> Summary | None:
    if not isinstance(wave.predictor, FittedEmulator):
        return None
    found = validate(wave)
    table = found.diagnostics.to_dataset().to_dataframe()
    table = table.loc[~table.index.duplicated(), ["rmse", "relative_rmse", "within_2_sd"]]
    return {
        "within_2_sd": found.diagnostics.within(2),
        "within_3_sd": found.diagnostics.within(3),
        "acceptable_runs": found.acceptable.sum(),
        "wrongly_ruled_out": len(found.wrongly_ruled_out),
        "not_emulated": wave.predictor.failures,
        "outputs": table.to_dict("index"),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value.item() if isinstance(value, np.generic) else value
