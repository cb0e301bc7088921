// Tasks in rows, each below those that it depends on. The browser places them, and the edges follow.

import { ARROWS, fill, h, refill, s } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { t, term } from "../lib/i18n.js";
import { TONES } from "./states.js";

const GAP = 40; // between layers, as in the style sheet
const SWING = 94; // half a task, and half the space beside it

/** Returns the element, which has `draw(tasks, chosenId)`. */
export function graph(onChoose, signal) {
  let [tasks, nodes, chosen] = [[], [], -1];
  const wires = s("svg.task-wires", { "aria-hidden": "true" });
  const layers = h("div.task-layers", { onkeydown });

  function draw(newTasks, chosenId) {
    tasks = newTasks;
    chosen = tasks.findIndex(({ id }) => id === chosenId);
    nodes = tasks.map(node);
    refill(
      layers,
      arrange(tasks).map((layer) =>
        h(
          "div.task-layer",
          layer.map((place) => nodes[place]),
        ),
      ),
    );
    drawWires();
  }

  function node({ id, title, state, needs, beyond }, place) {
    const isLinked = needs.includes(chosen) || tasks[chosen]?.needs.includes(place);
    const attributes = {
      type: "button",
      class: `${TONES[state]} is-${state}${isLinked ? " linked" : ""}`,
      title,
      tabindex: place === Math.max(chosen, 0) ? 0 : -1,
      "aria-pressed": String(place === chosen),
      "data-key": id,
      onclick: () => onChoose(id),
    };
    const hint = t("Linked tasks that are not shown: {number}", { number: count(beyond) });
    return h(
      "button.task-node",
      attributes,
      h(
        "span",
        h("code", id),
        " ",
        beyond > 0 && h("small", { title: hint }, `+${count(beyond)}`),
        " ",
        h("b", term(state)),
      ),
      " ",
      h("strong", title),
    );
  }

  /** Edges stop at the frame of a layer that has wrapped, or its rows would seem to depend on each other. */
  function drawWires() {
    for (const layer of layers.children)
      layer.classList.toggle("wrapped", layer.firstChild.offsetTop !== layer.lastChild.offsetTop);
    const boxes = nodes.map((each) => boxOf(each.closest(".wrapped") ?? each));
    const [plain, lit] = [new Set(), new Set()];
    tasks.forEach(({ needs }, place) => {
      for (const need of needs)
        ([need, place].includes(chosen) ? lit : plain).add(wire(boxes[need], boxes[place]));
    });
    fill(
      wires,
      [...plain].map((d) => s("path", { d })),
      [...lit].map((d) => s("path.lit", { d })),
    );
  }

  /** An arrow key moves to the nearest task in its direction. */
  function onkeydown(event) {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [[right, down], from] = [ARROWS[event.key], boxOf(event.target)];
    const cost = (other) => {
      const { x, top } = boxOf(other);
      const ahead = (x - from.x) * right + (top - from.top) * down;
      return ahead > 0 ? Math.abs(x - from.x) + 20 * Math.abs(top - from.top) : Infinity;
    };
    nodes.reduce((best, other) => (cost(other) < cost(best) ? other : best), event.target).focus();
  }

  const observer = new ResizeObserver(() => requestAnimationFrame(drawWires));
  observer.observe(layers);
  signal.addEventListener("abort", () => observer.disconnect());
  const element = h(
    "div.task-graph",
    { role: "group", "aria-label": t("Dependency graph") },
    h("div.task-plane", wires, layers),
  );
  return Object.assign(element, { draw });
}

/** The places of the tasks in each layer, near what they need. An edge that closes a cycle is passed over. */
function arrange(tasks) {
  const [depths, layers, across] = [[], [], []];
  const earlier = (place) => tasks[place].needs.filter((need) => need < place);
  tasks.forEach((_, place) => {
    depths[place] = Math.max(-1, ...earlier(place).map((need) => depths[need])) + 1;
    (layers[depths[place]] ??= []).push(place);
  });
  const pull = (place) => earlier(place).reduce((sum, need, _, all) => sum + across[need] / all.length, 0);
  for (const layer of layers) {
    layer
      .sort((a, b) => pull(a) - pull(b))
      .forEach((place, index) => (across[place] = index - layer.length / 2));
  }
  return layers;
}

function boxOf({ offsetLeft, offsetTop, offsetWidth, offsetHeight }) {
  return {
    x: offsetLeft + offsetWidth / 2,
    top: offsetTop,
    bottom: offsetTop + offsetHeight,
  };
}

/** It turns in the last gap before its end. A long one first swings out of the column that it would hide in. */
function wire(from, to) {
  const [turn, end] = [to.top - GAP, to.top - 7];
  const isHidden = Math.abs(turn - from.bottom) > GAP && Math.abs(to.x - from.x) < SWING / 2;
  const x = from.x + (isHidden ? SWING : 0);
  const bend = (x1, y1, x2, y2) => `C${[x1, (y1 + y2) / 2, x2, (y1 + y2) / 2, x2, y2]}`;
  const start = isHidden ? bend(from.x, from.bottom, x, from.bottom + GAP) : "";
  return `M${from.x} ${from.bottom}${start}V${turn}${bend(x, turn, to.x, end)}v6m-3.5-4 3.5 4 3.5-4`;
}

/** All the tasks as one strip, with a mark under those on the page. The pager does the same by keyboard. */
export function outline({ outline: { span, cells }, offset, tasks }, onJump) {
  const cell = (state, index) => {
    const start = index * span;
    const isShown = start + span > offset && start < offset + tasks.length;
    const title = `${count(start + 1)} · ${term(state)}`;
    return h("i", {
      class: `${TONES[state]}${isShown ? " shown" : ""}`,
      title,
      onclick: () => onJump(start),
    });
  };
  return h("div.task-outline", { "aria-hidden": "true" }, cells.map(cell));
}
