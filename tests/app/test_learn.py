import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import entscene
from entscene.cli import build_parser, main
from entscene.models.design import make_design
from entscene.models.entscene import prior
from entscene.models.sequences import MATURE_AGE

TRUE = {"kappa": 0.9, "gap_weight": 1.5, "duration_weight": 0.7, "context_weight": -0.8}


@pytest.fixture(scope="module")
def episode():
    rng, rows = np.random.default_rng(0), 6000
    gap, context = rng.exponential(1, rows) + 0.01, rng.normal(size=rows)
    margin = np.log(1 / 9) + 1.5 * np.log1p(gap) - 0.8 * context + rng.logistic(size=rows)
    scene, age = [0], 1
    for each in margin[1:]:
        new = each + 0.7 * np.log(min(age, MATURE_AGE) / MATURE_AGE) > 0
        scene.append(scene[-1] + new)
        age = 1 if new else age + 1
    start = np.cumsum(gap + 1)
    return pd.DataFrame(
        {"start": start, "end": start + 1, "entity": "a", "context_x": context, "part": scene}
    )


def test_the_command_recovers_the_weights_as_options_that_fit_takes(episode, tmp_path, capsys):
    episode.sample(frac=1, random_state=0).to_csv(tmp_path / "episode.csv", index=False)
    assert main(["learn", str(tmp_path / "episode.csv"), "--scene", "Part"]) == 0
    *table, _, options = capsys.readouterr().out.splitlines()
    settings = dict(build_parser().parse_args(["fit", "table.csv", *options.split()]).settings)
    fixed = make_design(episode, settings=settings).fixed
    for line in table[2:]:
        name, *_, low, high = line.split()
        # The interval is 3.3 standard errors wide.
        assert abs(fixed[name] - TRUE[name]) < float(high) - float(low) < 0.4
    assert settings.keys() == TRUE.keys()


def test_the_mode_is_that_of_a_logistic_regression_on_the_labelled_candidates(episode):
    table = episode[:300].assign(part=episode.part.mask(episode.index.isin(range(100, 200))))
    learnt = entscene.learn(table, "part", settings={"duration": False, "context": False, "gap_weight": 1.0})
    known = table.part.diff().notna()
    sign = np.where(table.part.diff() > 0, 1, -1)[known]
    offset = np.log1p(table.start - table.end.shift())[known]

    def loss(point):
        kappa = expit(point[0])
        log_prior = float(prior("kappa").log_prob(kappa)) + np.log(kappa * (1 - kappa))
        return -log_expit(sign * (offset - point[0])).sum() - log_prior

    expected = expit(minimize(loss, [2.0], method="Nelder-Mead").x[0])
    assert learnt.candidates == 198
    assert learnt.settings == pytest.approx(
        {"duration": False, "context": False, "gap_weight": 1.0, "kappa": expected}, abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no column 'scene'"),
        ({"scene": "entity"}, "never changes"),
        ({"scene": "part", "settings": TRUE}, "nothing is left"),
    ],
)
def test_bad_requests_are_explained(episode, options, message):
    with pytest.raises(entscene.InputError, match=message):
        entscene.learn(episode, **options)
