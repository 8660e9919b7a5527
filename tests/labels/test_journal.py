"""Training on what a real service recorded."""

import subprocess
import sys

import polars as pl
import pytest

import askance
from askance.model.description import describe
from servers import Postgresql
from service.support import as_json, drained, needs, post, score_batch, serving

DECLINED_FROM = 100


@pytest.fixture(scope="module")
def told(future, disputes):
    return disputes.join(future, on="id", how="semi").with_columns(label=True)


@pytest.fixture(scope="module")
def service(tmp_path_factory, model, future, told):
    folder = tmp_path_factory.mktemp("service")
    policy = folder / "policy.toml"
    policy.write_text(
        f'[[rule]]\nname = "large"\nwhen = "amount > {DECLINED_FROM}"\noutcome = "decline"\n'
    )
    with serving(folder, model, policy=policy) as server:
        for rows in future.iter_slices(1000):
            score_batch(server, as_json(rows))
        drained(server)
        post(server, "/v1/labels", as_json(told))
        yield server


def test_the_journal_alone_is_enough_to_retrain(service, model, future, told, tmp_path):
    out, state = tmp_path / "next.askance", service.folder / "state"
    line = ["train", "--journal", state, "--detectors", "iforest", "--out", out]
    subprocess.run([sys.executable, "-m", "askance", *line], check=True, capture_output=True)
    retrained = askance.load(out)
    assert retrained.schema.names == model.schema.names
    assert retrained.provenance.frauds == len(told)
    assert describe(retrained)["method"] == "trees"
    declined = future.filter(pl.col("amount") > DECLINED_FROM).join(told, on="id", how="anti")
    assert f"{len(declined)} payments were declined" in " ".join(retrained.provenance.notes)
    assert retrained.population.rows <= len(future) - len(told) - len(declined)


def test_postgresql_gives_the_model_that_sqlite_does(tmp_path, model, future, told):
    needs("postgres")
    rows, scores = future.head(1500), []
    with Postgresql(tmp_path) as database:
        for at, journal in enumerate([database.new_database(), tmp_path / "journal.sqlite"]):
            with serving(tmp_path / str(at), model, journal=journal) as server:
                score_batch(server, as_json(rows))
                drained(server)
                post(server, "/v1/labels", as_json(told))
            until = str(rows["time"][1000])
            retrained = askance.train(journal=journal, until=until, detectors="iforest")
            assert retrained.provenance.frauds == rows.head(1000)["fraud"].sum() > 0
            assert "hun/ter" not in retrained.provenance.options
            scores.append(retrained.score(future.tail(200))["score"].to_list())
    assert scores[0] == scores[1]


def test_files_join_the_journal_and_count_once(service, past, future, disputes, roles):
    overlapping = pl.concat([past.tail(1000), future.head(500)])
    options = roles | {"labels": disputes, "vote": 2}
    joined = askance.train(overlapping, journal=service.folder / "state", **options)
    assert joined.provenance.frauds == past.tail(1000)["fraud"].sum() + future["fraud"].sum()
    assert joined.provenance.first_time < future["time"].dt.epoch("s").min()


@pytest.mark.parametrize("name", ["decisions.csv", "decisions.parquet"])
def test_an_export_scores_as_the_service_did(service, model, name):
    service.run("export", "--out", name)
    scored = model.score(service.folder / name).with_columns(pl.col("input_score").cast(float))
    assert scored["score"].to_list() == pytest.approx(scored["input_score"].to_list())


def test_a_model_trained_on_an_export_can_take_over(service, model, future):
    service.run("export", "--out", "all.csv")
    successor = askance.train(service.folder / "all.csv", label="label", vote=2)
    assert set(successor.schema.names) <= set(model.schema.names)
    assert successor.schema.id_columns == model.schema.id_columns
    assert [field.name for field in successor.schema.entities] == ["card", "terminal"]
    known = successor.decoder.batch([successor.decoder.row(future.row(-1, named=True))])
    assert all(map(successor.history.seed.get, known.tokens[0, :2]))


@pytest.mark.parametrize(
    ("options", "complaint"), [({"entity": "channel"}, "askance export"), ({"label": "x"}, "DATA")]
)
def test_what_a_journal_cannot_give_is_refused(service, options, complaint):
    with pytest.raises(askance.AskanceError, match=complaint):
        askance.train(journal=service.folder / "state", **options)


def test_labels_that_wait_in_the_journal_join_the_files(service, past, told):
    older = past.tail(3000)
    frauds = older.filter("fraud").select("id", label=True)
    post(service, "/v1/labels", as_json(frauds))
    joined = askance.train(older.drop("fraud"), journal=service.folder / "state", vote=2)
    post(service, "/v1/labels", as_json(frauds.with_columns(label=None)))
    assert joined.provenance.frauds == len(told) + len(frauds) > len(told)


def test_an_erased_entity_does_not_return_from_a_file(service, past):
    post(service, "/v1/entities/forget", {"entity": "card", "key": "c7"})
    joined = askance.train(past, journal=service.folder / "state", vote=2)
    token = joined.decoder.batch(
        [joined.decoder.row(past.filter(card="c7").row(0, named=True))]
    ).tokens[0, 0]
    assert not joined.history.seed.get(token)
    assert f"{len(past.filter(card='c7'))} rows are of entities" in " ".join(
        joined.provenance.notes
    )


def test_a_mistyped_journal_is_not_created(tmp_path):
    with pytest.raises(askance.AskanceError, match="no journal"):
        askance.train(journal=tmp_path / "absent.sqlite")
    assert not [*tmp_path.iterdir()]
