// Renders the runs whose ids match a search.

import { ask, askRun } from "./api.js";
import { card, code, h, message, muted, route, runLink, table } from "./dom.js";
import { runView } from "./run.js";
import { exportLink, replayBadge, runTable } from "./verdicts.js";
import { capital, count, day, place, second } from "./formatting.js";

const MAX_LISTED = 200;
const QUOTED = /^[\s"'`“”‘’]+|[\s"'`“”‘’,;]+$/g;

export async function searchView({ search: typed, cursor, all }) {
  // Ids are pasted from JSON and from chat, but one may also have quotes of its own.
  const bare = typed.replace(QUOTED, "") || typed;
  const search = bare !== typed && (await askRun(typed))?.verdict ? typed : bare;
  const [exact, { runs, next }, { matches, total }] = await Promise.all([
    askRun(search),
    ask("runs", { search, order: "newest", limit: MAX_LISTED, cursor }),
    ask("matches", { search }),
  ]);
  const others = [...runs, ...matches].some((run) => run.id !== exact?.id);
  // A caller may once have asked for this very part of an id, and got a 404.
  const isRun = exact && (exact.state !== "unknown" || exact.verdict || exact.suspected_reason);
  if (exact && !all && !cursor && (isRun || !others)) {
    const link = h("a", { href: route({ search, all: 1 }) }, "Other runs match this search too");
    return [runView(exact), others && h("p", { class: "aside" }, link)];
  }
  if (!runs.length && !total) {
    const why = ". Finished runs are forgotten after an hour, and a hashed id must be given in full.";
    return message("No such run", "No remembered id contains ", code(search), why);
  }
  const found = [
    runs.length > 0 && count(runs.length, "verdict"),
    total > 0 && count(total, runs.length ? "other run" : "run"),
  ];
  const older =
    next && h("p", { class: "pager" }, h("a", { class: "button", href: route({ search, cursor: next }) }, "Next"));
  return [
    h("h1", {}, next || cursor ? "Runs" : found.filter(Boolean).join(" and "), " matching ", code(search)),
    runs.length > 0 &&
      card("Runs", exportLink({ search, order: "newest" }), runTable(runs, { withOccasion: true }), older),
    total > 0 &&
      card(
        "With no verdict",
        total > matches.length && muted(`The latest ${matches.length} of ${total}`),
        matchTable(matches),
      ),
  ];
}

function matchTable(matches) {
  const rows = matches.map((run) => [
    runLink(run),
    place(run),
    { open: "Running", seen: "Found" }[run.state] ?? capital(run.state),
    `${day(run.last_seen_at)} ${second(run.last_seen_at)}`,
    replayBadge(run),
  ]);
  return table("With no verdict", ["Run", "Workload", "State", "Last seen", "Run again?"], rows);
}
