from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax._data.packing import pack_counts
from mmjax._data.pieces import pieces
from mmjax._data.views import Views
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")


@given(st.integers(0, 2**32 - 1), st.lists(st.sampled_from([0, 1, 16, 17, 400, 4096, 4500]), min_size=1, max_size=30))
def test_pieces_hold_each_document_once(seed, lengths):
    generator = np.random.default_rng(seed)
    dense = np.stack([generator.permutation(5000) < length for length in lengths]) * generator.integers(1, 9, 5000)
    found = np.zeros_like(dense, np.float32)
    for piece in (views.main for views in pieces(Views({"": pack_counts(sp.csr_array(dense), "sparse")}))):
        rows = np.take_along_axis(piece.document, piece.slot, 1)[..., None] + 0 * piece.words
        np.add.at(found, (rows, piece.words), piece.counts)
        assert piece.counts.shape[1] in (24, 256, 512)
    np.testing.assert_array_equal(found, dense)


@pytest.mark.parametrize("encoder", [None, "bert"])
def test_after_a_warm_up_no_batch_compiles_and_threads_agree(compiled, tmp_path, encoder):
    texts, labels = made.themed(120)
    corpus = mmjax.Corpus.from_texts(texts, labels, encoder=encoder and made.bert(tmp_path))
    mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus).save(tmp_path / "m")
    fitted = mmjax.load(tmp_path / "m")
    fitted.warm_up(texts[:1])
    compiled.clear()
    batches = [(texts * 12)[:size] for size in (1, 2, 5, 9, 40, 130, 1400)] + [[""], [" ".join(texts)]]
    wanted = [fitted.predict_proba(batch) for batch in batches]
    fitted.predict(texts, abstain=0.05)
    with ThreadPoolExecutor(6) as pool:
        for found, own in zip(pool.map(fitted.predict_proba, batches * 3), wanted * 3, strict=True):
            np.testing.assert_array_equal(found, own)
    np.testing.assert_allclose(wanted[6][:5], wanted[2], atol=2e-3)
    assert compiled == []
