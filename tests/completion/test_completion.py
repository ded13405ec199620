"""Evidence, probabilities, `complete`, `explain` and `update`, on a graph whose truth is known."""

import json

import chex
import numpy as np
import pytest
from helpers import FAST, fail_at_save, family_graph, weights

import kgjax
from kgjax.cli.launcher import launch
from kgjax.graph.evidence import network, reranker
from kgjax.graph.evidence.rules import Rules
from kgjax.graph.probability.assessment import Assessor
from kgjax.graph.probability.calibrator import Sizes, missing_shares, sigmoid, true_odds
from kgjax.graph.probability.completeness import estimate_completeness

SETTINGS = FAST | {"evidence": True, "calibrate": True, "epochs": 8}


def whole_truth(people=600):
    """Most of it follows by short paths, which an embedding of width 16 cannot hold."""
    rng, facts = np.random.default_rng(0), set()
    for person in range(people):
        firm, friend = rng.integers(60), rng.integers(people)
        facts |= {
            (f"p{person}", "works at", f"firm{firm}"),
            (f"firm{firm}", "based in", f"town{firm % 25}"),
        }
        facts |= {
            (f"p{person}", "lives in", f"town{(firm if rng.random() < 0.7 else friend) % 25}")
        }
        if friend != person:
            facts |= {(f"p{person}", "knows", f"p{friend}"), (f"p{friend}", "knows", f"p{person}")}
    return sorted(facts)


TRUTH = whole_truth()
KNOWN = [
    fact
    for fact, lot in zip(TRUTH, np.random.default_rng(1).random(len(TRUTH)), strict=True)
    if lot < 0.85
]
ROLES = "head", "relation", "tail"


