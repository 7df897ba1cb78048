// Draws an incident's timeline: a lane for each process, runs as bars, and what happened to them as marks.

import { h, plain, svg } from "./dom.js";
import { TONES } from "./verdicts.js";
import { capital, cause, count, minute, second } from "./formatting.js";

const NARROW = 680; // Below this width the names go above their bars, so that both are in sight.
const AXIS_HEIGHT = 26;
const LANE_GAP = 6;
const LETTER_WIDTH = { run: 7, pod: 8 };
const OUTCOME_WIDTH = 80;
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

const MARKS = {
  checkpoint: ["Checkpoint", "M0-5.5 5.5 0 0 5.5-5.5 0Z"],
  effect: ["Side effect", "M0-6.5 6.5 5H-6.5Z"],
  not_found: ["Not found", "M-4.5-4.5 4.5 4.5M4.5-4.5-4.5 4.5"],
  finished: ["Finished", "M-4.5 0-1.5 3.5 5-4"],
  death: ["Death", "M0-7V7"],
};
// What each outcome means, and the tile of the pattern that tells its bars apart without colour.
const OUTCOMES = {
  lost: ["its work is gone", "M0 1H8M0 3H8M0 5H8M0 7H8M1 0V8M3 0V8M5 0V8M7 0V8"],
  stranded: ["nothing picked it up", "M0 8 8 0"],
  redone: ["work was done twice", "M4 0V8"],
  suspected: ["harm is not proven", "M0 8 8 0M0 0 8 8"],
  pending: ["too early to say", "M2 4H6"],
  delayed: ["its broker will deliver it again", "M2 1 6 4 2 7"],
  survived: ["its id is known, with no sign of progress", "M0 4H8"],
  resumed: ["another process continued it", "M0 0"],
};

export function timeline(data, width) {
  const narrow = width < NARROW;
  const layout = narrow
    ? { narrow, width, left: 12, names: width - 12, header: 58, row: 40 }
    : { narrow, width, left: 320, names: 308, header: 32, row: 26 };
  const margin = Math.max((data.until - data.from) * 0.05, 2);
  const from = data.from - margin;
  // Where there is room each death has its label on its right, so the time axis is extended until every label fits.
  const deaths = narrow ? [] : data.lanes.flatMap((one) => one.deaths);
  const ends = deaths.map((death) => from + (death.at - from) / (1 - labelWidth(death) / (width - layout.left)));
  const until = Math.max(data.until + margin, ...ends);
  const x = (time) =>
    layout.left + Math.min(Math.max((time - from) / (until - from), 0), 1) * (width - layout.left - 12);

  let top = AXIS_HEIGHT;
  const lanes = data.lanes.map((one) => {
    const header = narrow && !one.deaths.length ? 40 : layout.header;
    const height = header + one.runs.length * layout.row + (one.runs.length ? 8 : 0);
    const drawn = svg(
      "g",
      { class: "lane", transform: `translate(0 ${top})` },
      lane(one, x, { ...layout, header }, height),
    );
    top += height + LANE_GAP;
    return drawn;
  });
  const outcomes = Object.keys(OUTCOMES).filter((name) =>
    data.lanes.some((one) => one.runs.some((run) => run.outcome === name)),
  );
  const hasGaps = data.lanes.some((one) => one.gaps.length);
  const label = `${count(data.lanes.length, "process lane")}. The table of runs leads to the same events as text.`;
  const frame = { class: "timeline", width, height: top, role: "img", "aria-label": label };
  const drawing = svg("svg", frame, svg("defs", {}, outcomes.map(pattern)), axis(from, until, x, layout, top), lanes);
  return [h("div", { class: "scrolls" }, drawing), legend(outcomes, hasGaps)];
}

function pattern(outcome) {
  const tile = { id: `fill-${outcome}`, class: TONES[outcome], width: 8, height: 8, patternUnits: "userSpaceOnUse" };
  return svg("pattern", tile, svg("rect", { width: 8, height: 8 }), svg("path", { d: OUTCOMES[outcome][1] }));
}

const barStyle = (outcome) => ({ class: `bar ${TONES[outcome]}`, fill: `url(#fill-${outcome})` });

function axis(from, until, x, { width, left, narrow }, height) {
  const step = TICK_STEPS.find((one) => (until - from) / one <= (width - left) / (narrow ? 60 : 84)) ?? until - from;
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time < until; time += step) {
    if (x(time) < 64 || x(time) > width - 26) continue;
    ticks.push(
      svg("line", { class: "tick", x1: x(time), x2: x(time), y1: AXIS_HEIGHT - 6, y2: height - LANE_GAP }),
      svg("text", { class: "time", x: x(time), y: 12 }, step < 60 ? second(time) : minute(time)),
    );
  }
  return [svg("text", { class: "note", x: 12, y: 12 }, "UTC"), ticks];
}

