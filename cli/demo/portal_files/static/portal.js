document.querySelector("#forget").addEventListener("click", () => {
  coterie.forget();
  location.assign(document.querySelector(".name").href);
});

document.querySelector("[data-coterie=directory]").addEventListener("coterie:render", (event) => {
  const [community] = event.detail.communities;
  let text = community ? `Your closest community: ${community.label}` : "From what you have read.";
  if (event.detail.fallback) text = "What is popular, until you have read something.";
  if (navigator.globalPrivacyControl) {
    text += " Your browser sends Global Privacy Control, so only the open article counts.";
  }
  document.querySelector("#match").textContent = text;
});
