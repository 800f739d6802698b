// Uploads files, and polls a job's page until the job ends. The server renders all markup.

const POLL_MS = 400;
const panel = document.querySelector("#job");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");

function showError(text) {
  const notice = Object.assign(document.createElement("p"), { className: "notice bad" });
  notice.textContent = text;
  panel.replaceChildren(notice);
}

function showPageError(page) {
  showError(page.querySelector("[role=alert]")?.textContent ?? "You are signed out. Reload the page.");
}

async function pollJob(url) {
  while (url) {
    const html = await fetch(url).then((response) => response.text(), () => null);
    if (html !== null) {
      const page = parseHtml(html);
      const newCard = page.querySelector("[data-state]");
      if (!newCard) return showPageError(page);
      updateCard(newCard);
      url = newCard.dataset.follow;
    }
    if (url) await sleep(POLL_MS);
  }
}

// While the state stays the same, only the progress changes, so that Cancel keeps the focus.
function updateCard(newCard) {
  const oldCard = panel.querySelector("[data-follow]");
  if (oldCard?.dataset.state !== newCard.dataset.state) return panel.replaceChildren(newCard);
  oldCard.querySelector("progress").value = newCard.querySelector("progress").value;
  const [stage, newStage] = [oldCard, newCard].map((card) => card.querySelector("[data-stage]"));
  if (stage.textContent !== newStage.textContent) stage.textContent = newStage.textContent;
}

function uploadFile(form, submitter) {
  const progressBar = form.querySelector("progress");
  const request = new XMLHttpRequest();
  request.open("POST", `${form.action}?${new URLSearchParams(new FormData(form, submitter))}`);
  request.setRequestHeader("X-CSRF-Token", form.dataset.csrf);
  request.upload.onprogress = (event) => (progressBar.value = event.loaded / (event.total || 1));
  request.send(form.querySelector("[type=file]").files[0]);
  progressBar.hidden = false;
  return new Promise((resolve) => (request.onloadend = resolve)).then(() => {
    progressBar.hidden = true;
    if (request.status === 202) return pollJob(request.getResponseHeader("Location"));
    if (request.status) return showPageError(parseHtml(request.responseText));
    showError("The upload was interrupted, so nothing was stored. Try again.");
  });
}

function prepareUpload(form) {
  const toggleOptions = () => {
    for (const options of form.querySelectorAll("[data-kind]")) {
      options.hidden = options.disabled = options.dataset.kind !== form.elements.kind.value;
    }
  };
  toggleOptions();
  form.addEventListener("change", toggleOptions);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const buttons = form.querySelectorAll("button");
    panel.replaceChildren();
    const upload = uploadFile(form, event.submitter);
    buttons.forEach((button) => (button.disabled = true));
    await upload;
    buttons.forEach((button) => (button.disabled = false));
    panel.scrollIntoView({ block: "nearest" });
  });
}

document.querySelectorAll("#upload").forEach(prepareUpload);
pollJob(document.querySelector("[data-follow]")?.dataset.follow);
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
