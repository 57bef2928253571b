import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.metrics import structural_similarity

from engine.afm.states import ClusterSettings, cluster_frames, with_count
from engine.afm.states.paper import irec
from engine.afm.states.paper.spectral import affinity
from engine.afm.states.settings import NETWORKS, Network
from tests.afm.particles import OTHER_SIDE, SHAPES, planted

COARSE = {"shape": (15, 18), "pixel_nm": 0.7}


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setitem(NETWORKS, "small", Network((4, 8), 8, 3, pooled=False, learning_rate=3e-3, steps=(60, 60)))


def test_dsc_sorts_frames_of_any_shape_reports_its_loss_and_recounts_without_training():
    truth, curves = planted([70, 50, 40], **COARSE), []
    found = cluster_frames(
        truth.stack, ClusterSettings("dsc", aligned=True), progress=lambda *_, losses=(): curves.append(losses)
    )
    np.testing.assert_array_equal(found.state, truth.state)
    assert max(curves, key=len) == list(found.losses)
    assert found.losses[-1] < found.losses[0]
    assert with_count(found, 2).count == 2


def test_hdsc_finds_the_number_of_states():
    truth = planted([120, 100, 80, 70], noise=0.02)
    found = cluster_frames(truth.stack, ClusterSettings("hdsc", aligned=True))
    assert truth.agreement(found.state) == 1


def test_rec_with_the_papers_local_registration_follows_small_turns():
    truth = planted([50, 40], turn=10, shift=0.3)
    found = cluster_frames(truth.stack, ClusterSettings("rec", 2, registration="local"))
    assert truth.agreement(found.state) > 0.9
    assert np.median(truth.angle_errors(found.poses.angle_deg)) < 3


def test_irec_stops_adding_states_when_two_maps_are_alike():
    truth = planted([70, 50], turn=180, shift=0.4, **COARSE)
    found = cluster_frames(truth.stack, ClusterSettings("irec"))
    np.testing.assert_array_equal(found.state, truth.state)
    assert np.median(truth.angle_errors(found.poses.angle_deg)) < 3
    assert "With 3 states, two maps were alike" in found.notes[0]


def test_hierarchical_irec_parts_the_sides_and_then_their_states():
    truth = planted([60, 50, 45], [*SHAPES[:2], OTHER_SIDE[0]], turn=180, **COARSE)
    found = cluster_frames(truth.stack, ClusterSettings("hirec", 3))
    assert truth.agreement(found.state) == 1
    assert "told apart first: 2" in found.notes[0]


@pytest.mark.parametrize(
    ("step", "ending"),
    [
        (lambda reference: min(reference + 1, 2), "converged in round 3"),
        (lambda reference: (reference + 1) % 3, "began to cycle in round 3"),
        (lambda reference: reference + 1, "had not converged by round 10"),
    ],
)
def test_irec_ends_by_converging_cycling_or_running_out(monkeypatch, step, ending):
    class PaperSteps:
        def progress(self, *args):
            pass

    monkeypatch.setattr(irec, "first_references", lambda parts, count: [0])
    monkeypatch.setattr(irec, "rec", lambda parts, refs: irec.Clusters([np.arange(20) == refs[0]], [], [step(refs[0])]))
    assert irec.irec(PaperSteps(), 1).ending == ending


def test_the_sparse_affinity_is_the_dense_formula_between_neighbours():
    points = np.random.default_rng(0).normal(size=(80, 3))
    distance = cdist(points, points)
    scale = np.sort(distance)[:, 7]
    graph = affinity(points).toarray()
    assert ((graph > 0).sum(axis=1) >= 30).all()
    np.testing.assert_allclose(graph[graph > 0], np.exp(-(distance**2) / np.outer(scale, scale))[graph > 0], atol=1e-9)


def test_the_loss_is_scikit_images_ssim_and_the_papers_network_has_its_size():
    from engine.afm.states.paper.autoencoder import Autoencoder, ssim_loss

    wanted, rebuilt = planted([2], noise=0.02, wobble=0.4, shape=(24, 30)).stack.heights / 3
    whole, local = structural_similarity(wanted, rebuilt, data_range=1, use_sample_covariance=False, full=True)
    masked = local[3:-3, 3:-3][np.maximum(wanted, rebuilt)[3:-3, 3:-3] > 0.05].mean()
    assert float(ssim_loss(wanted[None], rebuilt[None])) == pytest.approx(1 - (whole + masked) / 2, abs=1e-3)
    network = Autoencoder((24, 30), 1.0, NETWORKS["paper"])
    assert network.model(wanted[None]).shape == (1, 24, 30)
    assert network.encode(wanted[None]).shape == (1, 256)
