"""Reading an MLflow store back, with MLflow's own client."""

import json

from mlflow import MlflowClient


def client_of(project):
    return MlflowClient(f"sqlite:///{project}/runs/mlflow.db")


def runs_in(client, experiment="test"):
    """The runs that the leaderboard's saved view shows."""
    found = client.get_experiment_by_name(experiment)
    view = json.loads(json.loads(found.tags["mlflow.sharedViewState.leaderboard"])["state"])
    return client.search_runs([found.experiment_id], view["searchFilter"])


def by_name(client, experiment="test"):
    """The same, by their names, which must differ."""
    runs = runs_in(client, experiment)
    named = {run.info.run_name: run for run in runs}
    assert len(named) == len(runs)
    return named
