// Renders one run: the advice, the verdict and the evidence.

import { card, code, h, muted, route, runLink, table } from "./dom.js";
import { lessonView } from "./lessons.js";
import { outcomeBadge, replayBadge, tools } from "./verdicts.js";
import { capital, cause, count, day, place, second, workLost } from "./formatting.js";

const ACTIONS = {
  wait: ["quiet", "Wait."],
  resubmit: ["good", "Submit it again."],
  ask: ["bad", "A person has to decide."],
  none: ["quiet", "Nothing to do."],
};
const KINDS = {
  alive: "Found",
  not_found: "Not found",
  effect: "Side effect",
  ended: "Deleted or expired",
  unreadable: "A line was not read",
  requeued: "Put back in its queue",
  abandoned: "Given up by its framework",
  held: "Held by its broker",
  released: "No longer held by its broker",
  gap: "Gap in the log",
  death: "Its process died",
};

export function runView(run) {
  const [tone, title] = ACTIONS[run.advice.action];
  return [
    h("p", { class: "eyebrow" }, `Run in ${run.workload_kind} ${place(run)}`),
    h("h1", {}, code(run.id)),
    h("div", { class: `callout ${tone}` }, h("strong", {}, title), " ", run.advice.message),
    card(
      "Verdict",
      null,
      h(
        "dl",
        {},
        facts(run).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
      ),
    ),
    run.evidence.length > 0 &&
      card(
        "Evidence",
        muted(`${day(run.evidence[0].at)}, UTC`),
        table("Evidence", ["Time", "What", "Pod", "Source"], run.evidence.map(evidence)),
      ),
    run.history.length > 1 && card("How the verdict changed", null, history(run.history)),
    run.tree.length > 1 && card("Tree", null, branches(run, null)),
    run.lessons.length > 0 &&
      card(
        "How its log lines were recognised",
        null,
        run.lessons.map((lesson) => lessonView(lesson, run)),
      ),
  ];
}

const moment = (at) => `${day(at)} ${second(at)} UTC`;

const occasion = (death) => `${capital(cause(death.cause))}, ${moment(death.at)}`;

function facts(run) {
  const { verdict, death, advice } = run;
  const overdue = verdict?.outcome === "delayed" ? "If it is not back by" : "Since";
  const others = run.also_in.map((other) => h("div", {}, `${place(other)}: `, runLink(other, run.id)));
  return [
    ["Outcome", verdict ? [outcomeBadge(verdict), h("div", {}, verdict.reason)] : `None. Its state is ${run.state}.`],
    ["Suspected", run.suspected_reason],
    ["Death", death && [h("a", { href: route({ incident: death.id }) }, occasion(death)), " in ", code(death.pod)]],
    ["Run again?", verdict && replayBadge(verdict)],
    ["Side effects", verdict && tools(verdict)],
    ["Work lost", verdict && workLost(verdict.work_lost)],
    ["Due", verdict?.due_at && moment(verdict.due_at)],
    ["Overdue", verdict?.overdue_at && `${overdue} ${moment(verdict.overdue_at)}`],
    ["Prevention", verdict?.prevention],
    ["Input", advice.input_kept ? code(advice.input) : muted("No saved copy is known")],
    ["Also known to", others.length > 0 && others],
  ].filter(([, value]) => value);
}

function evidence(entry) {
  const until = ["alive", "not_found"].includes(entry.kind) ? "several times, last at" : "until";
  const about = [
    entry.cause && cause(entry.cause),
    entry.step !== null && entry.kind !== "step" && `at step ${entry.step}`,
    entry.tokens && count(entry.tokens, "token"),
    entry.idempotency_key && `key ${entry.idempotency_key}`,
    entry.scope === "session" && "in the process only",
    entry.until && `${until} ${second(entry.until)}`,
  ];
  const name = h(
    "span",
    { class: `event ${entry.kind}` },
    KINDS[entry.kind] ?? capital(entry.kind),
    entry.kind === "step" && [" ", entry.step],
  );
  return [
    second(entry.at),
    [name, entry.tool && [" ", code(entry.tool)], " ", muted(about.filter(Boolean).join(", "))],
    entry.pod && h("code", { class: "whole" }, entry.pod),
    muted(entry.source),
  ];
}

function history(verdicts) {
  const rows = verdicts.map((verdict) => [second(verdict.revised_at), outcomeBadge(verdict), verdict.reason]);
  return table("Earlier verdicts", ["Time", "Outcome", "Why"], rows);
}

function branches(run, parent) {
  const members = run.tree.filter((member) => member.parent === parent);
  const item = (member) =>
    h(
      "li",
      {},
      member.id === run.id ? code(member.id) : runLink(run, member.id),
      " ",
      muted([member.state, ...member.tools].join(", ")),
      branches(run, member.id),
    );
  return members.length > 0 && h("ul", { class: "tree" }, members.map(item));
}
