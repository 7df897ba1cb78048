// Renders what was learned from a workload's log, with the commands that pin it or switch it off.

import { badge, code, h, muted, table } from "./dom.js";
import { place } from "./formatting.js";

const STATES = {
  sure: ["good", "Sure", "It can page"],
  unsure: ["warn", "Unsure", "It can warn but not page"],
  off: ["quiet", "Off", "It is not used"],
};

export function lessonView(lesson, workload) {
  const [tone, state, effect] = STATES[lesson.state];
  const about = `${effect}. Lesson ${lesson.id}, from the container ${lesson.container}.`;
  const facts = [
    ["Example", !lesson.lines.length && lesson.example && code(lesson.example)],
    ["To pin it", correction(lesson.pin, lesson.pin_command)],
    ["To switch it off", correction(lesson.switch_off, lesson.switch_off_command)],
  ].filter(([, value]) => value);
  return h(
    "article",
    { class: "lesson" },
    h("p", {}, h("strong", {}, place(workload)), " ", badge(tone, state), " ", muted(about)),
    h("p", {}, lesson.summary),
    lesson.lines.length > 0 && table("Learned lines", ["Means", "Lines", "Example"], lesson.lines.map(line)),
    h(
      "dl",
      {},
      facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
  );
}

const line = (one) => [
  one.event.replaceAll("_", " "),
  one.count.toLocaleString("en"),
  one.example ? code(one.example) : [muted("With the words "), code(one.words.join(" "))],
];

const toPaste = (text) => h("code", { class: "paste" }, text);

function correction(annotations, command) {
  if (command) return toPaste(command);
  if (!annotations) return null;
  const lines = Object.entries(annotations).map(([name, value]) => toPaste(`${name}: ${JSON.stringify(value)}`));
  return [muted("Annotate the pod template:"), lines];
}
