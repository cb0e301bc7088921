// A chart over time, as stacked bars or a line. Pointer and arrow keys read out each point.

import { fill, h, s } from "../lib/dom.js";

const HEIGHT = 180;
const MARGIN = { left: 52, right: 8, top: 10, bottom: 24 };
const PLOT_HEIGHT = HEIGHT - MARGIN.top - MARGIN.bottom;
const GRID_LINES = 4;

/** A series is `{label, tone, value(point)}`, where null is a gap. `format` and `timeOf(point)` give text. */
export function chart({ title, points, series, format, timeOf, isLine = false }) {
  const totals = points.map((point) => series.reduce((sum, { value }) => sum + (value(point) ?? 0), 0));
  const top = roundUp(Math.max(...totals));
  const y = (value) => MARGIN.top + PLOT_HEIGHT * (1 - value / top);
  const legend = h("div.legend", { "aria-live": "polite" });
  const picture = s("svg", { height: HEIGHT, role: "img", tabindex: 0, "aria-label": title });
  let slot = 0;
  let chosen = null;

  function draw() {
    const width = picture.clientWidth;
    if (!width) return;
    slot = (width - MARGIN.left - MARGIN.right) / points.length;
    const x = (index) => MARGIN.left + slot * (index + 0.5);
    const labelEvery = Math.ceil(72 / slot);
    const label = (point, index) =>
      s("text", { x: x(index), y: HEIGHT - 6, "text-anchor": "middle" }, timeOf(point));
    fill(
      picture,
      grid(width, top, y, format),
      chosen !== null &&
        s("rect.cursor", { x: x(chosen) - slot / 2, y: MARGIN.top, width: slot, height: PLOT_HEIGHT }),
      isLine
        ? line(points, series[0], x, y)
        : points.map((point, index) => bar(point, series, x(index), slot, y)),
      points.map((point, index) => index % labelEvery === 0 && x(index) < width - 24 && label(point, index)),
    );
  }

  function choose(index) {
    chosen = index === null ? null : Math.max(0, Math.min(points.length - 1, index));
    const point = points[chosen];
    const entry = ({ label, tone, value }) =>
      h(
        "span",
        h("i", { class: tone }),
        label,
        point && h("b", value(point) === null ? "–" : format(value(point))),
      );
    fill(legend, point && h("span", timeOf(point)), series.map(entry));
    draw();
  }

  picture.onpointermove = (event) =>
    choose(Math.floor((event.clientX - picture.getBoundingClientRect().x - MARGIN.left) / slot));
  picture.onpointerleave = picture.onblur = () => choose(null);
  picture.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) choose((chosen ?? points.length) + step);
  };
  new ResizeObserver(draw).observe(picture);
  choose(null);
  return h("section.card.padded.chart", h("header", h("h2", title), legend), picture);
}

/** The least value from `most` up that the grid lines divide into round, whole steps. */
function roundUp(most) {
  const step = Math.max(1, most / GRID_LINES);
  const magnitude = 10 ** Math.floor(Math.log10(step));
  return GRID_LINES * magnitude * [1, 2, 3, 5, 10].find((factor) => factor * magnitude >= step);
}

function grid(width, top, y, format) {
  return Array.from({ length: GRID_LINES + 1 }, (_, index) => {
    const value = (top * index) / GRID_LINES;
    return [
      s("line.grid", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
      s("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ];
  });
}

function bar(point, series, center, slot, y) {
  const width = Math.min(28, slot * 0.68);
  let sum = 0;
  return series.map(({ tone, value }) => {
    const bottom = y(sum);
    sum += value(point);
    return s("rect.mark", {
      class: tone,
      x: center - width / 2,
      y: y(sum),
      width,
      height: bottom - y(sum),
      rx: 2,
    });
  });
}

function line(points, { tone, value }, x, y) {
  const spots = points.flatMap((point, index) =>
    value(point) === null ? [] : [[x(index), y(value(point))]],
  );
  return [
    s("polyline.trend", { class: tone, points: spots.join(" ") }),
    spots.map(([cx, cy]) => s("circle.mark", { class: tone, cx, cy, r: 2.5 })),
  ];
}
