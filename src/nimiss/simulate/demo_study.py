"""A small invented study with planted effects and missing data of each kind, for the demo and the manual."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import expit

PEOPLE = 200
WAVES = 3
TASKS = ("rest", "nback", "faces")
REGIONS = ("superiorfrontal", "precentral", "insula", "precuneus", "fusiform", "cuneus")
FASTER_THINNING = ("lh_superiorfrontal", "rh_superiorfrontal", "lh_insula")
THINNING, EXTRA_THINNING = -0.02, -0.02  # mm a year: in everyone, and further in patients' FASTER_THINNING
CLUSTER_CENTRE = (-38.0, 18.0, 24.0)  # MNI mm
_VOXEL_MM, _GRID, _CORNER = 8.0, (21, 25, 20), (-80.0, -112.0, -64.0)
# Rough centres of each network's right half, in MNI mm.
_NETWORKS = {
    "visual": (22, -82, 4),
    "motor": (36, -22, 52),
    "salience": (38, 10, 4),
    "frontoparietal": (36, 34, 28),
    "default": (16, -52, 32),
}
_NODES_A_SIDE = 4


@dataclass(frozen=True)
class DemoStudy:
    tables: dict[str, pd.DataFrame]  # participants, visits, conditions, motion, nodes
    connectomes: dict[str, np.ndarray]  # edges, subject, task
    volumes: np.ndarray  # one for each row of visits
    mask: np.ndarray
    affine: np.ndarray


def generate_demo(seed: int) -> DemoStudy:
    rng = np.random.default_rng(seed)
    people, ability = _people(rng)
    visits = _visits(people, rng)
    nodes = _nodes(rng)
    connectomes, motion = _connectomes(people, ability, nodes, rng)
    affine = np.diag([_VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = _CORNER
    volumes, mask = _volumes(visits, rng)
    tables = {"participants": people, "visits": visits, "conditions": _conditions(visits, rng)}
    return DemoStudy(tables | {"motion": motion, "nodes": nodes}, connectomes, volumes, mask, affine)


def _people(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Half have a sibling in the study. Scores reflect one ability, and each has gaps."""
    family = rng.permutation(np.concatenate([np.arange(PEOPLE * 3 // 4), np.arange(PEOPLE // 4)]))
    ability = 0.5 * rng.standard_normal(PEOPLE)[family] + 0.87 * rng.standard_normal(PEOPLE)
    people = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:03}" for number in range(1, PEOPLE + 1)],
            "family": [f"fam-{number + 1:03}" for number in family],
            "site": rng.choice(["east", "north", "south", "west"], PEOPLE)[family],
            "group": rng.permutation(np.repeat(["control", "patient"], PEOPLE // 2)),
            "sex": rng.choice(["female", "male"], PEOPLE),
            "age": rng.uniform(10, 13, PEOPLE).round(2),
        }
    )
    gaps = {"iq": 0.2, "nih_reading": 0.05, "nih_vocabulary": 0.05, "nih_memory": 0.08, "nih_speed": 0.08}
    for name, share in gaps.items():
        loading = 0.95 if name == "iq" else 0.8
        score = 100 + 15 * (loading * ability + np.sqrt(1 - loading**2) * rng.standard_normal(PEOPLE))
        people[name] = np.where(rng.random(PEOPLE) < share, np.nan, score.round())
    return people, ability


def _visits(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The visits attended. People with a thinner frontal cortex at one wave tend to leave after it."""
    person = np.repeat(np.arange(PEOPLE), WAVES)
    visits = people.loc[person, ["participant_id", "family", "site", "group", "sex", "age"]].reset_index(drop=True)
    wave = np.tile(np.arange(WAVES), PEOPLE)
    years = (wave * 2 + (wave > 0) * rng.normal(0, 0.2, len(wave))).round(2)
    visits.insert(1, "wave", wave + 1)
    visits["age"] = (visits["age"] + years).round(2)
    visits["years"] = years
    visits["mean_fd"] = np.exp(rng.normal(-2.0 - 0.1 * wave, 0.45)).round(3)
    visits["image"] = "images/" + visits["participant_id"] + "_wave-" + visits["wave"].astype(str) + ".nii.gz"

    patient = (visits["group"] == "patient").to_numpy()
    family, site = (pd.factorize(visits[name])[0] for name in ("family", "site"))
    overall = rng.normal(0, 0.06, PEOPLE)[person] + rng.normal(0, 0.06, PEOPLE)[family] + rng.normal(0, 0.02, 4)[site]
    parcels = [f"{side}_{region}" for side in ("lh", "rh") for region in REGIONS]
    for name in parcels:
        level = rng.uniform(2.3, 3.0) + overall + rng.normal(0, 0.07, PEOPLE)[person]
        slope = THINNING + EXTRA_THINNING * patient * (name in FASTER_THINNING) + rng.normal(0, 0.02, PEOPLE)[person]
        visits[name] = (level + slope * (visits["age"] - 10) + rng.normal(0, 0.04, len(visits))).round(3)

    frontal = visits[FASTER_THINNING[0]].to_numpy().reshape(PEOPLE, WAVES)[:, :-1]
    leaves = rng.random(frontal.shape) < expit(-1.6 - (frontal - frontal.mean(axis=0)) / frontal.std())
    attends = np.column_stack([np.ones(PEOPLE, dtype=bool), np.logical_and.accumulate(~leaves, axis=1)])
    attends[:, 1] &= rng.random(PEOPLE) > 0.06
    visits[parcels[-2:]] = visits[parcels[-2:]].mask(rng.random((len(visits), 2)) < 0.04)
    return visits[attends.ravel()].reset_index(drop=True)


def _conditions(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Three rows a visit. Patients respond more to negative pictures."""
    names = ["neg", "neu", "pos"]
    rows = visits[["participant_id", "wave", "group", "age"]].merge(pd.DataFrame({"cond": names}), how="cross")
    person, condition = pd.factorize(rows["participant_id"])[0], pd.factorize(rows["cond"])[0]
    mean = np.array([0.5, 0.1, 0.3])[condition] + 0.25 * ((rows["group"] == "patient") & (rows["cond"] == "neg"))
    own = rng.normal(0, 0.2, PEOPLE)[person] + rng.normal(0, 0.15, (PEOPLE, len(names)))[person, condition]
    rows["amygdala"] = (mean + own - 0.02 * (rows["age"] - 13) + rng.normal(0, 0.25, len(rows))).round(3)
    return rows


def _volumes(visits: pd.DataFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Smooth noise in an ellipsoid, and one blob that rises with age in patients."""
    millimetres = np.moveaxis(np.indices(_GRID), 0, -1) * _VOXEL_MM + _CORNER
    mask = np.sum(((millimetres - (0, -18, 14)) / (66, 84, 60)) ** 2, axis=-1) <= 1
    blob = np.exp(-np.sum((millimetres - CLUSTER_CENTRE) ** 2, axis=-1) / (2 * 12.0**2))

    def smooth_noise(count: int) -> np.ndarray:
        noise = gaussian_filter(rng.standard_normal((count, *_GRID), dtype=np.float32), (0, 1, 1, 1), mode="wrap")
        return noise / noise.std()

    person = pd.factorize(visits["participant_id"])[0]
    rise = (0.4 * (visits["group"] == "patient") * (visits["age"] - 10)).to_numpy()
    volumes = 10 + smooth_noise(PEOPLE)[person] + smooth_noise(len(visits)) + rise[:, None, None, None] * blob
    return np.where(mask, volumes, 0).astype(np.float32), mask


def _nodes(rng: np.random.Generator) -> pd.DataFrame:
    rows = [
        (f"{side}_{network}_{number}", network, *np.round((centre + rng.uniform(-11, 11, 3)) * (sign, 1, 1)))
        for network, centre in _NETWORKS.items()
        for side, sign in (("L", -1), ("R", 1))
        for number in range(1, _NODES_A_SIDE + 1)
    ]
    return pd.DataFrame(rows, columns=["name", "network", "x", "y", "z"])


def _connectomes(
    people: pd.DataFrame, ability: np.ndarray, nodes: pd.DataFrame, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Ability shows in frontoparietal edges, and sex in visual ones. Restless people lack more scans."""
    first, second = (nodes["network"].to_numpy()[ends] for ends in np.triu_indices(len(nodes), 1))
    edge_count, scans = len(first), (PEOPLE, len(TASKS))

    def pattern(network: str) -> np.ndarray:
        return (
            ((first == network) | (second == network))
            * (rng.random(edge_count) < 0.3)
            * rng.choice([-1, 1], edge_count)
        )

    male = (people["sex"] == "male").to_numpy()
    own = 0.025 * np.outer(ability, pattern("frontoparietal")) + 0.045 * np.outer(male, pattern("visual"))
    own += rng.normal(0, 0.08, own.shape) + rng.normal(0, 0.02, (PEOPLE, 5)) @ rng.standard_normal((5, edge_count))
    usual = 0.1 + 0.4 * (first == second) + rng.normal(0, 0.08, (len(TASKS), edge_count))
    edges = (usual + own[:, None] + rng.normal(0, 0.09, (*scans, edge_count))).astype(np.float32)

    restlessness = rng.normal(0, 0.3, (PEOPLE, 1)) + rng.normal(0, 0.3, scans)
    absent = rng.random(scans) < expit(-1.0 + 1.5 * restlessness)
    absent[absent.all(axis=1), 0] = False
    edges[absent] = np.nan
    motion = people[["participant_id"]].merge(pd.DataFrame({"task": TASKS}), how="cross")
    motion["mean_fd"] = np.exp(restlessness.ravel() - 2.1).round(3)
    arrays = {"edges": edges, "subject": people["participant_id"].to_numpy(dtype=str), "task": np.array(TASKS)}
    return arrays, motion[~absent.ravel()]
