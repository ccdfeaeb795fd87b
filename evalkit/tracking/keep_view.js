// Saves each leaderboard's view in the browser: once, and again whenever evalkit changes it.
(() => {
  // MLflow opens a run's page in its GenAI layout unless another was chosen.
  if (localStorage.getItem("mlflow.workflowType_v1") === null) {
    localStorage.setItem("mlflow.workflowType_v1", JSON.stringify("machine_learning"));
  }

  // On a first visit MLflow would open its assistant, which covers half of the scores.
  localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");

  const VIEW_KEY = /^MLflowLocalStorage-1\.1-ExperimentPage-\["(\d+)"\]-ReactComponentState$/;
  const getItem = Storage.prototype.getItem;

  function saveView(id, key) {
    // The request blocks, so that it ends before MLflow reads the saved view.
    const request = new XMLHttpRequest();
    request.open("GET", `ajax-api/2.0/mlflow/experiments/get?experiment_id=${id}`, false);
    request.send();
    const experiment = JSON.parse(request.responseText).experiment;
    const tag = experiment?.tags?.find(({ key }) => key === "mlflow.sharedViewState.leaderboard");
    if (!tag) return;
    // Another store may have had this address and this id.
    const version = `${experiment.creation_time} ${tag.value}`;
    const versionKey = `evalkit.view.${id}`;
    if (localStorage.getItem(versionKey) === version) return;

    // A store from release 0.1 has the view itself in the tag, with no `state` around it.
    const view = JSON.parse(JSON.parse(tag.value).state ?? tag.value);
    const saved = JSON.parse(getItem.call(localStorage, key) ?? "{}");
    localStorage.setItem(key, JSON.stringify({ ...saved, ...view }));
    localStorage.setItem(versionKey, version);
  }

  // An experiment may be logged after the page has loaded, so its view is fetched when it is opened.
  Storage.prototype.getItem = function (key) {
    const found = this === localStorage && VIEW_KEY.exec(key);
    if (found) {
      try {
        saveView(found[1], key);
      } catch (error) {
        console.warn("evalkit could not load the leaderboard's view", error);
      }
    }
    return getItem.call(this, key);
  };
})();
