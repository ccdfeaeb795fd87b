// Saves each leaderboard's view in the browser: once, and again whenever evalkit changes it.
(() => {
  // MLflow opens a run's page in its GenAI layout unless another was chosen.
  if (localStorage.getItem("mlflow.workflowType_v1") === null) {
    localStorage.setItem("mlflow.workflowType_v1", JSON.stringify("machine_learning"));
  }

  // On a first visit MLflow would open its assistant, which covers half of the scores.
  localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");

  // The request blocks, so that it ends before MLflow's own script reads the saved views.
  const request = new XMLHttpRequest();
  request.open("GET", "ajax-api/2.0/mlflow/experiments/search?max_results=1000", false);
  request.send();

  for (const experiment of JSON.parse(request.responseText).experiments ?? []) {
    const tag = experiment.tags?.find(({ key }) => key === "mlflow.sharedViewState.leaderboard");
    if (!tag) continue;
    // Another store may have had this address and this id.
    const version = `${experiment.creation_time} ${tag.value}`;
    const versionKey = `evalkit.view.${experiment.experiment_id}`;
    if (localStorage.getItem(versionKey) === version) continue;

    const ids = JSON.stringify([experiment.experiment_id]);
    const key = `MLflowLocalStorage-1.1-ExperimentPage-${ids}-ReactComponentState`;
    // A store from release 0.1 has the view itself in the tag, with no `state` around it.
    const view = JSON.parse(JSON.parse(tag.value).state ?? tag.value);
    const saved = JSON.parse(localStorage.getItem(key) ?? "{}");
    localStorage.setItem(key, JSON.stringify({ ...saved, ...view }));
    localStorage.setItem(versionKey, version);
  }
})();
