// The banner of an incident: what to do, and a line for each kind of run in it.

import { code, h } from "./dom.js";
import { count, isBlind, minute } from "./formatting.js";

export function banner(incident, summary, workload) {
  const [tone, title, text] = heading(incident, summary, workload);
  const harmed = ["lost", "stranded", "redone"].some((outcome) => incident.outcomes[outcome]);
  const durability = harmed && workload?.durability?.level !== "idempotent" && workload?.durability?.next_step;
  const fixes = summary.preventions.map((fix) => `To prevent this: ${fix}`);
  if (durability && !fixes.length) fixes.push(`Next step for this workload: ${durability}`);
  const items = lines(incident, summary).map((line) => h("li", {}, line));
  return h(
    "div",
    { class: `callout ${tone}` },
    h("strong", {}, title),
    text && [" ", text],
    items.length > 0 && h("ul", {}, items),
    fixes.map((fix) => h("p", {}, fix)),
  );
}

function heading({ outcomes, suspected, deaths }, summary, workload) {
  if (summary.unsafe || summary.unknown) return ["bad", "Check before running or resuming anything."];
  if (summary.repeated) return ["bad", "A side effect was repeated."];
  const open = summary.resubmit + summary.check;
  if (open) return ["warn", `${count(open, "run")} ${open === 1 ? "needs" : "need"} attention.`];
  if (suspected) return ["warn", "Harm is suspected, but not proven."];
  if (outcomes.redone) return ["warn", "Work was done twice."];
  if (outcomes.pending) return ["quiet", "Too early to say.", "This page updates by itself."];
  if (summary.taken_up || outcomes.delayed) return ["quiet", "Run nothing again."];
  if (outcomes.survived) return ["quiet", "No loss was seen."];
  if (outcomes.resumed) return ["good", "Nothing to do.", "Another process resumed every run."];
  if (workload && isBlind(workload))
    return ["warn", "This workload is blind, so a loss would not show.", workload.blind.fix];
  if (workload?.blind) return ["quiet", "This workload shows no work to track.", workload.blind.fix];
  if (!deaths) return ["quiet", "No process has died in this incident so far."];
  return ["quiet", "No run is known to have been harmed.", "No run in these processes has a verdict."];
}

function lines({ outcomes, suspected }, summary) {
  const line = (number, one, many, ...rest) =>
    number > 0 && [`${count(number, "run")} ${number === 1 ? one : many} `, rest, "."];
  const named = (tools) => tools.map((tool, index) => [index ? ", " : ": ", code(tool)]);
  const due = summary.due_at && ` by about ${minute(summary.due_at)} UTC`;
  return [
    line(summary.unsafe, "has", "have", "side effects that could be repeated", named(summary.unsafe_tools)),
    line(summary.unknown, "has", "have", "unknown side effects"),
    line(summary.repeated, "has", "have", "already repeated a side effect", named(summary.repeated_tools)),
    line(summary.resubmit, "is", "are", "safe to submit again"),
    line(summary.check, "needs", "need", "a decision: open the run for advice"),
    line(summary.taken_up, "has", "have", "been picked up since, and must not be submitted again"),
    line(outcomes.redone - summary.repeated, "was", "were", "begun again from the start"),
    line(suspected, "was", "were", "probably harmed: check before running anything again"),
    line(outcomes.delayed, "is", "are", "delayed, not lost: the broker will redeliver", due),
    line(outcomes.pending, "awaits", "await", "a verdict"),
    line(outcomes.survived, "is", "are", "known to another process, with no sign of progress"),
  ].filter(Boolean);
}
