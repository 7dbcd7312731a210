"""One small study, and a writer for each way in which labs save it."""

from dataclasses import dataclass, replace

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.connectome import sym_matrix_to_vec
from scipy.io import savemat

from nimiss.options.connectomes import ConnectomeOptions
from nimiss.workflows.inputs.connectomes import load_connectomes
from nimiss.workflows.run import Run

TASKS = ("nback", "rest")


@dataclass
class Study:
    z: np.ndarray  # subjects × tasks × nodes × nodes
    subjects: list[str]
    nodes: list[str]
    table: pd.DataFrame

    @property
    def edges(self):
        return self.z[:, :, *np.triu_indices(len(self.nodes), 1)].astype(np.float32)

    def matrices(self, diagonal, gap=np.nan):
        values = np.where(np.isnan(self.z), gap, self.z)
        values[:, :, *np.diag_indices(len(self.nodes))] = diagonal
        return values

    def scans(self, diagonal, gap=np.nan):
        matrices = self.matrices(diagonal, gap)
        for person, task in np.argwhere(np.isfinite(self.edges).any(axis=2)):
            yield self.subjects[person], TASKS[task], matrices[person, task]


def make_study(people=30, nodes=12, seed=0):
    """With two missing scans, and missing nodes that include the first and the last."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=people)
    z = rng.normal(0.1, 0.15, (people, 2, nodes, nodes))
    z[:, :, :4, 4:8] += 0.3 * trait[:, None, None, None]
    z = (z + z.swapaxes(2, 3)).astype(np.float32).astype(float)
    z[1, 0] = z[4, 1] = np.nan
    for person, task, node in ((2, 0, 0), (3, 1, 5), (5, 0, nodes - 1)):
        z[person, task, node] = z[person, task, :, node] = np.nan
    subjects = [f"{number:02}" for number in range(1, people + 1)]
    table = pd.DataFrame({"participant_id": [f"sub-{subject}" for subject in subjects], "trait": trait})
    return Study(z, subjects, [f"Région {number}" for number in range(nodes)], table)


def load(source, people=None, loader=load_connectomes, **options):
    run = Run(ConnectomeOptions(jobs=1, **options))
    return loader(source, run.options, run, people=people), run


def save_mat73(path, **variables):
    """As MATLAB's save -v7.3: HDF5 behind a 512-byte header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, list):
                cells = [file.create_dataset(f"#refs#/{name}{at}", data=_chars(text)) for at, text in enumerate(value)]
                for cell in cells:
                    cell.attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=2)
                file.create_dataset(name, data=[[cell.ref] for cell in cells], dtype=h5py.ref_dtype)
            else:
                file.create_dataset(name, data=value.T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("cell" if isinstance(value, list) else "double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def _chars(text):
    return np.array([[ord(letter)] for letter in text], np.uint16)


def save_relmat(path, z, nodes):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(np.tanh(z), nodes, nodes).to_csv(path, sep="\t", na_rep="n/a", index_label="Node")


def save_pconn(path, z, nodes):
    path.parent.mkdir(parents=True, exist_ok=True)
    vertices = [nib.cifti2.BrainModelAxis.from_surface([at], len(nodes), "CortexLeft") for at in range(len(nodes))]
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(list(zip(nodes, vertices, strict=True)))
    nib.Cifti2Image(np.tanh(z), (parcels, parcels)).to_filename(path)


def npz(study, folder):
    np.savez(folder / "a.npz", edges=study.edges, subject=study.subjects, task=TASKS)
    return folder / "a.npz", {}


def npz_shuffled_doubles(study, folder):
    order = np.random.default_rng(0).permutation(len(study.subjects))
    edges = np.asfortranarray(study.edges[order, ::-1].astype(">f8"))
    np.savez_compressed(folder / "a.npz", edges=edges, subject=np.array(study.subjects, "S")[order], task=TASKS[::-1])
    return folder / "a.npz", {"tasks": TASKS}


def array(study, folder):
    return study.edges, {"tasks": TASKS}


def array_with_zeros(study, folder):
    return np.nan_to_num(study.edges), {"tasks": TASKS}


def npy_subjects_first(study, folder):
    np.save(folder / "a.npy", study.matrices(1))
    return folder / "a.npy", {"tasks": TASKS}


def npy_subjects_last(study, folder):
    np.save(folder / "a.npy", study.matrices(0, gap=0).transpose(2, 3, 0, 1).copy())
    return folder / "a.npy", {"tasks": TASKS}


def mat5(study, folder):
    savemat(folder / "a.mat", {"all_mats": study.matrices(np.inf).transpose(2, 3, 0, 1), "behav": np.ones((30, 2))})
    return folder / "a.mat", {"tasks": TASKS}


def mat5_with_labels(study, folder):
    labels = {"subject": np.array(study.subjects, object), "task": np.array(TASKS)}
    savemat(folder / "a.mat", {"z": study.matrices(0), "other": study.matrices(0) + 1, **labels}, do_compression=True)
    return folder / "a.mat", {"variable": "z"}


def mat73(study, folder):
    matrices = study.matrices(np.nan, gap=0).transpose(2, 3, 0, 1)
    save_mat73(folder / "a.mat", all_mats=matrices, subject=study.subjects, task=list(TASKS))
    return folder / "a.mat", {}


def bioimage_suite(study, folder):
    for subject, task, matrix in study.scans(0, gap=0):
        np.savetxt(folder / f"{subject}_{task}_matrix.txt", matrix, fmt="%.9g", delimiter="\t", newline="\t\n")
    return str(folder / "{subject}_{task}_matrix.txt"), {}


def pandas_csv(study, folder):
    for subject, task, matrix in study.scans(np.nan):
        (folder / subject).mkdir(exist_ok=True)
        pd.DataFrame(matrix).to_csv(folder / subject / f"{subject}.{task}.csv")
    return str(folder / "{subject}" / "{subject}.{task}.csv"), {}


def bare_csv(study, folder):
    for subject, task, matrix in study.scans(np.nan):
        pd.DataFrame(matrix).to_csv(folder / f"{subject}_{task}.csv", header=False, index=False)
    return str(folder / "{subject}_{task}.csv"), {}


def european_spreadsheet(study, folder):
    for subject, task, matrix in study.scans(np.nan):
        text = pd.DataFrame(matrix, study.nodes, study.nodes).to_csv(sep=";", decimal=",", lineterminator="\r\n")
        (folder / f"{subject}_{task}.csv").write_bytes(f"Konnektivität\r\n\r\n{text}\r\n".encode("cp1252"))
    return str(folder / "{subject}_{task}.csv"), {}


def manifest(study, folder):
    rows = [("sub-02", "nback", "")]
    for number, (subject, task, matrix) in enumerate(study.scans(np.inf)):
        name = f"{number}.{('txt', 'npy', 'mat')[number % 3]}"
        save = (np.savetxt, np.save, lambda path, values: savemat(path, {"m": values}))[number % 3]
        save(folder / name, matrix)
        rows.append((f"sub-{subject}", task, name))
    pd.DataFrame(rows[::-1], columns=["Subject", "Task", "File"]).to_csv(folder / "scans.csv", index=False)
    return folder / "scans.csv", {}


def _xcpd(study, folder, save, ending):
    for subject, task, matrix in study.scans(np.inf):
        stem = folder / f"sub-{subject}" / "func" / f"sub-{subject}_task-{task}"
        save(stem.with_name(f"{stem.name}_{ending}"), matrix, study.nodes)
    return folder, {}


def xcpd(study, folder):
    return _xcpd(study, folder, save_relmat, "space-MNI_seg-Gordon_stat-pearsoncorrelation_relmat.tsv")


def xcpd_older(study, folder):
    return _xcpd(study, folder, save_relmat, "space-MNI_atlas-Gordon_measure-pearsoncorrelation_conmat.tsv")


def xcpd_cifti(study, folder):
    return _xcpd(study, folder, save_pconn, "space-fsLR_seg-Gordon_den-91k_stat-pearsoncorrelation_boldmap.pconn.nii")


def xcpd_by_pattern(study, folder):
    xcpd(study, folder)
    return str(folder / "sub-{subject}" / "func" / "*_task-{task}_*_relmat.tsv"), {}


def conn(study, folder):
    targets = ["Grey Matter", *study.nodes[::-1]]
    for task in range(2):
        square = study.matrices(np.nan)[:, task, :, ::-1].transpose(1, 2, 0)
        variables = {"Z": np.concatenate([np.ones_like(square[:, :1]), square], axis=1)}
        path = folder / f"resultsROI_Condition00{task + 1}.mat"
        if task:
            save_mat73(path, **variables, names=study.nodes, names2=targets)
        else:
            savemat(path, variables | {"names": np.array(study.nodes, object), "names2": np.array(targets, object)})
    (folder / "_list_conditions.txt").write_text("Condition001 = nback\nCondition002 = rest\n")
    return folder, {}


def hcp_netmats(study, folder):
    for at, task in enumerate(TASKS):
        np.savetxt(folder / f"netmats_{task}.txt", study.matrices(0, gap=0)[::-1, at].reshape(len(study.z), -1))
    (folder / "subjectIDs.txt").write_text("\n".join(study.subjects[::-1]))
    return str(folder / "netmats_{task}.txt"), {"subject_ids": folder / "subjectIDs.txt"}


def nilearn_vectors(study, folder):
    return sym_matrix_to_vec(study.matrices(1), discard_diagonal=True), {"triangle": "lower", "tasks": TASKS}


def nilearn_raw_with_diagonal(study, folder):
    np.save(folder / "a.npy", sym_matrix_to_vec(replace(study, z=np.tanh(study.z)).matrices(1)))
    return folder / "a.npy", {"triangle": "lower", "tasks": TASKS, "fisher_z": True}


FORMS = [
    *(npz, npz_shuffled_doubles, array, array_with_zeros, npy_subjects_first, npy_subjects_last),
    *(mat5, mat5_with_labels, mat73, bioimage_suite, pandas_csv, bare_csv, european_spreadsheet, manifest),
    *(xcpd, xcpd_older, xcpd_cifti, xcpd_by_pattern, conn, hcp_netmats, nilearn_vectors, nilearn_raw_with_diagonal),
]