def triples_of(table):
    return list(zip(*(table[role] for role in ROLES), strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("completion") / "run"
    kgjax.train(KNOWN, out=folder, **SETTINGS)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return kgjax.load(folder, devices=1)


def test_evidence_gains_and_the_embeddings_own_figures_stand_beside_it(model):
    found = model.evaluate()
    assert found == model.metrics["test"]
    assert found["mrr"] > found["embedding"]["mrr"] + 0.1
    assert model.evaluate(evidence=False)["mrr"] == found["embedding"]["mrr"]


def test_queries_that_are_rescored_in_many_threads_keep_their_order(model, monkeypatch):
    expected = model.ranks()
    monkeypatch.setattr("kgjax.graph.evidence.sources._IN_A_PART", 37)
    assert model.ranks() == expected


@pytest.mark.parametrize("filter", ["all", "none"])
def test_ranks_predictions_and_scores_agree_with_each_other(model, filter):
    entities = model.graph.entities.labels.to_pylist()
    for head, relation in (("p1", "knows"), ("p2", "lives in")):
        every = [(head, relation, tail) for tail in entities]
        scores = dict(
            zip(entities, model.score(every, probability=False)["tail_score"], strict=True)
        )
        new = [tail for tail in entities if (head, relation, tail) not in KNOWN]
        order = sorted((tail for tail in new if tail != head), key=lambda tail: -scores[tail])
        for top in (3, 150):
            found = model.predict(head, relation, top=top, probability=False)
            np.testing.assert_allclose(found["score"], [scores[t] for t in order[:top]], atol=1e-4)
        with_known = model.predict(head, relation, top=5, keep_known=True, probability=False)
        best = sorted((score for tail, score in scores.items() if tail != head), reverse=True)
        np.testing.assert_allclose(with_known["score"], best[:5], atol=1e-4)
        rivals = np.array([scores[tail] for tail in (new if filter == "all" else entities)])
        for tail in (order[0], order[40], order[300]):
            [rank] = model.ranks([(head, relation, tail)], side="tail", filter=filter)["rank"]
            assert rank == pytest.approx(np.sum(rivals > scores[tail]) + 1, abs=0.5)


def test_three_shards_give_the_same_answers(model, folder):
    ours, theirs = (m.predict("p1", "knows", top=5) for m in (model, kgjax.load(folder, devices=3)))
    assert ours["tail"] == theirs["tail"]
    np.testing.assert_allclose(ours["probability"], theirs["probability"], rtol=1e-2, atol=1e-5)


def test_changing_the_test_file_changes_no_learnt_parameter_or_rule():
    order = np.random.default_rng(2).permutation(len(KNOWN))
    valid, first, second, train = (
        [KNOWN[i] for i in part] for part in np.split(order, [250, 300, 400])
    )
    second += [(f"stranger{n}", "knows", "p1") for n in range(5)]
    ours, theirs = (
        kgjax.train(
            kgjax.load_graph(train, valid=valid, test=test),
            **SETTINGS,
        )
        for test in (first, second)
    )
    assert set(ours.assembly.made) >= {"rules", "ranker", "calibration"}
    # Test facts are known to be true, so they count towards the level of all probabilities.
    for run in (ours, theirs):
        del run.assembly.made["calibration"]["offsets"]
    fitted = [run.assembly.made.pop("calibration") for run in (ours, theirs)]
    chex.assert_trees_all_close(*fitted, rtol=1e-3, atol=1e-3)
    chex.assert_trees_all_equal(ours.assembly.made, theirs.assembly.made)
    learnt = ours.trained[:, ::2].max() + 1
    np.testing.assert_array_equal(*(weights(m).entities[:learnt] for m in (ours, theirs)))


def test_probabilities_worked_out_on_paper():
    # 1,000 known of 1,250 true: training lacks 450, of which valid has 2 / 9 and test as many.
    # A triple that is held out 1 time in 9 is then true 1 time in 2, or 5 in 14 if in no split.
    def chance(missing):
        return sigmoid(true_odds(np.log(5 / 4), np.array(0.2), Sizes(800, 100, 100), missing))

    assert chance(0.2) == pytest.approx(5 / 14)
    assert chance(0.05) < 5 / 14


def test_a_pair_whose_facts_go_missing_one_at_a_time_is_seldom_lost():
    found = missing_shares(0.9, np.array([np.nan, 0, 0.1, 0.5]))
    np.testing.assert_allclose(found, [0.1, 0.1, 0.01, 0.01])


def test_completeness_worked_out_on_paper():
    # Half of the sure triples were held out, so as many are missing: 200, beside 1,000 known.
    surest_first = np.r_[np.arange(400) % 2 == 0, np.zeros(400, bool)]
    found = estimate_completeness(surest_first, Sizes(800, 200, 0))
    assert found.value == pytest.approx(1000 / 1200, abs=1e-3)
    assert 0.77 < found.low < 0.8 < 0.86 < found.high < 0.89


def test_complete_proposes_new_facts_as_often_true_as_it_says(model):
    found = model.complete(top=600)
    proposed, chances = triples_of(found), np.array(found["probability"])
    assert len(set(proposed) - set(KNOWN)) == 600
    assert (np.diff(chances) <= 0).all()
    true = np.isin(list(map(str, proposed)), list(map(str, TRUTH)))
    for half in (slice(300), slice(300, None)):  # 200 validation triples leave this much noise
        assert chances[half].mean() == pytest.approx(true[half].mean(), abs=0.12)
    assert chances[:300].mean() > 2 * chances[300:].mean()
    # The best rule, for where people live, holds seven times in ten. All of its facts are found.
    homes = {
        (h, "lives in", town)
        for h, r, firm in KNOWN
        for f, _, town in KNOWN
        if (r, f) == ("works at", firm)
    }
    homes = {fact for fact in homes if not any(known[:2] == fact[:2] for known in KNOWN)}
    assert len(homes) > 50 and len(homes - set(proposed[:100])) <= 2
    assert chances[:50].mean() == pytest.approx(0.7, abs=0.08)
    kinds = {"knows": "pp", "works at": "pf", "lives in": "pt", "based in": "ft"}
    assert all(head[0] + tail[0] == kinds[relation] for head, relation, tail in proposed)
    np.testing.assert_allclose(model.score(found.to_arrow())["probability"], chances, atol=1e-3)
    assert model.score(KNOWN[:3])["probability"] == [1, 1, 1]


def test_an_absorbed_answer_still_counts_as_a_rival_after_the_refit_and_after_an_update(model):
    absorbed = np.concatenate([model.graph.valid, model.graph.test])
    triples = np.array([[head, 0, 0] for head in range(100)], np.int32)
    had_one = np.isin(triples[:, 0], absorbed[absorbed[:, 1] == 0, 0])
    plain, aware = (Assessor(model.assembly.predictor, *more)(triples) for more in ([], [absorbed]))
    assert 0 < had_one.sum() < 100
    assert ((aware[0].log_share < plain[0].log_share) == had_one).all()
    np.testing.assert_array_equal(model.assembly.learnt_since, absorbed)
    added = ("p1", "knows", "p599")
    updated = kgjax.update(kgjax.update(model, NEWCOMER), [added])
    assert triples_of(model.graph.labelled(updated.assembly.learnt_since).to_pydict())[-1] == added
    np.testing.assert_array_equal(updated.assembly.learnt_since[:-1], absorbed)


def test_complete_can_be_narrowed(model):
    assert model.complete(top=1000)[:30] == model.complete(top=30)
    assert 0 < len(model.complete(top=10**9, min_probability=0.4, relation="lives in")) < 200
    found = model.complete(relation="lives in", min_probability=0.3, top=999)
    assert set(found["relation"]) == {"lives in"}
    assert 0.3 <= min(found["probability"]) < 0.6
    assert all("town3" in fact for fact in triples_of(model.complete(20, candidates=["town3"])))
    assert (
        model.complete(9, completeness=0.99)["probability"][-1]
        < model.complete(9)["probability"][-1]
    )


def test_a_graph_too_small_to_calibrate_says_so(caplog):
    caplog.set_level("INFO", "kgjax")
    small = kgjax.train(family_graph(40), **SETTINGS)
    assert "too small to calibrate" in caplog.text
    assert small.complete(3).columns == [*ROLES, "score"]
    assert "probability" not in small.predict("p0", "kin").columns
    with pytest.raises(kgjax.UserError, match="not calibrated"):
        small.complete(min_probability=0.5)
    paths = small.explain("p0", "kin", "p8")["path"]  # its rules are mined on demand
    assert [["p8", "kin", "p0"]] in paths


def test_a_rare_relation_has_probabilities_unless_it_is_no_target():
    # It has no validation fact, where about four are to be expected.
    rare = [(f"p{n}", "admires", f"p{n + 1}") for n in range(36)]
    valid = KNOWN[::10]
    graph = kgjax.load_graph([f for f in KNOWN if f not in valid] + rare, valid=valid)
    chosen, asked = SETTINGS | {"evidence": False, "epochs": 1}, [("p0", "admires", "p2")]
    assert kgjax.train(graph, **chosen).score(asked)[0]["probability"] is not None
    aimed = kgjax.train(graph, target_relation=["knows", "lives in", "works at"], **chosen)
    assert aimed.score(asked)[0]["probability"] is None


def test_explain_gives_paths_of_known_facts_between_the_two_ends(model):
    head, relation, tail = triples_of(model.complete(1, relation="lives in"))[0]
    found = model.explain(head, relation, tail)
    assert [[fact[1] for fact in path] for path in found["path"]].count(
        ["works at", "based in"]
    ) == 1
    assert found["confidence"] == sorted(found["confidence"], reverse=True)
    for path in found["path"]:
        at = head
        assert len({label for fact in path for label in fact[::2]}) == len(path) + 1
        for fact in map(tuple, path):
            assert fact in KNOWN and at in fact[::2]
            at = fact[2] if at == fact[0] else fact[0]
        assert at == tail
    known = next(fact for fact in KNOWN if fact[1] == "knows" and fact[::-1] in KNOWN)
    paths = model.explain(*known)["path"]
    assert [list(known[::-1])] in paths and [list(known)] not in paths


def test_explain_falls_back_on_rules_with_constants():
    # Six born in Lyon speak French, two speak Basque, and nothing is known of Ann's language.
    facts = [(f"p{n}", "born in", "Lyon") for n in range(8)] + [("Ann", "born in", "Lyon")]
    facts += [(f"p{n}", "speaks", "French" if n < 6 else "Basque") for n in range(8)]
    model = kgjax.train(kgjax.load_graph(facts), **FAST | {"epochs": 1})
    model.assembly.made.update(rules=Rules(*np.zeros((5, 0), int))._asdict(), ranker={})
    [found] = model.explain("Ann", "speaks", "French")
    assert [fact[1:] for fact in found["path"]] == [["born in", "Lyon"]] * 2 + [
        ["speaks", "French"]
    ]
    assert found["path"][0][0] == "Ann" and tuple(found["path"][2]) in facts
    assert (found["support"], found["confidence"]) == (6, pytest.approx(6 / 18))
    assert not len(model.explain("Ann", "speaks", "Basque"))


NEWCOMER = [("a newcomer", "works at", "firm7"), ("a newcomer", "admires", "p5")]


def test_update_adds_labels_and_leaves_old_vectors_and_the_old_run_alone(model, folder, tmp_path):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    kgjax.update(model, NEWCOMER, out=tmp_path / "new")
    updated = kgjax.load(tmp_path / "new", devices=1)
    for kind in ("entity", "relation", "inverse_relation"):
        (labels, vectors), (new_labels, new_vectors) = (
            m.embeddings(kind) for m in (model, updated)
        )
        assert new_labels[:-1] == labels
        np.testing.assert_array_equal(new_vectors[:-1], vectors)
    assert updated.predict("a newcomer", "lives in")[0]["tail"] == "town7"
    assert updated.predict("p0", "admires")[0]["probability"] is None
    asked = {"relation": "based in", "tail": "town3", "top": 2, "keep_known": True}
    assert updated.predict(**asked)["head"] == model.predict(**asked)["head"]
    assert before == {path: path.read_bytes() for path in before}
    with pytest.raises(kgjax.UserError, match="already"):
        kgjax.update(updated, NEWCOMER)


def test_a_typed_run_of_one_relation_without_reciprocals_resumes_completes_and_updates(
    tmp_path, monkeypatch, caplog
):
    chosen = SETTINGS | {"typing": "prototype", "reciprocal": False, "epochs": 2}
    chosen |= {"target_relation": ["lives in", "works at"], "checkpoint_seconds": 999}
    fail_at_save(monkeypatch, 2, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        kgjax.train(KNOWN, out=tmp_path, **chosen)
    typed = kgjax.train(KNOWN, out=tmp_path, resume=True, **chosen)
    assert "ranker" in typed.assembly.made
    assert set(typed.complete(20)["relation"]) <= {"lives in", "works at"}
    assert "Left out 2 relations" in caplog.text
    assert typed.complete(5, relation="knows").columns == [*ROLES, "score"]
    updated = kgjax.update(typed, [("a newcomer", "knows", "p5")])
    assert updated.predict("p5", "knows")[0]["tail"] == "a newcomer"


def test_an_unfrozen_update_moves_old_vectors_a_little(model):
    old, new = (
        m.embeddings()[1][:600] for m in (model, kgjax.update(model, NEWCOMER, unfreeze=True))
    )
    assert 0 < np.linalg.norm(new - old) < 0.5 * np.linalg.norm(old)


def test_the_commands_and_completes_output_as_input(folder, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("kgjax.cli.launcher._show_notes", lambda level: None)

    def run(*line):
        assert launch([*line, f"--run={folder}", "--devices=1", "--json"]) == 0
        return list(map(json.loads, capfd.readouterr().out.splitlines()))

    run("complete", "--top=5", "--out=new.tsv")
    best = run("score", "--data=new.tsv")[0]
    assert best["probability"] > 0.5
    [row] = run("explain", "--top=1", *(f"--{role}={best[role]}" for role in ROLES))
    assert list(row) == ["path", "confidence", "support"]
    assert launch(["update", f"--run={folder}", "--data=new.tsv", "--out=more"]) == 2
    assert "--min_probability" in capfd.readouterr().err
    run("update", "--data=new.tsv", "--min_probability=0", "--out=more")
    assert len(kgjax.load("more").graph.facts) == len(KNOWN) + 5


def test_a_graph_runs_predicted_facts_fill_empty_attributes_by_probability(model):
    rng = np.random.default_rng(0)
    clicks = [(f"u{user}", f"p{item}") for user in range(30) for item in rng.integers(40, size=8)]
    catalogue = kgjax.rec.train(clicks, graph_run=model, model="content").log.catalogue
    attributes, values = catalogue.attributes.tocoo(), catalogue.values.to_pylist()
    items = catalogue.items.labels.to_pylist()
    found = {
        (items[row], *values[column].values()): weight
        for row, column, weight in zip(attributes.row, attributes.col, attributes.data, strict=True)
        if not values[column]["attribute"].endswith("(inverse)")
    }
    predicted = [fact for fact in found if fact not in KNOWN]
    assert len(predicted) > 5
    assert not {fact[:2] for fact in predicted} & {fact[:2] for fact in KNOWN}
    assert set(catalogue.descriptions.views) == {"embedding", "neighbourhood"}
    head, relation, tail = fact = next(fact for fact in predicted if fact[1] == "works at")
    [row] = model.predict(head, relation, candidates=[tail])
    assert found[fact] == pytest.approx(row["probability"], abs=1e-3)


def test_validation_facts_are_judged_out_of_fold_by_any_route():
    valid = KNOWN[::8]
    graph = kgjax.load_graph([fact for fact in KNOWN if fact not in valid], valid=valid)
    model = kgjax.train(graph, **SETTINGS)
    assert model.evaluate(valid)["mrr"] == model.metrics["valid"]["mrr"]
    # Spoiling the networks that were fitted on a fact must not change how it is judged.
    folds, before = network.fold_of(graph.valid), np.array(model.score(valid)["tail_score"])
    model.assembly.made["ranker"]["linear"][1:] += 1
    changed = np.array(model.score(valid)["tail_score"]) != before
    assert not changed[folds == 0].any() and changed[folds > 0].mean() > 0.5


def test_a_folds_network_never_sees_its_own_queries():
    rng = np.random.default_rng(0)
    queries = np.column_stack([np.arange(300), np.zeros(300, int), rng.integers(8, size=300)])
    features, base = rng.random((300, 8, 3), np.float32), np.zeros((300, 8), np.float32)

    def fitted(queries):
        examples = network.Examples(queries, features, base, queries[:, 2])
        return network.fit(examples, np.ones(features.shape[-1], bool), 1, seed=0)["linear"]

    other_answers = queries.copy()
    other_answers[network.fold_of(queries) == 0, 2] = 0
    assert (fitted(queries) == fitted(other_answers)).all(axis=1).tolist() == [True, False, False]


def test_complete_lists_the_same_facts_for_less_work_by_remembering_its_search(model, monkeypatch):
    asked, shortlists = [], reranker.shortlists

    def counting(embedding, sources, queries):
        asked.append(len(queries))
        return shortlists(embedding, sources, queries)

    def completed():
        asked.clear()
        rows = model.complete(top=10**5)
        return {(r["head"], r["relation"], r["tail"]): r["probability"] for r in rows}, sum(asked)

    monkeypatch.setattr(reranker, "shortlists", counting)
    remembered, less = completed()
    monkeypatch.setattr(reranker.Reranker, "remembering", lambda self, _: self)
    afresh, more = completed()
    assert remembered == pytest.approx(afresh, abs=1e-3)
    assert less < 0.8 * more
