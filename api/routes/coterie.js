// Coterie's browser script: records views, and fills the elements that have data-coterie.
(() => {
  "use strict";
  const script = document.currentScript;
  const settings = script.dataset;
  if (!settings.site || !settings.key?.startsWith("cot_public_")) {
    console.error("Coterie: the script needs data-site, and a public key in data-key.");
    return;
  }

  const API = new URL(`v1/sites/${encodeURIComponent(settings.site)}/`, script.src);
  const STORAGE_KEY = `coterie:${API}`;
  const PARAMETERS = settings.parameters?.split(/[\s,]+/) ?? [];
  const PERSONAL_ROUTES = ["recommendations", "directory", "assignments"];
  const SESSION_MS = 30 * 60_000;
  const RETENTION_MS = 30 * 86_400_000;
  const TIMEOUT_MS = 10_000;
  const MAX_RECENT = 30;
  const MAX_ID_BYTES = 1024;
  // Values that the service treats as a missing user id.
  const PLACEHOLDERS = new Set([
    "undefined", "UNDEFINED", "null", "NULL", "(null)", "<null>", "\\N", "nil", "<nil>", "None", "none",
    "NaN", "nan", "NaT", "NA", "<NA>", "N/A", "n/a", "#N/A", "false", "False", "[object Object]", "-",
    "\"\"", "(none)", "(not set)", "00000000-0000-0000-0000-000000000000", ""
  ]);

  let hasConsent = !("consent" in settings) || settings.consent === "true";
  let token = settings.token || null;
  let currentItem = null; // The item on this page.
  let pendingItem = null; // The same item, until consent allows recording it.
  let memoryState = null; // The visitor state, if localStorage is unavailable.
  let retryAfterTime = 0;
  const latestRequests = new WeakMap();

  const mayTrack = () => hasConsent && !navigator.globalPrivacyControl;

  function tryOrNull(action) {
    try {
      return action();
    } catch {
      return null;
    }
  }

  // Visitor state

  function getTokenUser(jwt) {
    return tryOrNull(() => {
      const claims = atob(jwt.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
      const bytes = Uint8Array.from(claims, (character) => character.charCodeAt(0));
      const { sub } = JSON.parse(new TextDecoder().decode(bytes));
      return PLACEHOLDERS.has(String(sub).trim()) ? null : sub;
    });
  }

  function createRandomId() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  // Not cached, since other tabs also write the state.
  function loadState() {
    const stored = memoryState ?? tryOrNull(() => JSON.parse(localStorage.getItem(STORAGE_KEY)));
    const user = getTokenUser(token);
    const idleMs = Date.now() - stored?.time;
    // A guest's recent items survive sign-in. A user's are dropped when the user changes.
    const keepsRecent = idleMs < RETENTION_MS && (stored.user === null || stored.user === user);
    const activeSession = idleMs < SESSION_MS && stored.user === user && stored.session;
    const recent = keepsRecent && tryOrNull(() => stored.recent.filter((item) => isId(item.id)));
    return saveState({ user, session: activeSession || createRandomId(), recent: recent || [] });
  }

  function saveState(state) {
    state.time = Date.now();
    memoryState = state;
    tryOrNull(() => {
      localStorage.setItem(STORAGE_KEY, JSON.stringify(state));
      memoryState = null;
    });
    return state;
  }

  function eraseState() {
    memoryState = null;
    tryOrNull(() => localStorage.removeItem(STORAGE_KEY));
  }

  function getRecentItems() {
    if (mayTrack()) return loadState().recent;
    return currentItem ? [currentItem] : [];
  }

  function isId(id) {
    return typeof id === "string" && id !== "" && new Blob([id]).size <= MAX_ID_BYTES;
  }

  // Any other part of a URL may hold a credential or a tracking code.
  function getSafePath(url) {
    const allowed = [...new URLSearchParams(url.search)].filter(([name]) => PARAMETERS.includes(name));
    return url.pathname.replace(/;[^/]*/g, "") + (allowed.length ? `?${new URLSearchParams(allowed)}` : "");
  }

  // Requests

  // `buildRequest` returns the query and the body. A retry calls it again, with the new identity.
  async function callApi(route, buildRequest, mayRetry = true) {
    if (Date.now() < retryAfterTime) return null;
    try {
      const { query = [], body } = buildRequest();
      const sentToken = mayTrack() && token;
      const url = new URL(route, API);
      url.search = new URLSearchParams(query);
      const response = await fetch(url, {
        method: body ? "POST" : "GET",
        body: body && JSON.stringify(body),
        headers: {
          Authorization: `Bearer ${settings.key}`,
          ...(sentToken && { "Coterie-User-Token": sentToken }),
        },
        credentials: "omit",
        referrerPolicy: "no-referrer",
        keepalive: route === "events",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (response.ok) return await response.json();
      if (response.status === 429) {
        retryAfterTime = Date.now() + 1000 * (Number(response.headers.get("Retry-After")) || 60);
      }
      console.warn(`Coterie: ${(await response.json()).detail}`);
      if (mayRetry && response.status === 401 && sentToken) {
        if (token === sentToken) token = null;
        return callApi(route, buildRequest, false);
      }
      // The session has been merged into a user who is no longer signed in.
      if (mayRetry && response.status === 403 && route === "events" && mayTrack()) {
        saveState({ ...loadState(), session: createRandomId() });
        return callApi(route, buildRequest, false);
      }
    } catch (error) {
      console.warn(`Coterie: ${error}`);
    }
    return null;
  }

  async function track(event) {
    if (!mayTrack()) return null;
    return callApi("events", () => {
      const { user, session } = mayTrack() ? loadState() : {};
      // The device's clock may be wrong, so the service sets the time.
      return { body: { ...event, time: undefined, user, session } };
    });
  }

  function get(list, options = {}) {
    return callApi(encodeURIComponent(list), () => {
      if (PERSONAL_ROUTES.includes(list)) {
        const user = mayTrack() ? getTokenUser(token) : null;
        return { body: { user, items: getRecentItems().map((item) => item.id), ...options } };
      }
      const parameters = { ...(list === "related" && currentItem && { item: currentItem.id }), ...options };
      const encode = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
      const toPairs = ([name, values]) => [values ?? []].flat().map((value) => [name, encode(value)]);
      return { query: Object.entries(parameters).flatMap(toPairs) };
    });
  }

  // Rendering

  function createElement(tag, name, ...children) {
    const element = document.createElement(tag);
    element.className = `coterie-${name}`;
    element.append(...children.filter(Boolean));
    return element;
  }

  // Only the site's owner can give an item a URL, but anybody can post an id.
  function getItemUrl(item) {
    const url = tryOrNull(() => new URL(item.url || item.id, location.href));
    if (!["http:", "https:"].includes(url?.protocol)) return null;
    if (item.url) return url.href;
    const isLocal = /^\/(?!\/)/.test(item.id) && url.origin === location.origin;
    return isLocal ? location.origin + getSafePath(url) : null;
  }

  function renderItems(tag, items, getReason = () => null) {
    const entries = items.flatMap((item) => {
      const href = getItemUrl(item);
      if (!href && !item.title) return [];
      const title = createElement(href ? "a" : "span", "title", item.title || item.id);
      if (href) title.href = href;
      const reason = getReason(item);
      return createElement("li", "item", title, reason && " ", reason && createElement("small", "reason", reason));
    });
    return entries.length ? createElement(tag, "items", ...entries) : null;
  }

  function getSubtreeIds(topic) {
    return [...topic.items.map((item) => item.id), ...topic.children.flatMap(getSubtreeIds)];
  }

  function renderTopics(topics) {
    const entries = topics.map((topic) => {
      const label = createElement("span", "label", [...(topic.via ?? []), topic.label].join(" \u203a "));
      const descendantIds = new Set(topic.children.flatMap(getSubtreeIds));
      const ownItems = topic.items.filter((item) => !descendantIds.has(item.id));
      return createElement("li", "topic", label, renderItems("ul", ownItems), renderTopics(topic.children));
    });
    return entries.length ? createElement("ul", "topics", ...entries) : null;
  }

  function createReasonFormatter(labels) {
    const titles = new Map(getRecentItems().map((item) => [item.id, item.title]));
    return (item) => {
      const names = [...item.because.map((id) => titles.get(id)), ...(item.interests ?? [])];
      const causes = names.filter(Boolean).slice(0, 2).join(", ");
      if (causes) return `${labels.because ?? "Because of"} ${causes}`;
      if (["popularity", "trending", "fallback"].includes(item.source)) {
        return labels.popular ?? "Popular";
      }
      return labels.related ?? "Related to your visits";
    };
  }

  async function render(element, list = element?.dataset.coterie, options) {
    try {
      const { dataset } = element;
      const limit = dataset.limit && { [list === "directory" ? "max_topics" : "limit"]: +dataset.limit };
      const request = get(list, { ...limit, ...JSON.parse(dataset.options ?? "{}"), ...options });
      latestRequests.set(element, request);
      const result = await request;
      if (!result || latestRequests.get(element) !== request) return null;
      const content = result.topics
        ? renderTopics(result.topics)
        : renderItems("ol", result.items, list === "recommendations" ? createReasonFormatter(dataset) : undefined);
      if (content) element.replaceChildren(content);
      else clearElement(element);
      element.dispatchEvent(new CustomEvent("coterie:render", { bubbles: true, detail: result }));
      return result;
    } catch (error) {
      console.warn(`Coterie: ${error}`);
      return null;
    }
  }

  function clearElement(element) {
    element.querySelector(":scope > .coterie-items, :scope > .coterie-topics")?.remove();
  }

  const findElements = () => [...document.querySelectorAll("[data-coterie]")];
  const refresh = () => Promise.all(findElements().map((element) => render(element)));

  // One visitor's results must not remain for the next, even if the service is down.
  function resetElements() {
    findElements().forEach(clearElement);
    return refresh();
  }

  // Public API

  async function view(item = getSafePath(location), title = document.title) {
    const id = String(item ?? "");
    currentItem = isId(id) ? { id, title: String(title) } : null;
    pendingItem = mayTrack() ? null : currentItem;
    let recorded = null;
    if (currentItem && mayTrack()) {
      const state = loadState();
      const others = state.recent.filter((other) => other.id !== id);
      saveState({ ...state, recent: [...others, currentItem].slice(-MAX_RECENT) });
      recorded = track({ item: id });
    }
    await Promise.all([recorded, refresh()]);
  }

  async function consent(value) {
    hasConsent = value === true;
    if (!hasConsent) eraseState();
    await (hasConsent && pendingItem ? view(pendingItem.id, pendingItem.title) : resetElements());
  }

  async function setToken(value) {
    const previousUser = getTokenUser(token);
    token = value || null;
    if (mayTrack()) loadState();
    if (getTokenUser(token) !== previousUser) await resetElements();
  }

  async function forget() {
    eraseState();
    await resetElements();
  }

  const session = () => (mayTrack() ? loadState().session : null);

  function start() {
    if (document.prerendering) {
      document.addEventListener("prerenderingchange", start, { once: true });
    } else if (document.readyState === "loading") {
      document.addEventListener("DOMContentLoaded", start, { once: true });
    } else {
      if (navigator.globalPrivacyControl || settings.consent === "false") eraseState();
      if (mayTrack()) loadState();
      if (!currentItem) view(settings.item, settings.title);
    }
  }

  window.coterie = { view, track, get, render, refresh, setToken, consent, forget, session };
  addEventListener("pageshow", (event) => event.persisted && refresh());
  start();
})();