function lane(process, x, layout, height) {
  const { width, names, header, row, narrow } = layout;
  const name = process.pod ? process.pod + (process.restarts ? ` #${process.restarts + 1}` : "") : "No recorded owner";
  const span = (kind, since, until, y, tall, title) =>
    svg("rect", { class: kind, x: x(since), width: x(until) - x(since), y, height: tall }, svg("title", {}, title));
  const [ceiling, lifeAt] = narrow ? [26, 30] : [0, 14.5];
  const middles = process.runs.map((_, index) => header + (index + 1) * row - 13);
  return [
    svg("rect", { class: "band", width, height, rx: 6 }),
    process.started_at !== null && span("life", process.started_at, process.ended_at ?? Infinity, lifeAt, 3, "Running"),
    process.gaps.map((gap) => span("gap", gap.from, gap.until, ceiling, height - ceiling, "A gap in the log")),
    process.deaths.map((death) =>
      span("terminating", death.began_at, death.at, ceiling, height - ceiling, "Terminating"),
    ),
    process.deaths.map((death) =>
      svg("path", { class: "mark death", d: `M${x(death.at)} ${ceiling + 1}V${height - 1}` }),
    ),
    process.runs.map((run, index) => bar(run, x, middles[index], layout)),
    label(name, process.container ? `${name}, container ${process.container}` : name, "pod", 12, 20, names),
    // The workers of one container can die too close together for a label each.
    process.deaths.slice(-1).map((death) => deathText(death, x(death.at), layout)),
  ];
}

function bar(run, x, y, { names, narrow }) {
  const [left, right] = [x(run.from), x(run.until)];
  const shape = { ...barStyle(run.outcome), x: left, width: Math.max(right - left, 3), y: y - 8, height: 16, rx: 4 };
  const [indent, baseline] = narrow ? [12, y - 13] : [24, y + 4];
  return [
    svg("text", { class: `outcome ${TONES[run.outcome]}`, x: indent, y: baseline }, capital(run.outcome)),
    label(run.id, run.id, "run", indent + OUTCOME_WIDTH, baseline, names),
    run.from !== null && svg("rect", shape, svg("title", {}, `${run.id}: ${run.outcome}`)),
    run.marks.map((one) => {
      const about = [MARKS[one.kind][0], one.tool, one.step !== null && `step ${one.step}`, second(one.at)];
      const kind = one.session_scope ? `${one.kind} in-process` : one.kind;
      const at = { class: `mark ${kind}`, d: MARKS[one.kind][1], transform: `translate(${x(one.at)} ${y})` };
      return svg("path", at, svg("title", {}, about.filter(Boolean).join(", ")));
    }),
  ];
}

const deathLabel = (death) => `${capital(cause(death.cause))} ${second(death.at)}`;

const labelWidth = (death) => deathLabel(death).length * 7.5 + 16;

function deathText(death, at, { narrow, width }) {
  const fitsRight = !narrow || at + labelWidth(death) <= width;
  const place = fitsRight ? { x: at + 8 } : { x: Math.max(at - 8, labelWidth(death)), "text-anchor": "end" };
  return svg("text", { class: "death-label", y: narrow ? 49 : 20, ...place }, deathLabel(death));
}

/** Pod names and ids differ at their ends, so a long one is shortened in the middle. */
function label(text, title, kind, x, y, right) {
  const letters = [...plain(text)];
  const room = Math.floor((right - x) / LETTER_WIDTH[kind]);
  const head = Math.floor(room * 0.4);
  const short =
    letters.length > room ? `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - room).join("")}` : text;
  return svg("text", { class: kind, x, y }, short, svg("title", {}, title));
}

function legend(outcomes, hasGaps) {
  const key = (shape, ...text) =>
    h(
      "li",
      {},
      svg("svg", { viewBox: "-13 -9 26 18", width: 26, height: 18, "aria-hidden": "true" }, shape),
      h("span", {}, text),
    );
  const box = (style) => svg("rect", { ...style, x: -12, y: -7, width: 24, height: 14, rx: 3 });
  const outcome = (name) => key(box(barStyle(name)), h("strong", {}, capital(name)), `: ${OUTCOMES[name][0]}`);
  return [
    outcomes.length > 0 && h("ul", { class: "legend", "aria-label": "Key to the outcomes" }, outcomes.map(outcome)),
    h(
      "ul",
      { class: "legend", "aria-label": "Key to the marks" },
      Object.entries(MARKS).map(([kind, [text, d]]) => key(svg("path", { class: `mark ${kind}`, d }), text)),
      key(box({ class: "terminating" }), "Terminating"),
      hasGaps && key(box({ class: "gap" }), "Gap in the log"),
    ),
  ];
}
