// The page's entry point: picks the view from the URL, fetches its data, and refreshes it every few seconds.

import { Failure, ask, askRun, download } from "./api.js";
import { auditView } from "./audit.js";
import { h, message, nodes, plain, route } from "./dom.js";
import { incidentList, incidentView } from "./incident.js";
import { runView } from "./run.js";
import { searchView } from "./search.js";
import { notices, watchingView } from "./watching.js";
import { count, isBlind, second } from "./formatting.js";

const REFRESH_MILLISECONDS = 5000;
const LOADING_MILLISECONDS = 300;
const MAX_LISTED = 100;

const main = document.querySelector("main");
const element = (id) => document.getElementById(id);
const scrolledTo = new Map(); // By entry of the browser's history.
let turn = 0;
let timer;
let shown; // The entry that `main` shows, its incident, and when its data came.

/** Gives the current entry of the browser's history a name of its own, which Back brings back with it. */
function entry() {
  if (!history.state) history.replaceState(String(Math.random()), "");
  return history.state;
}

/** Takes epoch seconds or milliseconds, or an ISO time, which is in UTC unless it says otherwise. */
function epoch(text) {
  if (!text) return undefined;
  if (Number(text) > 0) return Number(text) > 1e11 ? Number(text) / 1000 : Number(text);
  const iso = text.replace(/(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$/, "$1+$2"); // In a URL a bare "+" is read as a space.
  return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso) / 1000 || undefined;
}

/** Gives the content, and the incident that it is about. */
async function view(address, watched) {
  const { run, incident, outcome, namespace, workload, workload_kind } = address;
  const where = { namespace, workload, workload_kind };
  if (run) {
    const found = await askRun(run, where);
    return [found ? runView(found) : message("No such run", "Its evidence may have expired.")];
  }
  if (address.search) return [await searchView(address)];
  if (address.view === "audit") return [await auditView(where)];
  if (address.view === "watching") return [watchingView(watched, false)];

  const offset = Math.max(parseInt(address.offset) || 0, 0);
  const askIncident = (id) => ask(`incidents/${encodeURIComponent(id)}`, { outcome, offset });
  let found = incident && (await askIncident(incident));
  if (!found && (workload || !incident)) {
    const latest = await ask("incidents/latest", { ...where, at: epoch(address.at) });
    found = latest && (await askIncident(latest.id));
  }
  if (found) return [incidentView(found, { outcome, offset }, watched, main.clientWidth), found.incident.id];
  if (!incident && !workload) return [watchingView(watched, true)];
  const which = workload ? `None is known for ${[namespace, workload].filter(Boolean).join("/")}. ` : "";
  return [message("No such incident", `${which}This exporter keeps incidents for ${watched.retention_hours} hours.`)];
}

/** Leaves the page alone unless it differs, so that a refresh takes neither the focus nor a selection. */
function show(target, content) {
  const fresh = target.cloneNode(false);
  fresh.append(...nodes(content));
  if (fresh.isEqualNode(target)) return;
  const focused = target.contains(document.activeElement) && document.activeElement.getAttribute("href");
  target.replaceChildren(...fresh.childNodes);
  [...target.querySelectorAll("a")]
    .find((link) => link.getAttribute("href") === focused)
    ?.focus({ preventScroll: true });
}

const notify = (...texts) =>
  show(
    element("notices"),
    texts.map((text) => h("p", {}, text)),
  );

function showHeader({ workloads, leftOpen }) {
  const blind = workloads.filter(isBlind).length;
  show(element("watching"), [
    `Watching ${count(workloads.length, "workload")}`,
    blind > 0 && h("span", { class: "badge warn" }, `${blind} blind`),
    leftOpen.runs.length > 0 &&
      h("span", { class: "badge warn" }, `${leftOpen.runs.length}${leftOpen.next ? "+" : ""} left open`),
  ]);
}

function showView(content, incident) {
  const before = shown;
  shown = { entry: entry(), incident, at: Date.now() / 1000 };
  show(main, content);
  // A tab's title goes into the browser's history, so it never holds a run's id.
  document.title = incident ? plain(`${main.querySelector("h1").textContent} · restart-loss`) : "restart-loss";
  if (before?.entry === shown.entry) return;
  if (scrolledTo.has(shown.entry)) scrollTo(0, scrolledTo.get(shown.entry));
  else if (incident && incident === before?.incident) element("runs")?.scrollIntoView();
  else scrollTo(0, 0);
}

/** One run's advice must never stand under another's address. */
function showInstead(title, text) {
  shown = { incident: shown?.incident };
  document.title = "restart-loss";
  show(main, message(title, text));
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const isNew = () => mine === turn && shown?.entry !== entry();
  const loading = setTimeout(() => shown?.entry && isNew() && showInstead("Loading…"), LOADING_MILLISECONDS);
  try {
    const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const harmful = element("harmful").checked;
    const [workloads, leftOpen, incidents] = await Promise.all([
      ask("workloads"),
      ask("runs", { before_watching: true, outcome: ["stranded", "pending"], limit: MAX_LISTED }),
      ask("incidents", { harmful, order: "newest", limit: MAX_LISTED }),
    ]);
    const watched = { ...workloads, leftOpen };
    const [content, current] = await view(address, watched);
    if (mine !== turn) return;
    // The address names the incident from now on, so that the view stays and can be shared.
    if (current && (!address.incident || address.workload))
      history.replaceState(entry(), "", route({ incident: current }));
    showHeader(watched);
    notify(...notices(watched));
    show(element("incidents"), incidentList(incidents, current, harmful));
    showView(content, current);
  } catch (error) {
    if (mine !== turn) return;
    const failure = error instanceof Failure ? error : new Failure("This view could not be drawn", String(error));
    if (isNew()) showInstead(failure.title, "This view could not be loaded. The page keeps trying.");
    notify(failure.message + (shown?.at ? ` What is shown is from ${second(shown.at)} UTC.` : ""));
  } finally {
    clearTimeout(loading);
  }
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MILLISECONDS);
}

async function navigate() {
  const { search = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  element("search").value = search;
  main.focus({ preventScroll: true });
  await refresh();
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => shown?.entry === history.state && scrolledTo.set(shown.entry, scrollY));
addEventListener("hashchange", navigate);
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 200);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== element("search") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    element("search").focus();
    element("search").select();
  }
});
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  link.parentElement.querySelector(".failed")?.remove();
  download(link).catch((error) => {
    link.before(h("span", { class: "failed", role: "alert" }, `Not exported. ${error.title ?? error}.`));
  });
});
document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const search = element("search").value.trim();
  location.hash = search ? route({ search }) : "";
});
element("harmful").addEventListener("change", refresh);
element("skip").addEventListener("click", () => main.focus());
refresh();
